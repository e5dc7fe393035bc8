package sched

import (
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// A live worker answers for an overdue step a few times a second, so this
	// finds a dead or frozen one long before its lease ends.
	silenceLimit = 1200 * time.Millisecond
	// A worker that answers gets this long. It doubles with each move, so that a
	// step that is slow everywhere ends in the end.
	slowLimit   = 8 * time.Second
	slowMemory  = 10 * time.Minute
	avoidFor    = 30 * time.Second
	maxFailures = 3
)

// Tenure says who holds a step, and since when.
type Tenure struct {
	Worker string
	Since  time.Time
}

type offence struct {
	worker string
	at     time.Time
}

// Judge turns one feed's stalls into workers to avoid.
type Judge struct {
	// Roll is required, and shared with the other feeds' judges.
	Roll Roll

	offences []offence // the latest last

	slowMoves int
	lastSlow  time.Time

	failing  transport.Position
	failures []Tenure

	lagged []lag

	losses map[transport.Position][]offence // the workers that fell silent over a step
}

// Hear weighs a stall, given its step's holder, the feed's grants and how many workers
// serve it. It reports true when the step has failed on enough workers to give up.
func (j *Judge) Hear(now time.Time, s transport.Stall, holder Tenure, grants []Grant, workers int) (giveUp bool) {
	if now.Sub(j.lastSlow) > slowMemory {
		j.slowMoves = 0
	}
	if s.Notice.Verdict == transport.Pending {
		j.Roll.Mark(s.Notice.Sender, now.Add(-s.Silent))
	}
	held := now.Sub(holder.Since)
	switch {
	case s.Notice.Verdict == transport.FailedHere && s.Notice.Sender == holder.Worker:
		if j.failing != s.Position {
			j.failing, j.failures = s.Position, nil
		}
		if !slices.Contains(j.failures, holder) {
			j.failures = append(j.failures, holder)
		}
		giveUp = len(j.failures) >= min(workers, maxFailures)
	case s.Notice.Verdict == transport.Isolated && s.Notice.Sender == holder.Worker && s.Silent < slowLimit:
		return false // Its lease will tell, and the step must not kill another meanwhile.
	case min(held, s.Silent) >= silenceLimit && !j.Roll.heardSince(holder.Worker, now.Add(-lately)):
		j.lose(offence{holder.Worker, now}, s, grants)
	case j.lags(now, s, holder.Worker, grants):
		j.lagged = nil
	case min(held, s.Overdue) >= slowLimit<<j.slowMoves && workers > 1:
		j.slowMoves, j.lastSlow = j.slowMoves+1, now
	default:
		return false
	}
	j.offences = slices.DeleteFunc(j.offences, func(o offence) bool { return o.worker == holder.Worker })
	j.offences = append(j.offences, offence{holder.Worker, now})
	return giveUp
}

// Avoid returns the value for [Feed.Avoid].
func (j *Judge) Avoid(now time.Time) []string {
	j.offences = slices.DeleteFunc(j.offences, func(o offence) bool { return now.Sub(o.at) > avoidFor })
	var workers []string
	for _, o := range j.offences {
		workers = append(workers, o.worker)
	}
	return workers
}
