package consumer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer/cursor"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// EpochInfo describes an epoch. The feed delivers steps First to Steps-1.
type EpochInfo = message.EpochInfo

// Batch is one step of one rank.
type Batch struct {
	Epoch, Step int
	// Payload is the compact wire form. It is valid until Release.
	Payload []byte
	// After resumes behind this batch; behind an epoch's last, at the next epoch.
	After plan.Checkpoint

	memory transport.Memory
}

// Release gives the payload's memory back for later batches. Call it once.
func (b Batch) Release() { b.memory.Put(b.Payload) }

// Feed is one rank's open iterator. One goroutine at a time may call Epoch and Next.
type Feed struct {
	consumer *Consumer
	group    *group
	request  Request
	// index is its place in the consumer's feeds, which decides the connection that carries its batches.
	index int
	pace  pace
	// changed wakes the caller of Epoch or Next.
	changed wake.Signal
	// life ends when the feed is closed.
	life  context.Context
	end   context.CancelFunc
	close sync.Once

	// The group's lock guards what follows. conn is nil until the feed listens for batches.
	cursor *cursor.Cursor
	conn   *nats.Conn
	// held is nil, or the batch at the cursor, whose bad rows are counted. payload is its memory.
	held    *batch.Batch
	payload []byte
}

// await repeats try, under the group's lock, until it has a result or an error.
func await[T any](ctx context.Context, f *Feed, try func() (T, bool, error)) (T, error) {
	for {
		f.group.mu.Lock()
		result, ok, err := try()
		f.group.mu.Unlock()
		if ok || err != nil {
			return result, err
		}
		select {
		case <-f.changed:
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
}

// Epoch describes the epoch that Next serves next.
func (f *Feed) Epoch(ctx context.Context) (EpochInfo, error) {
	f.pace.startWaiting(time.Now())
	return await(ctx, f, f.cursor.Epoch)
}

// Next returns the next batch. None is made before its first call, so a feed that
// is only opened reads no audio. When ctx ends first, the feed stays usable.
func (f *Feed) Next(ctx context.Context) (Batch, error) {
	if _, err := f.Epoch(ctx); err != nil {
		return Batch{}, err
	}
	if err := f.listen(ctx); err != nil {
		return Batch{}, err
	}
	limits := f.consumer.limits()
	return await(ctx, f, func() (Batch, bool, error) {
		if f.held == nil {
			f.cursor.Alter(func(w *transport.Window) { w.SetLimits(limits) })
			payload, ok, err := f.cursor.Pop()
			if !ok || err != nil {
				return Batch{}, false, err
			}
			f.hold(payload)
		}
		after, ok, err := f.cursor.Take()
		if !ok {
			return Batch{}, false, err
		}
		b := Batch{f.held.Epoch, f.held.Step, f.payload, after, f.request.Memory}
		f.pace.handOver(time.Now(), f.held, len(f.payload))
		f.held, f.payload = nil, nil
		return b, true, nil
	})
}

// hold checks the payload at the cursor, and counts its bad rows.
func (f *Feed) hold(payload []byte) {
	b, err := batch.Decode(payload)
	f.held, f.payload = b, payload
	switch pos := f.cursor.Position(); {
	case err != nil:
		f.cursor.Fail(fmt.Errorf("reading %v: %w", pos, err))
	case b.Epoch != pos.Epoch || b.Step != pos.Step || b.Rank != f.request.Rank:
		f.cursor.Fail(fmt.Errorf("a bug in speechfeed, please report it: rank %d awaited %v and got step %d of epoch %d of rank %d",
			f.request.Rank, pos, b.Step, b.Epoch, b.Rank))
	default:
		for _, row := range b.BadRows {
			f.consumer.opts.Log.Warn("an utterance was replaced", "key", row.Key, "reason", row.Reason)
		}
		f.cursor.CountBadRows(b.BadRows)
	}
}

// listen subscribes to the feed's batches, unless it has. Only the caller of Next writes conn, and so may read it without the lock.
func (f *Feed) listen(ctx context.Context) error {
	if f.conn != nil {
		return nil
	}
	ref := f.consumer.acquireConn(connOfFeed(f.index))
	conn, err := ref.Get(ctx)
	if err != nil {
		ref.Release()
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	subject := transport.BatchSubject(f.consumer.opts.Bus.Name(f.group.logic.ID), f.cursor.Number(), f.request.Rank)
	detach := f.consumer.opts.Shortcut.Attach(subject, localFeed{f})
	stop := control.Subscribe(conn, subject, func(msg *nats.Msg) { f.alter(func(w *transport.Window) { w.Handle(msg.Data) }) })
	context.AfterFunc(f.life, func() {
		stop()
		detach()
		ref.Release()
	})
	_ = conn.FlushTimeout(transport.TickInterval) // A batch that outruns the subscription is asked for again.
	f.group.locked(func() { f.conn = conn })
	return nil
}

func (f *Feed) alter(change func(*transport.Window)) {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	f.cursor.Alter(change)
}

// A localFeed is a feed as a worker in this process sees it.
type localFeed struct{ *Feed }

func (f localFeed) Memory() transport.Memory { return f.request.Memory }

func (f localFeed) Receive(pos transport.Position, payload []byte) {
	f.alter(func(w *transport.Window) { w.ReceiveWhole(pos, payload) })
}

// Close ends the feed. Any goroutine may call it, any number of times.
func (f *Feed) Close() {
	f.close.Do(func() {
		f.end()
		f.group.locked(func() {
			f.cursor.Close(ErrClosed)
			f.request.Memory.Put(f.payload)
			f.held, f.payload = nil, nil
		})
		f.consumer.forget(f)
	})
}

// WaitReason says what a stalled feed waits for. Any goroutine may call it.
func (f *Feed) WaitReason() status.WaitReason {
	opts := f.consumer.opts
	natsTrouble, etcdTrouble := opts.Bus.Trouble(), opts.Etcd.Trouble()
	if natsTrouble != "" {
		return status.WaitReason{Cause: status.Network, Text: natsTrouble}
	}
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	return f.cursor.WaitReason(time.Now(), etcdTrouble)
}
