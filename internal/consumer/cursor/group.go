// Package cursor is a consumer's logic: where each rank stands in its run, what it wants of the
// workers, and what the leader must hear.
//
// It owns no clock, lock, goroutine or socket, so a simulation drives the real one. The owner of a [Group] adds
// a [Cursor] for each feed, and brings both their messages. Whenever OnDue has been called it sends what NextWants
// and NextReport return, and it calls Tick every [transport.TickInterval] unless the group is idle.
package cursor

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// maxMessage is the size at which a want or a report takes no further feed.
const maxMessage = 128 << 10

// describeAgainAfter is the wait after which a feed no longer trusts that the leader knows it: a deposed one may have answered.
const describeAgainAfter = 25 * transport.TickInterval

// reportPauses lie between the reports of a group that needs something. They grow while the leader does not answer.
var reportPauses = backoff.Policy{First: 500 * time.Millisecond, Most: 2 * time.Second}

// A Group is the feeds of one run on one host. It is not safe for concurrent use, and neither are its cursors.
type Group struct {
	ID     string
	Record message.Group
	// OnDue is called when the group may have something to send. The owner sets it.
	OnDue func()

	random *rand.Rand
	// cursors are those that are open, by rising number, and opened counts all that ever were.
	cursors []*Cursor
	opened  int
	// changed has the cursors whose wants the workers lack, and greeted means that a worker awaits a message in any case.
	changed []*Cursor
	greeted bool
	// holders has the worker of each lane, as far as their hellos tell.
	holders [message.LaneCount]string

	// serial is that of the latest report, and answered that of the latest which the leader has answered.
	serial, answered int
	// hasNews means that the leader lacks a change, which was or will be in the report with the serial newsIn.
	hasNews bool
	newsIn  int
	// unanswered counts the reports since the latest status, of which the first was at unansweredSince. The next may go at reportAt.
	unanswered                int
	unansweredSince, reportAt time.Time
	// waits are those since the latest report, by lane.
	waits [message.LaneCount]message.Wait
	// summary is the leader's latest status on the group as a whole.
	summary message.Status
	// dead has the latest of its workers whose processes have ended.
	dead []string
}

// NewGroup returns a group without cursors.
func NewGroup(id string, record message.Group, random *rand.Rand) *Group {
	return &Group{ID: id, Record: record, OnDue: func() {}, random: random}
}

// Cursors returns those that are open. The caller must not change the list.
func (g *Group) Cursors() []*Cursor { return g.cursors }

func (g *Group) find(number int) (int, bool) {
	return slices.BinarySearchFunc(g.cursors, number, func(c *Cursor, number int) int { return c.feed.Number - number })
}

func (g *Group) noteNews() {
	g.hasNews, g.newsIn = true, g.serial+1
	g.OnDue()
}

// Displaced returns the workers whose lanes a hello takes over. Before TakeHello, the owner is to tell TakeDeath any that has died.
func (g *Group) Displaced(h message.Hello) (workers []string) {
	for lane := range h.Lanes.Each {
		if w := g.holders[lane]; w != "" && w != h.Worker && !slices.Contains(workers, w) {
			workers = append(workers, w)
		}
	}
	return workers
}

// TakeHello notes which lanes a worker has, and has all wants sent again.
func (g *Group) TakeHello(h message.Hello) {
	// A worker that has only been away from NATS may have seemed dead.
	g.dead = slices.DeleteFunc(g.dead, func(worker string) bool { return worker == h.Worker })
	orphaned := message.Share{Stride: h.Stride}
	for lane := range h.Lanes.Each {
		if g.holders[lane] != h.Worker && slices.Contains(g.dead, g.holders[lane]) {
			orphaned.Lanes |= 1 << lane
		}
		g.holders[lane] = h.Worker
	}
	for _, c := range g.cursors {
		c.window.CountLoss(func(pos transport.Position) bool { return orphaned.Has(c.feed.Rank, pos.Step) })
		if c.fetching {
			c.queueWant()
		}
	}
	g.greeted = true
	g.OnDue()
}

// NextWants returns a message for the group's workers, or false if none is due.
func (g *Group) NextWants() (wants []byte, ok bool) {
	for len(g.changed) > 0 && len(wants) < maxMessage {
		c := g.changed[0]
		wants = c.window.NextWant(c.feed.Number, c.feed.Rank).AppendTo(wants)
		g.changed, c.isQueued = g.changed[1:], false
	}
	ok, g.greeted = len(wants) > 0 || g.greeted, false
	return wants, ok
}

