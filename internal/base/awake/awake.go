// Package awake measures time-outs in the time that the process runs.
//
// The system's clocks go on while a job is suspended, so an ordinary timer
// fires the moment that the job wakes, before whatever it waits for can answer.
package awake

import (
	"sync"
	"time"
)

// A Timer counts its time in steps, so that a suspension of any length costs it one of them.
const steps = 8

// A Timer calls a function once its time has passed. It is safe for concurrent use.
type Timer struct {
	expire func()
	step   time.Duration

	mu    sync.Mutex
	timer *time.Timer
	// left counts the steps to go. It is 0 once the timer has fired or been stopped.
	left int
}

// AfterFunc calls expire once the process has run for d. expire must be quick, and must not use the timer.
func AfterFunc(d time.Duration, expire func()) *Timer {
	t := &Timer{expire: expire, step: d / steps, left: steps}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(t.step, t.tick)
	return t
}

func (t *Timer) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.left > 1:
		t.left--
		t.timer.Reset(t.step)
	case t.left == 1:
		t.left = 0
		t.expire()
	}
}

// Restart gives a timer that still runs its whole time again.
func (t *Timer) Restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left > 0 {
		t.left = steps
		t.timer.Reset(t.step)
	}
}

// Stop ends the timer. Once it has returned, the function neither runs nor will.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.timer.Stop()
}
