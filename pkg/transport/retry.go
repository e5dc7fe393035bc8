package transport

import (
	"time"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
)

// TickInterval is the unit in which a window counts time.
const TickInterval = 200 * time.Millisecond

// Attempts at a payload are at least minRetry apart, and at most maxRetry, or maxQueuedRetry while a sender says that it is queued.
const (
	minRetry       = 2 * TickInterval
	maxRetry       = 10 * TickInterval
	maxQueuedRetry = 20 * TickInterval
)

// A retryTimer follows the wait for a window's awaited payload.
type retryTimer struct {
	// overdue is the time since the payload became the awaited one, or since a chunk of it came.
	// stuck is the part of that since a sender last said that it is queued.
	overdue, stuck time.Duration
	// attempts counts those in that time. The last was at lastAttempt of overdue.
	attempts    int
	lastAttempt time.Duration
	// unanswered is the time since the first attempt that no notice has followed, or 0. isQueued is the last notice's word.
	unanswered time.Duration
	isQueued   bool
	// usual is how long the payload before was overdue. Where all are late, asking again would only add to the load.
	usual time.Duration
}

func (t *retryTimer) restart() { *t = retryTimer{usual: t.usual} }

func (t *retryTimer) noteChunk() { *t = retryTimer{usual: t.overdue} }

func (t *retryTimer) noteNotice(v Verdict) {
	t.unanswered = 0
	t.isQueued = v == Queued
	if t.isQueued {
		t.stuck = 0
	}
}

// tick reports whether an attempt is due.
func (t *retryTimer) tick(draw float64) bool {
	t.overdue, t.stuck = t.overdue+TickInterval, t.stuck+TickInterval
	policy := backoff.Policy{First: max(minRetry, 2*t.usual), Most: maxRetry}
	if t.isQueued && t.unanswered == 0 {
		policy.Most = maxQueuedRetry
	}
	isDue := t.overdue-t.lastAttempt >= policy.Pause(t.attempts, draw)
	if isDue {
		t.attempts, t.lastAttempt = t.attempts+1, t.overdue
	}
	if isDue || t.unanswered > 0 {
		t.unanswered += TickInterval
	}
	return isDue
}

// IsIdle reports whether all that was asked for has arrived, so that no tick is needed.
func (w *Window) IsIdle() bool { return w.awaited == nil }

// Tick counts one [TickInterval], and asks after a payload that is late. A draw from [0, 1) keeps windows from moving in step.
func (w *Window) Tick(draw float64) {
	if w.awaited == nil {
		return
	}
	isDue := w.timer.tick(draw)
	if isDue {
		w.attempt, w.wantChanged = w.attempt+1, true
	}
}

// AskAgain makes senders repeat, without delay, whatever a broken connection may have lost.
func (w *Window) AskAgain() {
	for _, s := range w.slots {
		if s.expected() {
			s.round++
		}
	}
	w.timer, w.wantChanged = retryTimer{}, true
}

// A Stall describes the first payload that has not arrived.
type Stall struct {
	Position
	// Stuck is the time since a part of it came, or a sender said that it waits for its turn.
	Stuck time.Duration
	// Unanswered is how long it has been asked for again with no notice in return.
	Unanswered time.Duration
	// Notices has the last one of each sender, the latest last. It is valid until the window next changes.
	Notices []Notice
}

// Stall reports false if the window is idle.
func (w *Window) Stall() (Stall, bool) {
	if w.awaited == nil {
		return Stall{}, false
	}
	return Stall{w.awaited.pos, w.timer.stuck, w.timer.unanswered, w.awaited.notices}, true
}
