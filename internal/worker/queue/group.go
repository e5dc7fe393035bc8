package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// forgetAfter is how long a feed may be silent. One that lacks anything repeats its want every few seconds.
	forgetAfter = 30 * time.Second
	// maxPlaces bounds a query for orders.
	maxPlaces = 256
)

var retries = backoff.Policy{First: 200 * time.Millisecond, Most: 2 * time.Second}

// A Group is what a worker knows of one host's part in a run.
type Group struct {
	ID     string
	Record message.Group
	// Context ends when the queue has done with the group.
	Context context.Context
	// OnDue is called when NextHello, NextMessages or NextQuery has something. The owner sets it.
	OnDue func()

	name  string
	queue *Queue
	run   *run
	end   context.CancelFunc
	share message.Share
	// hasJob means that steps may be claimed.
	hasJob bool
	// feeds are those whose wants it has heard, by rising number.
	feeds []*feed

	// greetings counts the hellos since the share changed, or is -1 once a want has come. The next is due at greetAt.
	greetings int
	greetAt   time.Time
	// notices wait to be sent, and sending has the feeds with a chunk that may leave.
	notices []Message
	sending []*feed
	// lacking has the feeds that need orders soon, and fetching those of the open query.
	lacking, fetching []*feed
}

type groupKey struct{}

// GroupOf returns the group of a context that the queue has given out, such as a [Task]'s or an [Upcoming]'s, or of one that derives from it.
func GroupOf(ctx context.Context) *Group { return ctx.Value(groupKey{}).(*Group) }

// A Message is for a feed's subject.
type Message struct {
	Subject string
	Data    []byte
}

// Share returns the steps that are this worker's.
func (g *Group) Share() message.Share { return g.share }

func (g *Group) setShare(share message.Share) {
	if share == g.share {
		return
	}
	g.share = share
	for _, f := range g.feeds {
		f.outbox.Update(f.outbox.Want(), f.isMine)
		f.update()
	}
	g.Greet()
}

// Greet has the group asked for its wants, as after a broken connection.
func (g *Group) Greet() {
	g.greetings, g.greetAt = 0, time.Time{}
	g.OnDue()
}

// SetHasJob says that the job has come, or has failed to.
func (g *Group) SetHasJob() {
	g.hasJob = true
	for _, f := range g.feeds {
		f.update()
	}
}

// TakeWants takes in a message from the group's host. obstacle names what delays all batches, if anything does.
func (g *Group) TakeWants(now time.Time, wants []byte, obstacle func() string) {
	g.greetings = -1
	for want := range transport.Wants(wants) {
		i, known := slices.BinarySearchFunc(g.feeds, want.Feed, func(f *feed, number int) int { return f.number - number })
		if g.Context.Err() != nil || !known && want.IsLast() {
			continue
		}
		if !known {
			g.feeds = slices.Insert(g.feeds, i, newFeed(g, want))
		}
		f := g.feeds[i]
		f.heardAt = now
		isOverdue := f.outbox.Update(want, f.isMine)
		f.update()
		if isOverdue {
			n := f.explain(now, want.First(), obstacle)
			g.post(f, n)
			if n.IsOnItsWay() {
				g.queue.meter.congestedAt = now
			}
		}
		if want.IsLast() {
			f.close()
			g.feeds = slices.Delete(g.feeds, i, i+1)
		}
	}
}

func (g *Group) post(f *feed, n transport.Notice) {
	// While the connection is blocked, the older ones are of no use.
	g.notices = append(g.notices[max(0, len(g.notices)-4*len(g.feeds)):], Message{f.subject, n.Encode()})
	g.OnDue()
}

func (g *Group) tick(now time.Time) {
	g.feeds = slices.DeleteFunc(g.feeds, func(f *feed) bool {
		if now.Sub(f.heardAt) > forgetAfter {
			f.close()
			return true
		}
		if !f.retryAt.IsZero() && !now.Before(f.retryAt) {
			f.retryAt = time.Time{}
			f.update()
		}
		return false
	})
	if g.greetings >= 0 && g.share.Lanes != 0 {
		g.OnDue()
	}
}

