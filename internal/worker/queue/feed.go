package queue

import (
	"cmp"
	"container/heap"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// maxOrderBytes bounds the orders that a worker fetches ahead for one feed.
	maxOrderBytes = 4 << 20
	// maxUnsent is the number of a feed's batches that may wait to be sent before its later steps wait too.
	maxUnsent = 2
	// maxStepsAhead bounds how far before its trainer a feed's files are read ahead. A feed of small batches wants more steps than that anyway.
	maxStepsAhead = 24
)

// A feed is what a worker knows of one rank.
type feed struct {
	group        *Group
	number, rank int
	subject      string
	ctx          context.Context
	end          context.CancelFunc
	outbox       *transport.Outbox
	// heardAt is the time of its latest want, and held the outbox's bytes as the queue has counted them.
	heardAt time.Time
	held    int
	// expectedSize is the bytes that its next batch probably fits in.
	expectedSize int

	// orders are sorted by position, and each took about orderSize bytes.
	orders    []heldOrder
	orderSize int
	// failedQueries counts those in a row that brought it nothing. Unless retryAt is zero, the next must wait for that.
	failedQueries int
	retryAt       time.Time
	// isLacking means that it is in its group's lacking or fetching, and isSending that it is in sending.
	isLacking, isSending bool

	// While it is in its run's heap, at heapIndex, next is the step to claim and ahead how many its trainer takes before that.
	heapIndex int
	next      transport.Position
	ahead     int
	// claims counts its own, and lastClaim is the queue's count at the latest of them.
	claims, lastClaim int
}

// A heldOrder is the order of a step, or why that will not come.
type heldOrder struct {
	pos      transport.Position
	order    *order.Order
	err      error
	failures int
	// forget is nil until the step has been given out as [Upcoming], and then ends its context.
	forget context.CancelFunc
}

func newFeed(g *Group, want transport.Want) *feed {
	f := &feed{
		group: g, number: want.Feed, rank: want.Rank, subject: transport.BatchSubject(g.name, want.Feed, want.Rank),
		outbox: transport.NewOutbox(g.queue.chunkSize), heapIndex: -1,
	}
	f.ctx, f.end = context.WithCancel(g.Context)
	return f
}

func (f *feed) close() {
	f.end()
	f.outbox.Close()
	f.orders = nil
	f.update()
}

func (f *feed) isMine(pos transport.Position) bool { return f.group.share.Has(f.rank, pos.Step) }

func (f *feed) findOrder(pos transport.Position) (int, bool) {
	return slices.BinarySearchFunc(f.orders, pos, func(held heldOrder, pos transport.Position) int { return held.pos.Compare(pos) })
}

// orderAt returns nil if a step's order has not come.
func (f *feed) orderAt(pos transport.Position) *heldOrder {
	if i, found := f.findOrder(pos); found {
		return &f.orders[i]
	}
	return nil
}

func (f *feed) addOrder(held heldOrder) {
	if i, found := f.findOrder(held.pos); !found {
		f.orders = slices.Insert(f.orders, i, held)
	}
}

// lookahead is the number of this worker's next steps whose orders are to be here, so that a change of leader stalls
// nobody. It grows with the feed's progress, so that thousands of feeds which open together cost the leader little.
func (f *feed) lookahead() int { return 2 + min(2*f.claims, maxOrderBytes/max(1, f.orderSize)) }

// unordered goes through those among so many of this worker's next steps that have no order.
func (f *feed) unordered(steps int) iter.Seq[transport.Position] {
	return func(yield func(transport.Position) bool) {
		for pos := range f.outbox.Unmade() {
			if steps == 0 || f.orderAt(pos) == nil && !yield(pos) {
				return
			}
			steps--
		}
		// Orders come in the order of their steps, so among the upcoming ones none is missing before the last.
		upcoming := f.outbox.Want().Upcoming
		pos := upcoming.Position
		if first, _ := f.findOrder(pos); first < len(f.orders) && upcoming.Count > 0 {
			steps, pos.Step = steps-(len(f.orders)-first), f.orders[len(f.orders)-1].pos.Step+1
		}
		for ; steps > 0 && pos.Step < upcoming.Step+upcoming.Count; pos.Step++ {
			if !f.isMine(pos) {
				continue
			}
			if !yield(pos) {
				return
			}
			steps--
		}
	}
}

