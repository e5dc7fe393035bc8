package awake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The Python tests suspend real processes.
func TestATimerFiresOnceItsTimeHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fired atomic.Int64
		after := func(wait time.Duration, want int64) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if got := fired.Load(); got != want {
				t.Errorf("it fired %d times, want %d", got, want)
			}
		}
		timer := AfterFunc(time.Minute, func() { fired.Add(1) })
		AfterFunc(time.Second, func() { fired.Add(1) }).Stop()
		after(59*time.Second, 0)
		timer.Restart()
		after(59*time.Second, 0)
		after(time.Second, 1)
		timer.Restart()
		after(time.Hour, 1)
	})
}
