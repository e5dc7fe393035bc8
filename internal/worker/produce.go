package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/speechfeed/speechfeed/internal/engine"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// retryPauses lie between one worker's attempts at a step that its environment fails.
var retryPauses = [...]time.Duration{250 * time.Millisecond, time.Second}

// task is a claimed step.
type task struct {
	pos   transport.Position
	feed  *feed
	lane  *lane
	order engine.Order
	size  int
	err   error // why it cannot be made
}

func (w *worker) produce(ctx context.Context) {
	for ctx.Err() == nil {
		if t, ok := w.claim(); ok {
			w.wake() // Another goroutine may find more.
			w.start(t)
			continue
		}
		select {
		case <-ctx.Done():
		case <-w.work:
		}
	}
}

func (w *worker) claim() (task, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		f, pos, ahead := w.mostUrgent()
		// A step that a trainer waits for always has credit, so it leaves at once.
		if f == nil || ahead > 0 && !w.hasRoom() {
			return task{}, false
		}
		if !f.sender.Begin(pos) {
			continue
		}
		l := f.lane(pos)
		t := task{pos: pos, feed: f, lane: l, size: f.size, err: f.err}
		if i, _ := l.Index(pos); i < len(l.orders) {
			t.order = l.orders[i]
		} else {
			t.err = cmp.Or(t.err, l.err)
		}
		return t, true
	}
}

// mostUrgent finds the step with the fewest before it in its trainer's queue.
// The map's random order shares the worker evenly among ties.
func (w *worker) mostUrgent() (best *feed, pos transport.Position, ahead int) {
	for _, f := range w.feeds {
		if f.sender == nil || f.ctx.Err() != nil {
			continue
		}
		if p, a, ok := f.sender.Urgent(f.canMake); ok && (best == nil || a < ahead) {
			best, pos, ahead = f, p, a
		}
		if best != nil && ahead == 0 {
			break
		}
	}
	return best, pos, ahead
}

func (w *worker) hasRoom() bool {
	held := func(trim bool) (bytes int) {
		for _, f := range w.feeds {
			if f.sender == nil {
				continue
			}
			if trim {
				f.sender.Trim()
			}
			bytes += f.sender.Held()
		}
		return bytes
	}
	return held(false) < w.Memory || held(true) < w.Memory
}

func (w *worker) make(t task, waiting func()) {
	sender, err := t.feed.sender, t.err
	var payload []byte
	if err == nil {
		payload, err = t.feed.maker.MakeOverlapping(t.lane.ctx, t.order, transport.Buffer(t.size), waiting)
	}
	switch {
	case err == nil:
		w.mu.Lock()
		t.feed.size = max(len(payload), t.feed.size-t.feed.size/256)
		w.mu.Unlock()
		w.tally.made(len(payload))
		sender.Deliver(t.pos, payload)
	case t.lane.ctx.Err() != nil:
		sender.Abandon(t.pos)
	case engine.Retryable(err):
		w.tally.failures.Add(1)
		w.retry(t, err)
	default:
		w.tally.failures.Add(1)
		w.Log.Warn("a batch cannot be made", "feed", t.feed.id, "epoch", t.pos.Epoch, "step", t.pos.Step, "error", err)
		sender.Fail(t.pos, transport.Failed, err.Error())
	}
}

// retry keeps the step's claim during a pause, but no goroutine.
func (w *worker) retry(t task, err error) {
	w.mu.Lock()
	failures := t.lane.failures[t.pos.Step]
	t.lane.failures[t.pos.Step]++
	w.mu.Unlock()
	if failures >= len(retryPauses) {
		w.Log.Warn("a batch cannot be made here", "feed", t.feed.id, "epoch", t.pos.Epoch, "step", t.pos.Step, "error", err)
		t.feed.sender.Fail(t.pos, transport.FailedHere, err.Error())
		return
	}
	time.AfterFunc(retryPauses[failures], func() {
		t.feed.sender.Abandon(t.pos)
		w.wake()
	})
}
