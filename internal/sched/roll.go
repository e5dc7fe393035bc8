package sched

import (
	"maps"
	"time"
)

// lately is less than silenceLimit, so that a feed's own reports vouch for nobody.
const lately = time.Second

// Roll knows when each worker last gave a sign of life, to any feed or to the leader.
// A dead worker gives none, so the roll only spares those that are short of CPU.
type Roll map[string]time.Time

// Mark notes a sign of life.
func (r Roll) Mark(worker string, at time.Time) {
	if worker != "" && !r.heardSince(worker, at) {
		r[worker] = at
	}
}

// Keep forgets the workers that are not present.
func (r Roll) Keep(present func(worker string) bool) {
	maps.DeleteFunc(r, func(worker string, _ time.Time) bool { return !present(worker) })
}

func (r Roll) heardSince(worker string, since time.Time) bool { return r[worker].After(since) }
