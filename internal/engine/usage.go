package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// CoreTime is how the makers of this process have spent their cores since it
// started. Two readings tell what happened between them.
type CoreTime struct {
	// Computing is the time that cores spent on rows, summed over the cores.
	Computing time.Duration
	// AwaitingStorage is the time that cores had nothing to do but wait for a read,
	// summed likewise. It counts a read that has not ended, and none that other work hid.
	AwaitingStorage time.Duration
	storage.Activity
}

// Usage returns the totals so far. It is cheap enough to call many times a second.
func Usage() CoreTime {
	return CoreTime{
		Computing:       time.Duration(computing.Load()),
		AwaitingStorage: time.Duration(readingOnCore.Load()) + vacancy.change(0, 0),
		Activity:        storage.Observe(),
	}
}

var (
	computing, readingOnCore atomic.Int64
	vacancy                  vacancyClock
)

// A vacancyClock runs for each core that is free while a row waits for storage without one.
type vacancyClock struct {
	mu            sync.Mutex
	busy, waiting int
	since         time.Time
	total         time.Duration
}

func (c *vacancyClock) change(busy, waiting int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.total += time.Duration(min(c.waiting, cap(cores)-c.busy)) * now.Sub(c.since)
	c.busy, c.waiting, c.since = c.busy+busy, c.waiting+waiting, now
	return c.total
}