func (g *Group) isFinished() bool {
	return g.share.Lanes == 0 && !slices.ContainsFunc(g.feeds, func(f *feed) bool { return !f.outbox.IsEmpty() })
}

func (g *Group) close() {
	for _, f := range g.feeds {
		f.close()
	}
	g.feeds = nil
	g.end()
}

// NextHello reports false unless a hello is due.
func (g *Group) NextHello(now time.Time) (message.Hello, bool) {
	if g.greetings < 0 || g.share.Lanes == 0 || now.Before(g.greetAt) {
		return message.Hello{}, false
	}
	g.greetings, g.greetAt = g.greetings+1, now.Add(retries.Pause(g.greetings, g.queue.random.Float64()))
	return message.Hello{Worker: g.queue.name, Share: g.share}, true
}

// NextMessages returns all notices and one chunk, whose memory the caller may recycle. The feeds take turns.
func (g *Group) NextMessages() (messages []Message) {
	messages, g.notices = g.notices, nil
	for len(g.sending) > 0 {
		f := g.sending[0]
		chunk := f.outbox.NextChunk(g.queue.held < g.queue.memory)
		g.sending, f.isSending = g.sending[1:], false
		f.update()
		if chunk != nil {
			return append(messages, Message{f.subject, chunk})
		}
	}
	return messages
}

// NextQuery reports false unless orders are needed and no query is open. TakeOrders must follow.
func (g *Group) NextQuery() (q message.OrderQuery, ok bool) {
	if g.fetching != nil {
		return q, false
	}
	type urgentPlace struct {
		message.Place
		turn int
	}
	var places []urgentPlace
	for len(g.lacking) > 0 && len(places) < maxPlaces {
		f, turn := g.lacking[0], 0
		for pos := range f.unordered(f.lookahead()) {
			places, turn = append(places, urgentPlace{message.Place{Feed: f.number, Epoch: pos.Epoch, Step: pos.Step}, turn}), turn+1
		}
		g.lacking, f.isLacking = g.lacking[1:], turn > 0
		if turn > 0 {
			g.fetching = append(g.fetching, f)
		}
	}
	// The answer may stop short, so each feed's first step comes before any one's second.
	slices.SortStableFunc(places, func(a, b urgentPlace) int { return cmp.Compare(a.turn, b.turn) })
	q = message.OrderQuery{Group: g.ID, Places: make([]message.Place, len(places))}
	for i, p := range places {
		q.Places[i] = p.Place
	}
	return q, len(places) > 0
}

// TakeOrders ends a query. It has an order or nil for each place, or none at all, and they took so many
// bytes together. An error is one that asking again would not mend, and fails the places on this worker.
func (g *Group) TakeOrders(now time.Time, q message.OrderQuery, orders []*order.Order, size int, err error) {
	fetching, answered := map[int]*feed{}, 0
	for _, f := range g.fetching {
		fetching[f.number] = f
	}
	for i, place := range q.Places {
		held := heldOrder{pos: transport.Position{Epoch: place.Epoch, Step: place.Step}, err: err}
		if err == nil && i < len(orders) {
			held.order = orders[i]
		}
		if held.order != nil || err != nil {
			fetching[place.Feed].addOrder(held)
			answered++
		}
	}
	// A feed that got nothing while others did goes first in the next query, since the answer may only have been full.
	slices.SortStableFunc(g.fetching, func(a, b *feed) int { return cmp.Compare(len(a.orders), len(b.orders)) })
	for _, f := range g.fetching {
		if answered == 0 {
			f.failedQueries, f.retryAt = f.failedQueries+1, now.Add(retries.Pause(f.failedQueries, g.queue.random.Float64()))
		} else {
			f.failedQueries, f.orderSize = 0, size/answered
		}
		f.isLacking = false
		f.update()
	}
	g.fetching = nil
	g.OnDue()
}

// Unconfirmed goes through the feeds' numbers, each with the bytes that are made but have not arrived.
func (g *Group) Unconfirmed(yield func(feed, bytes int) bool) {
	for _, f := range g.feeds {
		if !yield(f.number, f.held) {
			return
		}
	}
}
