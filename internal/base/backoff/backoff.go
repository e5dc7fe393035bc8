// Package backoff spaces retries out, so that a busy server is not buried by them and its clients do not move in step.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Policy doubles the pause with each failure, from First up to Most.
type Policy struct{ First, Most time.Duration }

// Pause returns the pause that follows so many earlier ones. A draw from [0, 1) shortens it by up to a quarter.
// The caller makes the draw, so that a simulation replays.
func (p Policy) Pause(earlier int, draw float64) time.Duration {
	return time.Duration(float64(min(p.First<<min(earlier, 16), p.Most)) * (1 - draw/4))
}

// Sleep sleeps for such a pause. It reports false if ctx ends first.
func (p Policy) Sleep(ctx context.Context, earlier int) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(p.Pause(earlier, rand.Float64())):
		return true
	}
}
