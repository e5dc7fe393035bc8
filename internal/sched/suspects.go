package sched

import (
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const maxLosses = 2

// lose holds a worker that fell silent against each wanted step that it had.
func (j *Judge) lose(worker string, s transport.Stall, held []Grant) {
	maps.DeleteFunc(j.losses, func(pos transport.Position, _ []string) bool { return pos.Compare(s.Position) < 0 })
	if j.losses == nil {
		j.losses = map[transport.Position][]string{}
	}
	for i := range len(s.Missing) + 1 {
		pos := transport.Position{Epoch: s.Epoch, Step: s.Step + i}
		had := i == 0 || s.Missing[i-1] && slices.ContainsFunc(held, func(g Grant) bool { return g.Worker == worker && g.Has(pos) })
		if lost := j.losses[pos]; had && len(lost) < maxLosses && !slices.Contains(lost, worker) {
			j.losses[pos] = append(lost, worker)
		}
	}
}

// Suspects reports whether a step must be made alone, because two workers that had it were lost.
func (j *Judge) Suspects(pos transport.Position) bool { return len(j.losses[pos]) == maxLosses }

// Killed reports whether the stalled step has ended a worker that made nothing else.
func Killed(s transport.Stall, workers []Worker) bool {
	return s.Notice.Verdict == transport.Isolated && s.Silent >= silenceLimit &&
		!slices.ContainsFunc(workers, func(w Worker) bool { return w.ID == s.Notice.Sender })
}
