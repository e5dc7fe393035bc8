package featurize

import (
	"fmt"
	"slices"
)

// Kind is the type of a row's value.
type Kind uint8

// The kinds of value.
const (
	// Audio is one channel of samples, whose full scale is 1.
	Audio Kind = iota
	// Frames is a matrix of floats, time first.
	Frames
	// Integers is a matrix of ids or codes, time first.
	Integers
	// Text is a string.
	Text
)

// String returns the kind's name in lower case.
func (k Kind) String() string {
	return [...]string{"audio", "frames", "integers", "text"}[k]
}

// Shape is what is known of a value without reading or computing it.
type Shape struct {
	// Length counts samples, frames or ids.
	Length int
	// Width counts the numbers at each step; it is 1 for audio and tokens.
	Width int
	// Rate is the samples a second of audio, and 0 for other kinds.
	Rate int
	// PCM16 says that the samples are 16-bit values, so int16 carries them whole.
	PCM16 bool
	// Text is the whole of a text value.
	Text string
}

// Value is one named part of a row, such as its audio, features or tokens.
type Value struct {
	Shape
	// Floats holds Length x Width numbers of audio or frames.
	Floats []float32
	// Ints holds Length x Width integers.
	Ints []int64
	// Unknown counts the tokens that the vocabulary lacked, of the Counted tokens of the text itself.
	// Both include dropped tokens, and neither the special ones around the text.
	Unknown, Counted int

	// revised is what [Pipeline.Revised] reports.
	revised bool
	// padding, when set, is the frame that fills the row past its length.
	padding []float32
	// spare is the buffer that Rewrite swaps with Floats.
	spare []float32
}

// SizeFloats makes Floats fit the shape, and returns it to be filled.
func (v *Value) SizeFloats() []float32 {
	v.Floats = resize(v.Floats, v.Length*v.Width)
	return v.Floats
}

// SizeInts makes Ints fit the shape, and returns it to be filled.
func (v *Value) SizeInts() []int64 {
	v.Ints = resize(v.Ints, v.Length*v.Width)
	return v.Ints
}

// Rewrite gives the value a new length and fresh Floats, for a stage that cannot work in place.
func (v *Value) Rewrite(length int) (before, after []float32) {
	v.Floats, v.spare, v.Length = v.spare, v.Floats, length
	return v.spare, v.SizeFloats()
}

// resize returns n elements of arbitrary content, in buffer if that has room.
func resize[T any](buffer []T, n int) []T {
	return slices.Grow(buffer[:0], n)[:n]
}

// Row holds one utterance's values, and scratch memory that later utterances
// reuse. It serves one goroutine at a time.
type Row struct {
	// Key, Seed, Epoch and Occurrence address the row's random draws.
	Key  string
	Seed uint64
	// Occurrence tells apart the repeats of an utterance within an epoch.
	Epoch, Occurrence int
	// Longest replaces each draw that decides a length by the one that gives the most. It is for [Pipeline.Predict] only.
	Longest bool

	// Values starts with the pipeline's inputs, in their order; see [Pipeline.Index].
	Values []Value
	// Recordings holds what the row drew from each of [Pipeline.Corpora].
	Recordings []Recording

	// Drew, if set, hears of each choice that [Pipeline.Apply] and [Collator.Write] make: every draw, and
	// what the data decides, such as a text's pieces. The words are for people, and may change.
	Drew func(stage, choice string)

	// stage names the stage that is running, for Drew.
	stage string
	// scratch holds one pointer for each type that ScratchOf was asked for.
	scratch []any
}

// ScratchOf returns the row's one T, which all stages that ask for a T share.
func ScratchOf[T any](r *Row) *T {
	for _, held := range r.scratch {
		if found, ok := held.(*T); ok {
			return found
		}
	}
	fresh := new(T)
	r.scratch = append(r.scratch, fresh)
	return fresh
}

// drew tells [Row.Drew] of a drawn number. Stages call it and its kin from apply.
func (r *Row) drew(what string, number float64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %.6g", what, number))
	}
}

// drewCount is drew for a position or a count.
func (r *Row) drewCount(what string, count int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %d", what, count))
	}
}

// drewSpan is drew for the steps from start up to end, which is not among them.
func (r *Row) drewSpan(what string, start, end int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s [%d, %d)", what, start, end))
	}
}

// drewKey is drew for the key of a stream of more draws than can be listed.
func (r *Row) drewKey(what string, key uint64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %016x", what, key))
	}
}

// drewName is drew for a choice that has a name, such as a file.
func (r *Row) drewName(what, name string) {
	if r.Drew != nil {
		r.Drew(r.stage, what+" "+name)
	}
}
