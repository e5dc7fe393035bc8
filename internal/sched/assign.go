package sched

import (
	"slices"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

// Worker is a live worker.
type Worker struct {
	ID       string
	Cores    int
	Version  int // of its output
	Draining bool
}

// Serves reports whether the worker takes work of that output version.
func (w Worker) Serves(version int) bool { return w.Version == version && !w.Draining }

// Feed is what one feed needs and has.
type Feed struct {
	ID      string
	Version int
	// Cursor is the first step that the trainer has not taken.
	Cursor transport.Position
	// Blocks must be covered. Grants outside them stay until the cursor passes.
	Blocks []Span
	Held   []Grant
	// Avoid lists workers that let this feed down, the latest last.
	Avoid []string
	// Streams makes its lanes follow their shards.
	Streams Streams
}

// Assign covers every feed's blocks with lanes, each on the least loaded worker
// that can make it, and takes back what is done or held by the wrong worker.
// Ties go to the earlier worker, so a run replays.
func Assign(feeds []Feed, workers []Worker) (grant, revoke []Grant) {
	a := assigner{workers: workers, load: make([]float64, len(workers)), index: make(map[string]int, len(workers))}
	for i, w := range workers {
		a.index[w.ID] = i
	}
	kept := make([][]Grant, len(feeds))
	for i, f := range feeds {
		kept[i] = a.keep(f)
	}
	for i, f := range feeds {
		for _, block := range f.Blocks {
			a.cover(f, block, kept[i])
		}
	}
	return a.grant, a.revoke
}

type assigner struct {
	workers       []Worker
	index         map[string]int
	load          []float64 // in blocks
	grant, revoke []Grant
}

// suits returns a test for the workers that may serve f. When all have let it
// down, the one that did so longest ago gets another chance.
func (a *assigner) suits(f Feed) func(Worker) bool {
	trusted := func(w Worker) bool { return w.Serves(f.Version) && !slices.Contains(f.Avoid, w.ID) }
	if !slices.ContainsFunc(a.workers, trusted) {
		for _, id := range f.Avoid {
			if i, ok := a.index[id]; ok && a.workers[i].Serves(f.Version) {
				return func(w Worker) bool { return w.ID == id }
			}
		}
	}
	return trusted
}

func (a *assigner) keep(f Feed) (kept []Grant) {
	suits := a.suits(f)
	for _, g := range f.Held {
		if i, ok := a.index[g.Worker]; ok && suits(a.workers[i]) && !g.before(f.Cursor) {
			a.load[i] += 1 / float64(g.Stride)
			kept = append(kept, g)
		} else {
			a.revoke = append(a.revoke, g)
		}
	}
	return kept
}

func (a *assigner) cover(f Feed, block Span, kept []Grant) {
	suits := a.suits(f)
	lanes, covered := 0, [maxLanes]bool{}
	for _, g := range kept {
		if !block.holds(g.Range) {
			continue
		}
		// A write that timed out may have left a second grant, or another stride.
		i := g.First - block.First
		if g.Stride > maxLanes || i >= g.Stride || covered[i] || lanes != 0 && g.Stride != lanes || g.Range != block.lane(i, g.Stride) {
			a.revoke = append(a.revoke, g)
			continue
		}
		lanes, covered[i] = g.Stride, true
	}
	if lanes == 0 {
		for _, w := range a.workers {
			if suits(w) {
				lanes = min(lanes+1, maxLanes, block.End-block.First)
			}
		}
		if lanes > 1 && f.Streams.Count > 0 {
			lanes = min(maxLanes, block.End-block.First)
		}
	}
	for i := range lanes {
		if r := block.lane(i, lanes); !covered[i] && r.Count > 0 && !r.before(f.Cursor) {
			a.giveByShards(f, r, suits)
		}
	}
}

func (a *assigner) give(feed string, r Range, suits func(Worker) bool) {
	share := 1 / float64(r.Stride)
	best, least := -1, 0.0
	for i, w := range a.workers {
		if load := (a.load[i] + share) / float64(max(1, w.Cores)); suits(w) && (best < 0 || load < least) {
			best, least = i, load
		}
	}
	if best >= 0 {
		a.load[best] += share
		a.grant = append(a.grant, Grant{a.workers[best].ID, feed, r})
	}
}
