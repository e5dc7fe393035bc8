package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
)

// counters are the worker's own part of its sample. They are safe for concurrent use.
type counters struct {
	draining                 atomic.Bool
	batches, bytes, failures atomic.Int64
}

func (c *counters) made(bytes int) {
	c.batches.Add(1)
	c.bytes.Add(int64(bytes))
}

// expose lets surveys and metrics see the worker until stop is called.
func (w *worker) expose() (stop func()) {
	if w.Expose != nil {
		w.Expose(w.sample)
	}
	return w.Bus.AnswerSurveys(func() []status.Sample {
		return append(status.Troubles("worker "+w.id, w.Etcd.Trouble(), w.Bus.Trouble()), status.Sample{Worker: new(w.sample())})
	})
}

func (w *worker) sample() status.Worker {
	usage, reads := w.CPUs.Usage(), w.Store.Activity()
	s := status.Worker{
		ID: w.id, Cores: runtime.GOMAXPROCS(0), Draining: w.counters.draining.Load(),
		Age: time.Since(w.started), Batches: w.counters.batches.Load(), Bytes: w.counters.bytes.Load(), Failures: w.counters.failures.Load(),
		Computing: usage.Computing, AwaitingStorage: usage.AwaitingStorage, ReadBytes: reads.Bytes,
		OldestRead: status.Clip(reads.Oldest), OldestReadAge: reads.OldestAge, Unconfirmed: map[string]int{},
		AwaitingCPU: awaitedCPU(), FFmpeg: status.Clip(w.FFmpeg),
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range w.queue.Groups() {
		for feed, bytes := range g.Unconfirmed {
			s.Unconfirmed[message.FeedID(g.ID, feed)] = bytes
		}
	}
	return s
}

// awaitedCPU is how long this process's threads could run and got no core. Only Linux tells.
func awaitedCPU() (total time.Duration) {
	threads, _ := filepath.Glob("/proc/self/task/*/schedstat") // The pattern is valid.
	for _, thread := range threads {
		var ran, waited time.Duration
		counts, _ := os.ReadFile(thread) // The thread may have ended.
		if _, err := fmt.Sscan(string(counts), &ran, &waited); err == nil {
			total += waited
		}
	}
	return total
}