// TakeStatus takes in what the leader says.
func (g *Group) TakeStatus(now time.Time, s message.Status) {
	g.unanswered, g.unansweredSince = 0, time.Time{}
	switch {
	case s.Ask:
		g.answered = g.serial // A new leader will not answer what the last one was sent.
		g.noteNews()
		for _, c := range g.cursors {
			if len(s.Feeds) == 0 {
				c.noteNews()
			}
		}
	case len(s.Feeds) == 0 && s.Serial >= g.summary.Serial:
		g.summary, g.answered = s, max(g.answered, s.Serial)
		g.hasNews = g.hasNews && s.Serial < g.newsIn
	}
	for _, number := range s.Feeds {
		if i, isOpen := g.find(number); isOpen {
			g.cursors[i].takeAnswer(now, s.Answer)
		}
	}
	if g.hasNews {
		g.OnDue()
	}
}

// NextReport returns a report for the leader, or false if none is due. News goes at once unless
// an earlier report awaits its answer, so that the news of many feeds gathers in few reports.
func (g *Group) NextReport(now time.Time) (r message.Report, ok bool) {
	isUrgent := g.hasNews && g.answered == g.serial
	if !isUrgent && (now.Before(g.reportAt) || !g.needsLeader()) {
		return r, false
	}
	g.serial++
	r = message.Report{Group: g.ID, Serial: g.serial, Open: make([]int, len(g.cursors))}
	size := 0
	for _, hasNews := range []bool{true, false} {
		for i, c := range g.cursors {
			r.Open[i] = c.feed.Number
			switch {
			case !c.needsAnswer() || hasNews != (c.describedIn == 0):
			case size < maxMessage:
				r.Feeds, size = append(r.Feeds, c.describe(g.serial)), size+c.describedSize()
			case hasNews:
				g.noteNews()
			}
		}
	}
	for lane, wait := range g.waits {
		if wait.Total > 0 {
			wait.Lane = lane
			r.Waits = append(r.Waits, wait)
		}
	}
	clear(g.waits[:])
	if g.unanswered == 0 {
		g.unansweredSince = now
	}
	g.unanswered, g.reportAt = g.unanswered+1, now.Add(reportPauses.Pause(g.unanswered, g.random.Float64()))
	return r, true
}

func (g *Group) needsLeader() bool {
	return g.hasNews || slices.ContainsFunc(g.waits[:], func(w message.Wait) bool { return w.Total > 0 }) ||
		slices.ContainsFunc(g.cursors, (*Cursor).needsAnswer)
}

// IsIdle reports whether the group lacks nothing, and so needs no tick before OnDue is next called.
func (g *Group) IsIdle() bool {
	return !slices.ContainsFunc(g.cursors, func(c *Cursor) bool { return !c.window.IsIdle() }) && !g.needsLeader()
}

// Tick asks again for what is late, and notes for which lanes trainers wait. It returns
// the workers that are computing a step alone, of which the owner is to tell TakeDeath any that has died.
func (g *Group) Tick() (suspects []string) {
	for _, c := range g.cursors {
		c.window.Tick(g.random.Float64())
		for notices := range c.window.Notices() {
			suspects = append(suspects, c.judge(notices)...)
		}
		if stall, ok := c.window.Stall(); ok && c.isWaiting && !c.window.CanPop() {
			wait := &g.waits[message.LaneOf(c.epochs[0].Stride(g.Record.Layout.WorldSize), c.feed.Rank, stall.Step)]
			wait.Total, wait.Stuck = wait.Total+transport.TickInterval, max(wait.Stuck, stall.Stuck)
			c.waited += transport.TickInterval
			if c.waited%describeAgainAfter == 0 {
				c.noteNews()
			}
			if failed := sendersOf(stall.Notices, transport.FailedHere); len(failed) >= len(wait.Failed) {
				wait.Failed = failed
			}
		}
		c.update()
	}
	return suspects
}

// TakeDeath notes that a worker's process has ended.
func (g *Group) TakeDeath(worker string) {
	const maxDead = 64
	if !slices.Contains(g.dead, worker) {
		g.dead = append(g.dead[max(0, len(g.dead)-maxDead):], worker)
	}
}
