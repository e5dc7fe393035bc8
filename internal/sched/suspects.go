package sched

import (
	"slices"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// Any step that was wanted when a worker fell silent may have killed it.
	suspectSteps = 32
	maxLosses    = 2
)

// lose notes a worker that fell silent while pos was awaited.
func (j *Judge) lose(worker string, pos transport.Position) {
	if !j.suspects.Has(pos) {
		j.suspects, j.losses = Span{pos.Epoch, pos.Step, pos.Step + suspectSteps}, nil
	}
	if !slices.Contains(j.losses, worker) && len(j.losses) < maxLosses {
		j.losses = append(j.losses, worker)
	}
}

// Suspects returns the steps that a worker must make alone, because two have died over them.
func (j *Judge) Suspects() Span {
	if len(j.losses) < maxLosses {
		return Span{}
	}
	return j.suspects
}

// Killed reports whether the stalled step has ended a worker that made nothing else.
func Killed(s transport.Stall, workers []Worker) bool {
	return s.Notice.Verdict == transport.Isolated && s.Silent >= silenceLimit &&
		!slices.ContainsFunc(workers, func(w Worker) bool { return w.ID == s.Notice.Sender })
}
