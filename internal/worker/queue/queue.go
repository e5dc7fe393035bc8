// Package queue is a worker's logic: which step to make next, which orders to fetch, and what to send.
//
// It owns no clock, lock, goroutine or socket, so a simulation drives the real one. The owner of a [Queue] gives it
// leases, and gives each [Group] its wants and its orders. It calls [Queue.Tick] with each heartbeat, makes what
// [Queue.Claim] returns, and sends what a group has for it whenever [Group.OnDue] has been called.
//
// The step with the fewest before it in its trainer's queue comes first, and feeds that tie take turns. But runs
// whose trainers are about to wait get even shares of the worker's time, whatever their ranks and their batches.
package queue

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// aloneAfter is how many workers must have died with a step before it is suspected of killing them.
	aloneAfter = 2
	// strictlyAloneAfter is how many must have before even its long reads keep other steps out. A death beside other steps is blamed on none.
	strictlyAloneAfter = 4
	// A step that is made alone lets others be claimed while a read has taken longRead or more.
	longRead = 2 * time.Second
	// A worker that has batches in hand, and has begun none for maxStandstill, may never begin another.
	maxStandstill = 30 * time.Second
	// A trainer with fewer batches than lowWater before a step is about to wait for it.
	lowWater = 4
	// timePerByte is what a batch is taken to have cost if its time went on reads, which occupy no core.
	timePerByte = 5 * time.Nanosecond
)

// Queue is the state of one worker. It is not safe for concurrent use.
type Queue struct {
	name string
	// memory bounds held, the bytes of the batches that have not arrived, beyond those that trainers wait for.
	memory, held int
	chunkSize    int
	random       *rand.Rand
	groups       []*Group
	runs         []*run
	// fairTime is the time that the run of the latest claim had had. One that has been idle starts from there.
	fairTime time.Duration
	// claims counts all steps that were ever claimed, and making those whose batch is not finished.
	claims, making int
	// claimedAt is the time of the latest claim.
	claimedAt time.Time
	// alone has the unfinished tasks that must be made alone. Nothing is claimed unless all of them wait for a long read.
	alone []*Task
	meter meter
}

// A run is the groups that share one part of the worker's time.
type run struct {
	key    message.RunKey
	groups int
	// ready holds the feeds that have a step to claim.
	ready feedHeap
	// spent is the time that it has had, and cost what its next step is expected to take.
	spent, cost time.Duration
}

// precedes reports whether the run's next step comes before another's.
func (r *run) precedes(other *run) bool {
	return cmp.Or(cmp.Compare(max(r.ready[0].ahead, lowWater-1), max(other.ready[0].ahead, lowWater-1)), cmp.Compare(r.spent, other.spent)) < 0
}

// New returns the queue of a worker without leases.
func New(name string, memory, chunkSize int, random *rand.Rand) *Queue {
	return &Queue{name: name, memory: memory, chunkSize: chunkSize, random: random}
}

// Groups returns those of which it holds lanes, or batches that have not arrived. The caller must not change the list.
func (q *Queue) Groups() []*Group { return q.groups }

// Making returns the number of claims that have not ended.
func (q *Queue) Making() int { return q.making }

// SetLease takes in a group's lease, which is nil if it has ended. It returns the group if that is new.
// name is the group's name in subjects. What is begun or made of lanes that are taken away is still sent.
func (q *Queue) SetLease(id, name string, lease *message.Lease) (added *Group) {
	i := slices.IndexFunc(q.groups, func(g *Group) bool { return g.ID == id })
	switch {
	case i >= 0 && lease == nil:
		q.groups[i].setShare(message.Share{})
	case i >= 0:
		q.groups[i].setShare(lease.Share)
	case lease != nil:
		added = &Group{ID: id, Record: lease.Group, OnDue: func() {}, name: name, queue: q, run: q.join(lease.Group.RunKey())}
		added.Context, added.end = context.WithCancel(context.WithValue(context.Background(), groupKey{}, added))
		added.setShare(lease.Share)
		q.groups = append(q.groups, added)
	}
	return added
}

func (q *Queue) join(key message.RunKey) *run {
	i := slices.IndexFunc(q.runs, func(r *run) bool { return r.key == key })
	if i < 0 {
		i, q.runs = len(q.runs), append(q.runs, &run{key: key, cost: time.Millisecond})
	}
	q.runs[i].groups++
	return q.runs[i]
}

// Tick repeats what is overdue, ends the groups that have nothing left, and returns the heartbeat to send.
func (q *Queue) Tick(now time.Time) message.Heartbeat {
	for _, g := range q.groups {
		g.tick(now)
	}
	q.remove((*Group).isFinished)
	beat := q.meter.read(now, q.making > 0)
	beat.Worker = q.name
	return beat
}

// Close ends all groups.
func (q *Queue) Close() { q.remove(func(*Group) bool { return true }) }

func (q *Queue) remove(hasEnded func(*Group) bool) {
	q.groups = slices.DeleteFunc(q.groups, func(g *Group) bool {
		if !hasEnded(g) {
			return false
		}
		g.close()
		g.run.groups--
		return true
	})
	q.runs = slices.DeleteFunc(q.runs, func(r *run) bool { return r.groups == 0 })
}

