package consumer

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/consumer/cursor"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// A large group pauses after each round of messages for pausePerFeed times its feeds, up
// to maxPause, so that the wants of many gather in one. Their prefetch covers that.
const (
	pausePerFeed = 100 * time.Microsecond
	minPause     = 2 * time.Millisecond
	maxPause     = 50 * time.Millisecond
)

// A group carries the messages of one run on this host.
type group struct {
	consumer *Consumer
	// feeds counts those that are open. The consumer's lock guards it. ended is closed behind the last.
	feeds int
	ended chan struct{}

	// mu guards the logic and its cursors.
	mu    sync.Mutex
	logic *cursor.Group
}

func newGroup(c *Consumer, id string, record message.Group) *group {
	return &group{consumer: c, ended: make(chan struct{}), logic: cursor.NewGroup(id, record, rand.New(rand.NewPCG(rand.Uint64(), 0)))}
}

func (g *group) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

// run keeps the group in etcd, offers its job, and exchanges its messages until its last feed has closed.
func (g *group) run(encodedJob []byte) {
	c, id, due := g.consumer, g.logic.ID, wake.New()
	connRef := c.acquireConn(wantsConn)
	defer connRef.Release()
	conn, err := connRef.Get(c.life)
	if err != nil {
		return // The consumer is closing. An outage is no error, since a connection starts out reconnecting.
	}
	g.locked(func() { g.logic.OnDue = due.Notify })
	defer c.opts.Bus.ServeJob(g.logic.Record, encodedJob)()
	defer c.opts.Bus.Statuses(id).Listen(func(s message.Status) { g.locked(func() { g.logic.TakeStatus(time.Now(), s) }) })()
	defer c.opts.Bus.Hellos(conn, id).Listen(g.takeHello)()
	c.registry.PutGroup(id, g.logic.Record)
	defer c.registry.DeleteGroup(id)

	var tick <-chan time.Time // It is nil while the group is idle.
	for {
		feeds := g.send(conn, tick == nil, func() { tick = time.After(transport.TickInterval) })
		if pause := min(time.Duration(feeds)*pausePerFeed, maxPause); pause >= minPause {
			time.Sleep(pause)
		}
		select {
		case <-g.ended:
			g.send(conn, false, nil)
			return
		case <-due:
		case <-tick:
			tick = nil
			g.tick()
		}
	}
}

// send publishes all that is due, and returns the number of feeds. If no timer runs and the group needs a tick, it calls startTimer.
func (g *group) send(conn *nats.Conn, lacksTimer bool, startTimer func()) (feeds int) {
	bus := g.consumer.opts.Bus
	for hasWants := true; hasWants; {
		var wants []byte
		g.mu.Lock()
		report, hasReport := g.logic.NextReport(time.Now())
		wants, hasWants = g.logic.NextWants()
		feeds = len(g.logic.Cursors())
		if !hasWants && lacksTimer && !g.logic.IsIdle() {
			startTimer()
		}
		g.mu.Unlock()
		if hasReport {
			bus.Reports().Send(report)
		}
		if hasWants {
			_ = conn.Publish(transport.WantSubject(bus.Name(g.logic.ID)), wants) // A lost want is repeated.
		}
	}
	return feeds
}

func (g *group) takeHello(h message.Hello) {
	var displaced []string
	g.locked(func() { displaced = g.logic.Displaced(h) })
	for _, worker := range displaced {
		g.checkLife(worker)
	}
	g.locked(func() { g.logic.TakeHello(h) })
}

func (g *group) tick() {
	var suspects []string
	g.locked(func() { suspects = g.logic.Tick() })
	for _, worker := range suspects {
		go g.checkLife(worker)
	}
}

func (g *group) checkLife(worker string) {
	if g.consumer.opts.Bus.HasDied(worker) {
		g.locked(func() { g.logic.TakeDeath(worker) })
	}
}
