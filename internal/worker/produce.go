package worker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// retryPauses lie between one worker's attempts at a step that its environment fails.
var retryPauses = [...]time.Duration{250 * time.Millisecond, time.Second}

// A task is a claimed step, with its group's link.
type task struct {
	*queue.Task
	*link
}

// produce claims and makes one step after another, until ctx ends.
func (w *worker) produce(ctx context.Context) {
	for ctx.Err() == nil {
		w.mu.Lock()
		t := task{Task: w.queue.Claim(time.Now())}
		if t.Task != nil {
			t.link = w.links[t.Group]
		}
		w.mu.Unlock()
		switch {
		case t.Task == nil:
			select {
			case <-ctx.Done():
			case <-w.mayHaveWork:
			}
		case t.Alone && t.Order != nil:
			w.tasks.Go(func() { w.makeAlone(t) }) // This goroutine stays free for the steps that a long read admits.
		default:
			w.mayHaveWork.Notify() // Another goroutine may find more.
			w.makeOverlapped(t)
		}
	}
}

// makeBatch ends a claim in one of three ways: it delivers the batch, reports a failure, or leaves
// the step to be claimed again. It calls onStorageWait when the batch only waits for reads.
func (w *worker) makeBatch(t task, onStorageWait func()) {
	var memory transport.Memory = recycle.Heap{}
	local := w.Shortcut.Find(t.Subject)
	if local != nil {
		memory = local.Memory()
	}
	var payload []byte
	var awaitedStorage atomic.Bool
	err := cmp.Or(t.err, t.Err)
	if err == nil {
		payload, err = t.maker.MakeOverlapping(t.Context, *t.Order, memory, func() {
			awaitedStorage.Store(true)
			onStorageWait()
		})
	}
	if len(payload) > transport.MaxPayload {
		memory.Put(payload)
		err = fmt.Errorf("%v has %d bytes, but at most %d can be sent: make batches smaller", t.Position, len(payload), transport.MaxPayload)
	}
	var end func()
	switch {
	case err != nil:
		end = w.handleFailure(t, pathname.Redacted(err)) // Its text travels in the clear.
	case local != nil:
		w.counters.made(len(payload))
		end = t.DeliverLocally
		defer local.Receive(t.Position, payload)
	default:
		w.counters.made(len(payload))
		sum := transport.Checksum(payload)
		end = func() { t.Deliver(payload, sum) }
	}
	w.update(func() {
		t.Finish(time.Now(), len(payload), awaitedStorage.Load())
		end()
	})
}

// handleFailure logs an error, and returns what ends the task's claim under the lock.
func (w *worker) handleFailure(t task, err error) (end func()) {
	if t.Context.Err() != nil {
		return t.Abandon
	}
	w.counters.failures.Add(1)
	verdict, text := transport.Failed, "a batch cannot be made"
	switch {
	case maker.Retryable(err) && t.Failures < len(retryPauses):
		// The pause takes up no goroutine.
		return func() { time.AfterFunc(retryPauses[t.Failures], func() { w.update(t.Abandon) }) }
	case maker.Retryable(err), t.err != nil, t.Err != nil: // The leader has read the same job, so this worker may only be too old.
		verdict, text = transport.FailedHere, "a batch cannot be made here"
	}
	w.Log.Warn(text, "group", t.Group.ID, "epoch", t.Epoch, "step", t.Step, "error", err)
	return func() { t.Fail(verdict, err.Error()) }
}

// maxOverlapped bounds the batches that wait for storage, however small they are.
const maxOverlapped = 256

// makeOverlapped makes a batch, and returns when it is made or when it has left the cores
// free to wait for storage. Such batches may take up half as much again as Memory.
func (w *worker) makeOverlapped(t task) {
	making, made := context.WithCancel(context.Background())
	waiting := wake.New()
	w.tasks.Go(func() {
		defer made()
		w.makeBatch(t, waiting.Notify)
	})
	select {
	case <-making.Done():
	case <-waiting:
		w.readAhead(t)
		room := w.Memory / 2
		size := int64(min(max(t.ExpectedSize, room/maxOverlapped), room))
		err := w.overlapped.Acquire(making, size)
		if err == nil {
			context.AfterFunc(making, func() { w.overlapped.Release(size) })
		}
	}
}

// readAhead starts the requests of the steps behind a task that waits for storage.
func (w *worker) readAhead(t task) {
	w.mu.Lock()
	steps := t.TakeUpcoming()
	w.mu.Unlock()
	for _, step := range steps {
		t.maker.ReadAhead(step.Context, *step.Order)
	}
}

const (
	// Batches that are not finished after maxWaitForOthers wait for storage, and can do little harm.
	maxWaitForOthers = 5 * time.Second
	alonePoll        = time.Millisecond
)

// makeAlone makes a step with which two workers have died, and nothing beside it. The consumer hears
// whether it is computing or reading, so that a death meanwhile either has one possible cause or counts for nothing.
// During a long read other steps go on, and it is alone again only when those have ended.
func (w *worker) makeAlone(t task) {
	for deadline, busy := time.Now().Add(maxWaitForOthers), true; busy && time.Now().Before(deadline); time.Sleep(alonePoll) {
		w.mu.Lock()
		busy = w.queue.Making() > 1
		w.mu.Unlock()
	}
	announce := func(verdict transport.Verdict, detail string) {
		w.mu.Lock()
		notice := t.Announce(verdict, detail)
		w.mu.Unlock()
		_ = t.conn.Publish(t.Subject, notice) // Like any message, it may be lost.
		_ = t.conn.FlushTimeout(time.Second)
	}
	keys := strings.Join(t.Order.Keys(), ", ")
	w.Log.Warn("making a step alone, as two workers that had it have died", "group", t.Group.ID, "epoch", t.Epoch, "step", t.Step, "keys", keys)
	announce(transport.Isolated, keys)
	making, made := context.WithCancel(context.Background())
	w.tasks.Go(func() {
		defer made()
		w.makeBatch(t, func() {})
	})
	for wasIsolated, hasCompany := true, false; making.Err() == nil; time.Sleep(alonePoll) {
		reads := w.Store.Activity()
		w.mu.Lock()
		admitsOthers := t.NoteRead(reads.OldestAge)
		hasCompany = admitsOthers || hasCompany && w.queue.Making() > 1
		w.mu.Unlock()
		isIsolated := reads.Oldest == "" && !hasCompany
		if wasIsolated && !isIsolated {
			announce(transport.Begun, "is reading its files")
		} else if isIsolated && !wasIsolated {
			announce(transport.Isolated, keys)
		}
		wasIsolated = isIsolated
		if admitsOthers {
			w.mayHaveWork.Notify()
		}
	}
	announce(transport.Begun, "has made it")
}
