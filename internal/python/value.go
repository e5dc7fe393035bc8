package python

import (
	"encoding/json"

	"github.com/speechfeed/speechfeed/pkg/example"
)

// Type says what a value is in Python. The names are those of a job's columns.
type Type string

// The types, of which Audio and Floats are arrays of float32, and Integers one of int64. Chat and Segments are lists of dicts.
const (
	Text     Type = "text"
	Number   Type = "number"
	Integer  Type = "integer"
	Audio    Type = "audio"
	Floats   Type = "floats"
	Integers Type = "integers"
	Chat     Type = "chat"
	Segments Type = "segments"
)

// IsArray reports whether a value of this type has a shape and numbers, and no text.
func (t Type) IsArray() bool { return t == Audio || t == Floats || t == Integers }

// A Value is an argument or a result.
type Value struct {
	// Name is that of a result.
	Name string `json:"name,omitempty"`
	Type Type   `json:"type"`
	// Text is a text, the spelling of a number, or a chat or segments as JSON.
	Text string `json:"text,omitempty"`
	// Shape has one axis or two. An array's numbers are in Floats or in Ints, with the last axis running fastest.
	Shape  []int     `json:"shape,omitempty"`
	Floats []float32 `json:"-"`
	Ints   []int64   `json:"-"`
}

// A Row is what a function gets for one utterance.
type Row struct {
	Key string
	// Seed starts the generators of random numbers.
	Seed uint64
	// Rate is the steps a second of the first argument that has a place in time, or 0.
	Rate      float64
	Arguments []Value
}

// A Caller runs the functions of stages.
type Caller interface {
	// Call fills the results. Each comes with its name and type and, if it is an array, with the
	// shape that it must have and room for its numbers. That room may be an argument's. Audio that is not finite is an error.
	// A result is an array, a Number or an Integer.
	Call(f *Function, row Row, results []Value) error
}

// A segment has the keys that users see.
type segment struct {
	Start   float64 `json:"start"`
	End     float64 `json:"end"`
	Speaker string  `json:"speaker"`
	Text    string  `json:"text"`
}

// SegmentsValue returns the argument that holds the segments.
func SegmentsValue(segments []example.Segment) Value {
	named := make([]segment, len(segments))
	for i, s := range segments {
		named[i] = segment(s)
	}
	encoded, _ := json.Marshal(named) // Their times are finite.
	return Value{Type: Segments, Text: string(encoded)}
}

// Segments returns those of a result of that type.
func (v *Value) Segments() ([]example.Segment, error) {
	var named []segment
	err := json.Unmarshal([]byte(v.Text), &named)
	segments := make([]example.Segment, len(named))
	for i, s := range named {
		segments[i] = example.Segment(s)
	}
	return segments, err
}
