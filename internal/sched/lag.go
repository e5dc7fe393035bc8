package sched

import (
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// A stall is reported every 0.4 s, so maxLags are two thirds of lagWindow. The
	// other workers were idle so long that they are faster without the one that lags.
	lagWindow = 6 * time.Second
	maxLags   = 10
)

// lag is one report of a trainer that waits for a single worker.
type lag struct {
	offence
	pos transport.Position
}

// awaitsOnly reports whether the trainer waits, and all but worker have delivered what it asked of them.
func awaitsOnly(worker string, s transport.Stall, held []Grant) bool {
	others := false
	for i, missing := range s.Missing {
		pos := transport.Position{Epoch: s.Epoch, Step: s.Step + 1 + i}
		if slices.ContainsFunc(held, func(g Grant) bool { return g.Worker != worker && g.Has(pos) }) {
			if others = true; missing {
				return false
			}
		}
	}
	return others && s.Ahead == 0
}

// lags reports whether a worker has held the feed up for a while. One slow step is no proof of that.
func (j *Judge) lags(now time.Time, s transport.Stall, worker string, held []Grant) bool {
	if !awaitsOnly(worker, s, held) {
		return false
	}
	j.lagged = slices.DeleteFunc(j.lagged, func(l lag) bool { return l.worker != worker || now.Sub(l.at) > lagWindow })
	j.lagged = append(j.lagged, lag{offence{worker, now}, s.Position})
	// The later steps must have half of the reports.
	return len(j.lagged) >= maxLags && j.lagged[len(j.lagged)-maxLags/2].pos != j.lagged[0].pos
}