// takeUpcoming returns the steps behind those that the feed wants, each only once, if its trainer waits.
func (f *feed) takeUpcoming() (steps []Upcoming) {
	want := f.outbox.Want()
	wanted, isWaiting := want.Backlog()
	if !isWaiting {
		return nil
	}
	first, _ := f.findOrder(want.Upcoming.Position)
	for i := first; i < len(f.orders); i++ {
		held := &f.orders[i]
		if held.pos.Epoch != want.Upcoming.Epoch || held.pos.Step-want.Upcoming.Step >= min(want.Upcoming.Count, maxStepsAhead-wanted) {
			break
		}
		if held.forget == nil && held.order != nil && f.isMine(held.pos) {
			step := Upcoming{Order: held.order}
			step.Context, held.forget = context.WithCancel(f.ctx)
			steps = append(steps, step)
		}
	}
	return steps
}

// update must follow each change to a feed. It brings the queue's and the group's lists in line.
func (f *feed) update() {
	g, held := f.group, f.outbox.Held()
	g.queue.held, f.held = g.queue.held+held-f.held, held
	passed, _ := f.findOrder(f.outbox.Want().First())
	for _, held := range f.orders[:passed] {
		if held.forget != nil {
			held.forget()
		}
	}
	f.orders = slices.Delete(f.orders, 0, passed)

	for _, t := range g.queue.alone {
		if t.feed == f && !f.outbox.Has(t.Position) {
			t.cancel()
		}
	}

	isReady := false
	for pos, ahead := range f.outbox.Unmade() {
		if g.hasJob && f.orderAt(pos) != nil {
			f.next, f.ahead, isReady = pos, ahead, f.outbox.UnsentBefore(pos) < maxUnsent
			break
		}
	}
	switch {
	case isReady && f.heapIndex < 0:
		heap.Push(&g.run.ready, f)
	case isReady:
		heap.Fix(&g.run.ready, f.heapIndex)
	case f.heapIndex >= 0:
		heap.Remove(&g.run.ready, f.heapIndex)
	}

	if !f.isSending && f.outbox.CanSend() {
		g.sending, f.isSending = append(g.sending, f), true
		g.OnDue()
	}
	if !f.isLacking && f.retryAt.IsZero() {
		// Only when half of the lookahead is used up is it filled again, so that queries are few.
		for range f.unordered(f.lookahead() / 2) {
			g.lacking, f.isLacking = append(g.lacking, f), true
			g.OnDue()
			break
		}
	}
}

// explain says why a step is overdue. A queued step never counts as stuck, so it is called that only if its turn will come.
func (f *feed) explain(now time.Time, pos transport.Position, obstacle func() string) transport.Notice {
	q, why, turnWillCome := f.group.queue, "is busy with other batches", false
	switch {
	case !f.group.hasJob:
		why = "is loading the job"
	case f.orderAt(pos) == nil:
		why = "is waiting for the coordinator's work order"
	default:
		turnWillCome = q.making == 0 || now.Sub(q.claimedAt) < maxStandstill
	}
	n := f.outbox.Explain(pos, q.name, why)
	if n.Verdict == transport.Queued && !turnWillCome {
		n.Verdict = transport.Begun
	}
	if n.Verdict <= transport.Begun {
		if cause := obstacle(); cause != "" {
			n.Detail += ": " + cause
		}
	}
	return n
}

// A feedHeap has the feed with the most urgent step first. It implements [heap.Interface].
type feedHeap []*feed

func (h feedHeap) Len() int { return len(h) }

func (h feedHeap) Less(i, j int) bool {
	return cmp.Or(h[i].ahead-h[j].ahead, h[i].lastClaim-h[j].lastClaim) < 0
}

func (h feedHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *feedHeap) Push(added any) {
	f := added.(*feed)
	f.heapIndex, *h = len(*h), append(*h, f)
}

func (h *feedHeap) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	f.heapIndex, *h = -1, slices.Delete(*h, last, last+1)
	return f
}
