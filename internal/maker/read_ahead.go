package maker

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// A readAhead requests files for rows whose batch has not been started, and hands them to those rows later. A consumer
// asks for only a few large batches at a time, which is too few to hide a server's latency. It is safe for concurrent use.
//
// Files are known by their requests, so whichever row makes the same request may have one.
type readAhead struct {
	store *storage.Store
	// A file counts in both until a row takes it. memory is the fetcher's, and share is
	// the part of it that may be held here, so that what a paused feed holds stops only the reading ahead.
	memory, share *semaphore.Weighted

	mu sync.Mutex
	// reads has those that no row has taken.
	reads map[requestKey]*earlyRead
	// lastStarted is closed once all reads that were added so far have been started or given up.
	lastStarted chan struct{}
}

// A requestKey is a [storage.Want] as far as that decides which bytes come.
type requestKey struct {
	path                  string
	offset, size, version int64
	share                 uint64
}

func keyOf(want storage.Want) requestKey {
	return requestKey{want.Path, want.Offset, want.Size, want.Version, want.Share}
}

// An earlyRead is one file that is read ahead.
type earlyRead struct {
	want storage.Want
	// ctx bounds all requests for the file, also those after a row has taken it.
	ctx    context.Context
	cancel context.CancelFunc
	// keep ends the watch that drops the read when its step is no longer to come.
	keep func() bool
	// started says that it has its memory and its request. The lock of its readAhead guards it.
	started bool
	// wait is the Wait of the row that has taken it.
	wait func(read func())

	// done is closed once file or err is set.
	done chan struct{}
	file storage.File
	err  error
}

func (e *earlyRead) bytes() int64 { return max(e.want.Size, minRowBytes) }

func newReadAhead(store *storage.Store, memory *semaphore.Weighted, share int64) *readAhead {
	a := &readAhead{store: store, memory: memory, share: semaphore.NewWeighted(share), reads: map[requestKey]*earlyRead{}, lastStarted: make(chan struct{})}
	close(a.lastStarted)
	return a
}

// add starts requests in their order, behind those of earlier calls, as memory comes free. What no row has taken when ctx ends is dropped.
func (a *readAhead) add(ctx context.Context, wants []storage.Want) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var added []*earlyRead
	for _, want := range wants {
		if a.reads[keyOf(want)] != nil {
			continue
		}
		e := &earlyRead{want: want, done: make(chan struct{})}
		e.want.Wait = func(read func()) { e.wait(read) }
		// The row that takes it may belong to another feed, so the end of ctx must not reach it then.
		e.ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
		e.keep = context.AfterFunc(ctx, func() {
			if a.remove(e) {
				a.discard(e)
			}
		})
		a.reads[keyOf(want)], added = e, append(added, e)
	}
	if added == nil {
		return
	}
	turn, started := a.lastStarted, make(chan struct{})
	a.lastStarted = started
	go func() {
		defer close(started)
		<-turn
		for _, e := range added {
			a.start(e)
		}
	}()
}

// start waits for memory and sends the request, unless the read is removed first.
func (a *readAhead) start(e *earlyRead) {
	if a.share.Acquire(e.ctx, e.bytes()) != nil {
		return
	}
	if a.memory.Acquire(e.ctx, e.bytes()) != nil {
		a.share.Release(e.bytes())
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.ctx.Err() != nil {
		a.release(e)
		return
	}
	e.started = true
	go func() {
		defer close(e.done)
		e.file, e.err = a.store.Fetch(e.ctx, e.want)
	}()
}

func (a *readAhead) release(e *earlyRead) {
	a.memory.Release(e.bytes())
	a.share.Release(e.bytes())
}

// remove reports whether the caller now owns a read that was started. One that was not never will be.
func (a *readAhead) remove(e *earlyRead) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reads[keyOf(e.want)] != e {
		return false
	}
	delete(a.reads, keyOf(e.want))
	e.keep()
	if !e.started {
		e.cancel()
	}
	return e.started
}

// discard ends a read that the caller owns.
func (a *readAhead) discard(e *earlyRead) {
	e.cancel()
	<-e.done
	if e.file != nil {
		e.file.Close()
	}
	a.release(e)
}

// fetch is [storage.Store.Fetch], but takes the file that was read ahead if there is one. The caller has reserved memory for it.
func (a *readAhead) fetch(ctx context.Context, want storage.Want) (storage.File, error) {
	a.mu.Lock()
	e := a.reads[keyOf(want)]
	a.mu.Unlock()
	if e == nil || !a.remove(e) {
		return a.store.Fetch(ctx, want)
	}
	a.release(e)
	e.wait = want.Wait
	context.AfterFunc(ctx, e.cancel)
	select {
	case <-e.done:
		if e.err != nil {
			return a.store.Fetch(ctx, want) // The fault may have passed since.
		}
	default:
		<-e.done
	}
	return e.file, e.err
}
