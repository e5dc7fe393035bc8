// Package refcount shares values that are slow to open among their users.
//
// A value opens once, in the background, and closes when its last user has
// left. A failure is not remembered for later users.
//
// Each user calls [Map.Acquire], waits with [Ref.Get] or looks with [Ref.Peek], and calls
// [Ref.Release] when it is done, even if opening failed. All methods are safe for concurrent use.
package refcount

import (
	"context"
	"sync"

	"github.com/speechfeed/speechfeed/internal/base/bug"
)

// Map holds the values that are in use. The zero value is ready.
type Map[K comparable, V any] struct {
	// Close, if set, disposes of a value.
	Close func(V)
	// OnOpen, if set, is called when a value has opened or failed to.
	OnOpen func()

	// mu guards refs, and the users of each Ref.
	mu sync.Mutex
	// refs holds the latest Ref of each key for as long as that has users.
	refs map[K]*Ref[V]
	// running counts one goroutine for each Ref, from before it opens until it has closed.
	running sync.WaitGroup
}

// Ref is a value that may still be opening.
type Ref[V any] struct {
	// opened is closed once value and err are set. They never change after that.
	opened chan struct{}
	value  V
	err    error
	// users never rises again once it is 0.
	users int
	// addUsers changes users under the map's lock, and lets the value close at 0.
	addUsers func(change int)
}

// Acquire returns key's value, and starts open if nobody uses it yet. open's
// context ends when the last user has left.
func (m *Map[K, V]) Acquire(key K, open func(context.Context) (V, error)) *Ref[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.refs[key]; r != nil {
		if _, done, err := r.Peek(); !done || err == nil {
			r.users++
			return r
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &Ref[V]{opened: make(chan struct{}), users: 1}
	r.addUsers = func(change int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		r.users += change
		if r.users == 0 {
			cancel()
			if m.refs[key] == r {
				delete(m.refs, key)
			}
		}
	}
	if m.refs == nil {
		m.refs = map[K]*Ref[V]{}
	}
	m.refs[key] = r
	m.running.Go(func() {
		r.open(ctx, open)
		if m.OnOpen != nil {
			m.OnOpen()
		}
		<-ctx.Done()
		if r.err == nil && m.Close != nil {
			m.Close(r.value)
		}
	})
	return r
}

// Wait returns when every value has been released and closed.
func (m *Map[K, V]) Wait() { m.running.Wait() }

func (r *Ref[V]) open(ctx context.Context, open func(context.Context) (V, error)) {
	defer close(r.opened)
	defer bug.ToError(&r.err)
	r.value, r.err = open(ctx)
}

// Peek returns the outcome if there is one yet.
func (r *Ref[V]) Peek() (value V, done bool, err error) {
	select {
	case <-r.opened:
		return r.value, true, r.err
	default:
		return value, false, nil
	}
}

// Get waits for the outcome.
func (r *Ref[V]) Get(ctx context.Context) (value V, err error) {
	select {
	case <-r.opened:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// Retain adds a user. Only a user may call it.
func (r *Ref[V]) Retain() { r.addUsers(1) }

// Release undoes one Acquire or Retain.
func (r *Ref[V]) Release() { r.addUsers(-1) }
