package sched

import (
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const maxLosses = 2

// lose holds a worker that fell silent against each wanted step that it had.
func (j *Judge) lose(loss offence, s transport.Stall, held []Grant) {
	maps.DeleteFunc(j.losses, func(pos transport.Position, _ []offence) bool { return pos.Compare(s.Position) < 0 })
	if j.losses == nil {
		j.losses = map[transport.Position][]offence{}
	}
	for i := range len(s.Missing) + 1 {
		pos := transport.Position{Epoch: s.Epoch, Step: s.Step + i}
		had := i == 0 || s.Missing[i-1] && slices.ContainsFunc(held, func(g Grant) bool { return g.Worker == loss.worker && g.Has(pos) })
		if had {
			j.losses[pos] = append(slices.DeleteFunc(j.losses[pos], func(o offence) bool { return o.worker == loss.worker }), loss)
		}
	}
}

// Suspects reports whether a step must be made alone, because two workers that had
// it fell silent and have not been heard since.
func (j *Judge) Suspects(pos transport.Position) bool {
	lost := 0
	for _, loss := range j.losses[pos] {
		if !j.Roll.heardSince(loss.worker, loss.at) {
			lost++
		}
	}
	return lost >= maxLosses
}

// Killed reports whether the stalled step has ended a worker that made nothing else.
func Killed(s transport.Stall, workers []Worker) bool {
	return s.Notice.Verdict == transport.Isolated && s.Silent >= silenceLimit &&
		!slices.ContainsFunc(workers, func(w Worker) bool { return w.ID == s.Notice.Sender })
}
