package consumer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/lease"
	"github.com/speechfeed/speechfeed/internal/status"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// closeWait bounds Close while etcd is away. The feed's key is then removed later.
const closeWait = time.Second

// EpochInfo describes an epoch. The feed delivers steps First to Steps-1.
type EpochInfo = control.EpochInfo

// Batch is one step of one rank.
type Batch struct {
	Epoch, Step int
	// Payload is the compact wire form. It is valid until Release.
	Payload []byte
	// After resumes behind this batch; behind an epoch's last, at the next epoch.
	After plan.Checkpoint
}

// Release gives the payload's memory back for later batches. Call it at most once.
func (b Batch) Release() { transport.Recycle(b.Payload) }

// Feed is one rank's open iterator. One goroutine at a time may call Epoch and Next.
type Feed struct {
	consumer *Consumer
	record   lease.Feed
	name     string
	pace     pace
	life     context.Context // its cause is the feed's error
	end      context.CancelCauseFunc
	ended    chan struct{}
	due      chan struct{} // a report is
	news     chan struct{} // about the cursor's epoch

	mu       sync.Mutex
	conn     *nats.Conn
	receiver *transport.Receiver // nil until the rank is this feed's
	rival    string
	course   course
	reported transport.Position
	asked    time.Time   // of the first report without an answer
	answered bool        // a leader has, at some time
	waiting  status.Hold // the leader's reason
}

func newFeed(c *Consumer, record lease.Feed) *Feed {
	f := &Feed{
		consumer: c, record: record, course: newCourse(record),
		ended: make(chan struct{}), due: make(chan struct{}, 1), news: make(chan struct{}, 1),
	}
	f.life, f.end = context.WithCancelCause(c.life)
	return f
}

func raise(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Epoch describes the epoch that Next serves next.
func (f *Feed) Epoch(ctx context.Context) (EpochInfo, error) {
	f.pace.await(time.Now())
	for f.life.Err() == nil {
		f.mu.Lock()
		info, known, err := f.course.current()
		f.mu.Unlock()
		if known || errors.Is(err, io.EOF) {
			return info, err
		}
		if err != nil {
			f.end(err)
		}
		select {
		case <-f.news:
		case <-f.life.Done():
		case <-ctx.Done():
			return EpochInfo{}, ctx.Err()
		}
	}
	return EpochInfo{}, context.Cause(f.life)
}

// Next returns the next batch. When ctx ends first, the feed stays usable.
func (f *Feed) Next(ctx context.Context) (Batch, error) {
	if _, err := f.Epoch(ctx); err != nil {
		return Batch{}, err
	}
	// An epoch is known only after the receiver was set.
	f.receiver.SetCredit(f.consumer.credit())
	pos, payload, err := f.receiver.Next(ctx)
	if err != nil && errors.Is(err, context.Cause(ctx)) {
		return Batch{}, ctx.Err()
	}
	var after plan.Checkpoint
	if err == nil {
		after, err = f.take(pos, payload)
	}
	if err != nil {
		f.end(err)
		return Batch{}, context.Cause(f.life)
	}
	return Batch{pos.Epoch, pos.Step, payload, after}, nil
}

func (f *Feed) take(pos transport.Position, payload []byte) (plan.Checkpoint, error) {
	b, err := batch.Decode(payload)
	if err != nil {
		return plan.Checkpoint{}, fmt.Errorf("reading %v: %w", pos, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if cursor := f.course.cursor; b.Epoch != cursor.Epoch || b.Step != cursor.Step || b.Rank != f.record.Rank {
		return plan.Checkpoint{}, fmt.Errorf("a bug in speechfeed, please report it: rank %d awaited %v and got step %d of epoch %d of rank %d",
			f.record.Rank, cursor, b.Step, b.Epoch, b.Rank)
	}
	for _, row := range b.BadRows {
		f.consumer.opts.Log.Warn("an utterance was replaced", "key", row.Key, "reason", row.Reason)
	}
	f.pace.hand(time.Now(), b, len(payload))
	after, err := f.course.take(b.BadRows)
	if c := f.course.cursor; c.Epoch != f.reported.Epoch || c.Step-f.reported.Step >= control.ReportSteps {
		raise(f.due)
	}
	return after, err
}

// Close ends the feed. Any goroutine may call it, any number of times.
func (f *Feed) Close() {
	f.end(ErrClosed)
	select {
	case <-f.ended:
	case <-time.After(closeWait):
	}
}
