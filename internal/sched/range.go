// Package sched decides which worker makes which steps of which feed.
//
// It owns no clock, goroutine or socket, and equal inputs give equal decisions.
// It starts from whatever grants exist, so a new leader needs no other state,
// and a decision that was applied only in part is mended by the next.
package sched

import "github.com/speechfeed/speechfeed/pkg/transport"

const (
	// BlockSteps is how many steps are granted together. Long blocks keep etcd quiet.
	BlockSteps = 256
	// maxLanes is the most workers that share a block.
	maxLanes = 8
)

// Range is Count steps of one epoch, Stride apart: one lane of a block.
type Range struct {
	Epoch  int `json:"epoch"`
	First  int `json:"first"`
	Stride int `json:"stride"`
	Count  int `json:"count"`
}

// At returns the range's i-th position.
func (r Range) At(i int) transport.Position {
	return transport.Position{Epoch: r.Epoch, Step: r.First + i*r.Stride}
}

// Index is the inverse of At. It reports false for a position outside the range.
func (r Range) Index(pos transport.Position) (int, bool) {
	d := pos.Step - r.First
	return d / r.Stride, pos.Epoch == r.Epoch && d >= 0 && d%r.Stride == 0 && d/r.Stride < r.Count
}

// Has reports whether the range holds pos.
func (r Range) Has(pos transport.Position) bool {
	_, ok := r.Index(pos)
	return ok
}

// Valid reports whether a range that was read from elsewhere can be a lane.
func (r Range) Valid() bool {
	return r.Epoch >= 0 && r.First >= 0 && r.Stride >= 1 && r.Stride <= BlockSteps && r.Count >= 1 && r.Count <= BlockSteps
}

// share is the part of its block that a lane is.
func (r Range) share() float64 { return 1 / float64(r.Stride) }

func (r Range) before(pos transport.Position) bool { return r.At(r.Count-1).Compare(pos) < 0 }

// Grant leases a range of a feed to a worker.
type Grant struct {
	Worker, Feed string
	Range
}

// Span is the steps from First to End-1 of one epoch.
type Span struct {
	Epoch, First, End int
}

// Blocks returns the blocks of a feed's epoch that hold the ahead steps from step on.
func (s Span) Blocks(step, ahead int) []Span {
	var blocks []Span
	step = max(step, s.First)
	for first := step - (step-s.First)%BlockSteps; first < min(s.End, step+ahead); first += BlockSteps {
		blocks = append(blocks, Span{s.Epoch, first, min(first+BlockSteps, s.End)})
	}
	return blocks
}

func (s Span) lane(i, lanes int) Range {
	return Range{s.Epoch, s.First + i, lanes, (s.End - s.First - i + lanes - 1) / lanes}
}

func (s Span) holds(r Range) bool { return r.Epoch == s.Epoch && r.First >= s.First && r.First < s.End }
