// Package wake lets one goroutine tell another to look again at what they share.
package wake

// A Signal wakes one goroutine that receives from it, now or when it next does. Several in a row count as one.
type Signal chan struct{}

// New returns a signal that has not been given.
func New() Signal { return make(Signal, 1) }

// Notify gives the signal. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
