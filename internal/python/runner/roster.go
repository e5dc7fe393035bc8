package runner

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A child that has been idle for unneededAfter gives way to any other pool's.
	unneededAfter = time.Second
	// turn is how long a pool keeps its last child while another pool has none.
	turn = 10 * time.Second
	// retryAfter is how long a call waits if every idle child is one that another pool may keep.
	retryAfter = 10 * time.Millisecond
)

// A roster bounds the children of a pool and of its [Pool.Fresh] ones together. A child serves only the pool that
// has started it, so at the bound one must end for another to start. That is slow, so busy pools settle on equal shares.
type roster struct {
	// busy holds an element for each child that is in use or starting.
	busy chan struct{}

	mu sync.Mutex
	// size is the sum of the pools' sizes, and at most cap(busy).
	size int
	// idle has the child that was last used at its end, so that a light load needs few.
	idle []idleChild
}

type idleChild struct {
	*child
	pool  *Pool
	since time.Time
}

func newRoster(most int) *roster { return &roster{busy: make(chan struct{}, most)} }

// take returns one of the pool's children, or nil if the caller may start one. Either way putBack must follow.
func (r *roster) take(ctx context.Context, p *Pool) (*child, error) {
	for {
		select {
		case r.busy <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c, found := r.findPlace(p); found {
			return c, nil
		}
		<-r.busy
		time.Sleep(retryAfter)
	}
}

func (r *roster) findPlace(p *Pool) (c *child, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopIdle(idleChild.hasEnded)
	if i := r.bestIdle(p); i >= 0 {
		c = r.idle[i].child
		r.idle = slices.Delete(r.idle, i, i+1)
		return c, true
	}
	isFull := func() bool { return r.size == cap(r.busy) }
	r.stopIdle(func(idle idleChild) bool { return isFull() && idle.givesWayTo(p) })
	if isFull() {
		return nil, false
	}
	r.resize(p, 1)
	return nil, true
}

// bestIdle returns the place of the pool's child that last ran on this core, or else of the one that was last used, or -1.
func (r *roster) bestIdle(p *Pool) int {
	best, here := -1, currentCore()
	for i, idle := range slices.Backward(r.idle) {
		switch {
		case idle.pool != p:
		case idle.core == here:
			return i
		case best < 0:
			best = i
		}
	}
	return best
}

func (c idleChild) givesWayTo(p *Pool) bool {
	return time.Since(c.since) > unneededAfter || c.pool.size > p.size+1 || p.size == 0 && time.Since(c.started) > turn
}

// putBack takes nil for a child that did not start.
func (r *roster) putBack(p *Pool, c *child) {
	defer func() { <-r.busy }()
	r.mu.Lock()
	defer r.mu.Unlock()
	if c == nil {
		r.resize(p, -1)
		return
	}
	r.idle = append(r.idle, idleChild{c, p, time.Now()})
	r.stopIdle(func(idle idleChild) bool {
		return idle.pool.closed || idle.hasEnded() || len(idle.functions) >= maxFunctions
	})
}

func (r *roster) close(p *Pool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.closed = true
	r.stopIdle(func(idle idleChild) bool { return idle.pool == p })
}

// stopIdle asks once about each idle child, from the one that has waited longest.
func (r *roster) stopIdle(stops func(idleChild) bool) {
	kept := r.idle[:0]
	for _, idle := range r.idle {
		if stops(idle) {
			idle.stop()
			r.resize(idle.pool, -1)
		} else {
			kept = append(kept, idle)
		}
	}
	r.idle = kept
}

func (r *roster) resize(p *Pool, by int) {
	r.size += by
	p.size += by
}
