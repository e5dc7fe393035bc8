package worker

import (
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/engine"
	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/internal/status"
)

// tally counts a worker's batches.
type tally struct {
	started                  time.Time
	self                     atomic.Pointer[sched.Worker] // nil until it has joined
	batches, bytes, failures atomic.Int64
}

func (t *tally) enrol(self sched.Worker) { t.self.Store(&self) }

func (t *tally) made(bytes int) {
	t.batches.Add(1)
	t.bytes.Add(int64(bytes))
}

// expose lets surveys and metrics see the worker until stop is called.
func (w *worker) expose() (stop func()) {
	w.tally.started = time.Now()
	if w.Expose != nil {
		w.Expose(w.sample)
	}
	return control.AnswerSurveys(w.NATS, func() []status.Sample {
		if s := w.sample(); s.ID != "" {
			return []status.Sample{{Worker: &s}}
		}
		return nil
	})
}

func (w *worker) sample() status.Worker {
	usage := engine.Usage()
	s := status.Worker{
		Age: time.Since(w.tally.started), Batches: w.tally.batches.Load(), Bytes: w.tally.bytes.Load(), Failures: w.tally.failures.Load(),
		Computing: usage.Computing, AwaitingStorage: usage.AwaitingStorage, ReadBytes: usage.Bytes,
		OldestRead: status.Clip(usage.Oldest), OldestReadAge: usage.OldestAge, Unconfirmed: map[string]int{},
	}
	if self := w.tally.self.Load(); self != nil {
		s.ID, s.Cores, s.Draining = self.ID, self.Cores, self.Draining
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, f := range w.feeds {
		if s.Unconfirmed[id] = 0; f.sender != nil {
			s.Unconfirmed[id] = f.sender.Held()
		}
	}
	return s
}