// A Task is a claimed step. Its claim lasts until Deliver, DeliverLocally, Fail or Abandon, which must follow Finish.
type Task struct {
	transport.Position
	Group *Group
	// Context ends with the step's feed, and Subject is where that listens.
	// If the step is made alone, it also ends once the feed has the batch from another worker.
	Context context.Context
	Subject string
	// Order is nil if Err says why it will not come.
	Order *order.Order
	Err   error
	// Alone means that nothing may be made beside it.
	Alone bool
	// Failures counts this worker's earlier attempts at it, and ExpectedSize is the bytes that it probably fits in.
	Failures, ExpectedSize int

	feed    *feed
	began   time.Time
	charged time.Duration
	// cancel and awaitsLongRead are set only if it is made alone.
	cancel         context.CancelFunc
	awaitsLongRead bool
	// losses is how many workers have died with the step.
	losses int
}

// Claim takes the step to make next. It returns nil if there is none that may be made now.
func (q *Queue) Claim(now time.Time) *Task {
	var next *run
	for _, r := range q.runs {
		// A step that a trainer waits for needs no room, as it leaves at once.
		if len(r.ready) > 0 && (q.held < q.memory || r.ready[0].ahead == 0) && (next == nil || r.precedes(next)) {
			next = r
		}
	}
	if next == nil || slices.ContainsFunc(q.alone, func(t *Task) bool { return !t.awaitsLongRead }) {
		return nil
	}
	q.fairTime = max(q.fairTime, next.spent)
	next.spent = q.fairTime + next.cost
	f := next.ready[0]
	held, losses := f.orderAt(f.next), f.outbox.Begin(f.next)
	t := &Task{
		Position: f.next, Group: f.group, Context: f.ctx, Subject: f.subject, Order: held.order, Err: held.err,
		Alone: losses >= aloneAfter, Failures: held.failures, ExpectedSize: f.expectedSize,
		feed: f, began: now, charged: next.cost, losses: losses,
	}
	q.meter.advance(now, q.making > 0)
	q.claims, q.making, q.claimedAt = q.claims+1, q.making+1, now
	if t.Alone {
		t.Context, t.cancel = context.WithCancel(f.ctx)
		q.alone = append(q.alone, t)
	}
	f.claims, f.lastClaim = f.claims+1, q.claims
	f.update()
	return t
}

// An Upcoming is a step of this worker's that its feed will want soon.
type Upcoming struct {
	Order *order.Order
	// Context ends once the feed has the step's batch, from any worker, or has ended.
	Context context.Context
}

// TakeUpcoming returns the steps of the task's feed whose files are worth reading ahead, each only once. There are
// some only while its trainer waits and its run has no other step to claim, so that the cores are about to run dry.
func (t *Task) TakeUpcoming() []Upcoming {
	if len(t.Group.run.ready) > 0 {
		return nil
	}
	return t.feed.takeUpcoming()
}

// NoteRead tells a task that is made alone how long the oldest read in flight has taken, or 0 if there is none.
// It reports whether other steps may be claimed beside it, which holds until the next call.
func (t *Task) NoteRead(age time.Duration) (admitsOthers bool) {
	t.awaitsLongRead = age >= longRead && t.losses < strictlyAloneAfter
	return t.awaitsLongRead
}

// Finish says that work on a task has ended, with a batch of so many bytes, and whether it had to wait for storage.
func (t *Task) Finish(now time.Time, size int, awaitedStorage bool) {
	q, r := t.Group.queue, t.Group.run
	took := now.Sub(t.began)
	if awaitedStorage {
		took = min(took, time.Duration(size)*timePerByte)
	}
	r.spent, r.cost = r.spent+took-t.charged, (3*r.cost+took)/4
	q.meter.advance(now, true)
	q.meter.batches++
	q.making--
	if t.Alone {
		t.cancel()
		q.alone = slices.DeleteFunc(q.alone, func(other *Task) bool { return other == t })
	}
	// The size follows the largest batch, and sinks slowly.
	t.feed.expectedSize = max(size, t.feed.expectedSize-t.feed.expectedSize/256)
}

// Deliver takes the batch and its memory, and its [transport.Checksum].
func (t *Task) Deliver(payload []byte, sum uint32) {
	t.feed.outbox.Deliver(t.Position, payload, sum)
	t.feed.update()
}

// DeliverLocally says that the batch goes to a [transport.Local].
func (t *Task) DeliverLocally() { t.feed.outbox.DeliverLocally(t.Position) }

// Abandon lets the step be claimed again, after an attempt that failed.
func (t *Task) Abandon() {
	if held := t.feed.orderAt(t.Position); held != nil {
		held.failures++
	}
	t.feed.outbox.Abandon(t.Position)
	t.feed.update()
}

// Fail tells the consumer why the step is not made, with [transport.Failed] or [transport.FailedHere].
func (t *Task) Fail(verdict transport.Verdict, reason string) {
	n := transport.Notice{Position: t.Position, Sender: t.Group.queue.name, Verdict: verdict, Detail: reason}
	t.feed.outbox.Fail(n)
	t.Group.post(t.feed, n)
}

// Announce sets what is said of the step while its claim lasts. It returns that as a message, for the caller to send at once.
func (t *Task) Announce(verdict transport.Verdict, detail string) []byte {
	n := transport.Notice{Position: t.Position, Sender: t.Group.queue.name, Verdict: verdict, Detail: detail}
	t.feed.outbox.Announce(n)
	return n.Encode()
}
