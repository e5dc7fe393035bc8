package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/python"
)

// Row holds one utterance's values, and scratch memory that later utterances
// reuse. It serves one goroutine at a time.
type Row struct {
	// Key, Seed, Epoch, Occurrence and Piece address the row's random draws.
	Key  string
	Seed uint64
	// Occurrence tells apart the repeats of an utterance within an epoch.
	Epoch, Occurrence int
	// Piece counts from 0 up to [Pipeline.Pieces].
	Piece int
	// Redraws counts how often [Pipeline.Apply] has returned [ErrRedraw] for the row.
	Redraws int
	// Invalid says that the row will have valid = 0, so that none of its labels may bear loss.
	Invalid bool
	// Zeros says that the inputs hold zeros in place of the utterance's numbers, which no function of the job has to expect.
	Zeros bool
	// Longest replaces each draw that decides a length by the one that gives the most. It is for [Pipeline.Predict] only.
	Longest bool

	// Values starts with the pipeline's inputs, in their order; see [Pipeline.Index].
	Values []Value
	// Recordings holds what the row drew from each of [Pipeline.Corpora].
	Recordings []Recording

	// Python calls the functions of `python` stages, for [Pipeline.Apply].
	Python python.Caller

	// Drew, if set, hears of each choice that [Pipeline.Apply] and [Collator.Write] make: every draw, and
	// what the data decides, such as a text's pieces. The words are for people, and may change.
	Drew func(stage, choice string)

	// applying says that the values hold their numbers, and not only their shapes.
	applying bool
	// stage names the stage that is running, for Drew.
	stage string
	// scratch holds one pointer for each type that ScratchOf was asked for.
	scratch []any
}

// Outlines returns a copy of the row's shapes.
func (r *Row) Outlines() []Outline {
	outlines := make([]Outline, len(r.Values))
	for i := range r.Values {
		outlines[i] = r.Values[i].outline()
	}
	return outlines
}

// restore gives the row the shapes that Outlines has returned.
func (r *Row) restore(outlines []Outline) {
	for i, outline := range outlines {
		v := &r.Values[i]
		v.Shape = outline.Shape
		for k := range v.SizeItems(len(outline.Items)) {
			v.Items[k].Shape = outline.Items[k]
		}
	}
}

// Needs returns the part of a supplied value that the stages use, once the row has been predicted: in stored samples or
// frames, or in seconds for segments. It reports false if they use all of it. For [Pipeline.Apply] the value
// keeps the shape of the whole, but its numbers may be only this part, with [Value.First] at its start.
func (r *Row) Needs(value int) (part Span, isPart bool) {
	part = r.Values[value].needed
	return part, part.Length > 0
}

// draws returns the stream from which each stage forks its own. With shared it is the same for all pieces of a row.
func (r *Row) draws(shared bool) Draws {
	draws := rng.New(r.Seed, uint64(r.Epoch), rng.Hash(r.Key), uint64(r.Occurrence))
	if r.Piece > 0 && !shared {
		return draws.Fork(uint64(r.Piece))
	}
	return draws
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

// Note tells [Row.Drew] of a drawn number, which `speechfeed inspect` then shows. Stages call it and its kin from Apply.
func (r *Row) Note(what string, number float64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %.6g", what, number))
	}
}

// NoteCount is Note for a position or a count.
func (r *Row) NoteCount(what string, count int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %d", what, count))
	}
}

// NoteSpan is Note for the steps from start up to end, which is not among them.
func (r *Row) NoteSpan(what string, start, end int) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s [%d, %d)", what, start, end))
	}
}

// NoteKey is Note for the key of a stream of more draws than can be listed.
func (r *Row) NoteKey(what string, key uint64) {
	if r.Drew != nil {
		r.Drew(r.stage, fmt.Sprintf("%s %016x", what, key))
	}
}

// NoteName is Note for a choice that has a name, such as a file.
func (r *Row) NoteName(what, name string) {
	if r.Drew != nil {
		r.Drew(r.stage, what+" "+name)
	}
}
