package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// A link is what a group needs of the world. The worker's lock guards it, and it never changes once the group has its job.
type link struct {
	// conn reaches the server that carries the group's wants and batches.
	conn *sharedConn
	// There is either a maker or an err.
	maker *maker.Maker
	err   error
}

// A sharedConn carries the batches of all groups that use one server.
type sharedConn struct {
	*nats.Conn
	// turn is held for one chunk and the notices before it. If each notice cost a turn on a
	// full link, a group whose trainers wait would get no chunk through, and so wait for ever.
	turn sync.Mutex
}

// startLink serves a new group until it ends. The caller holds the lock.
func (w *worker) startLink(g *queue.Group) {
	l, due := &link{}, wake.New()
	w.links[g], g.OnDue = l, due.Notify
	w.tasks.Go(func() {
		defer w.update(func() { delete(w.links, g) })
		connRef := w.conns.Acquire(g.Record.Broker, func(context.Context) (*sharedConn, error) {
			conn, err := w.dial(g.Record.Broker)
			return &sharedConn{Conn: conn}, err
		})
		defer connRef.Release()
		makerRef := w.makers.Acquire(g.Record.Job, func(ctx context.Context) (*maker.Maker, error) { return w.newMaker(ctx, g.Record) })
		defer makerRef.Release()
		conn, err := connRef.Get(g.Context)
		if err != nil {
			if g.Context.Err() == nil {
				w.Log.Warn("cannot connect to a consumer's NATS server", "url", g.Record.Broker.URL, "error", err)
			}
			return
		}
		// Wants are answered before the job is here, so that the consumer can say what it waits for.
		w.tasks.Go(func() {
			jobMaker, err := makerRef.Get(g.Context)
			w.update(func() {
				l.conn, l.maker, l.err = conn, jobMaker, err
				g.SetHasJob()
			})
		})
		w.exchange(g, conn, due)
	})
}

func (w *worker) newMaker(ctx context.Context, g message.Group) (*maker.Maker, error) {
	j, err := w.Bus.FetchJob(ctx, g)
	if err != nil {
		return nil, err
	}
	// If word of a change is lost, the next run that meets the file tells again.
	return maker.New(j, maker.Options{Store: w.Store, CPUs: w.CPUs, Python: w.Python, Started: w.started, OnChange: w.Bus.Changes().Send}), nil
}

// exchange brings a group its wants, and sends what it has, until it ends. It publishes
// outside the lock, so that a slow connection holds up nobody else.
func (w *worker) exchange(g *queue.Group, conn *sharedConn, due wake.Signal) {
	obstacle := func() string { return w.Store.Activity().SlowRead() }
	defer control.Subscribe(conn.Conn, transport.WantSubject(w.Bus.Name(g.ID)), func(msg *nats.Msg) {
		w.update(func() { g.TakeWants(time.Now(), msg.Data, obstacle) })
	})()
	reconnected := conn.StatusChanged(nats.CONNECTED)
	defer conn.RemoveStatusListener(reconnected)
	for {
		conn.turn.Lock()
		w.mu.Lock()
		hello, greets := g.NextHello(time.Now())
		query, asks := g.NextQuery()
		messages := g.NextMessages()
		w.mu.Unlock()
		if greets {
			w.Bus.Hellos(conn.Conn, g.ID).Send(hello)
		}
		if asks {
			w.tasks.Go(func() { w.fetchOrders(g, query) })
		}
		for _, m := range messages {
			_ = conn.Publish(m.Subject, m.Data) // The consumer asks again for what is lost.
			recycle.Put(m.Data)
		}
		conn.turn.Unlock()
		if len(messages) > 0 {
			w.mayHaveWork.Notify() // It may have made room.
			continue
		}
		select {
		case <-g.Context.Done():
			return
		case <-due:
		case <-reconnected:
			w.update(g.Greet)
		}
	}
}

func (w *worker) fetchOrders(g *queue.Group, query message.OrderQuery) {
	orders, size, err := w.Bus.FetchOrders(g.Context, g.Record.OrderKey, query)
	if errors.Is(err, control.ErrNoAnswer) {
		err = nil
	}
	w.update(func() { g.TakeOrders(time.Now(), query, orders, size, err) })
}

// dial connects to the server of a group's batches. If that is a consumer's own, it warns once for each outage.
func (w *worker) dial(broker message.Broker) (*nats.Conn, error) {
	if broker.URL == "" {
		return w.Bus.Dial(w.Bus.Dialer)
	}
	var warned atomic.Bool
	warn := func(_ *nats.Conn, err error) {
		if !warned.Swap(true) {
			w.Log.Warn("cannot reach a consumer's NATS server; trying again", "url", broker.URL, "error", err)
		}
	}
	reached := func(*nats.Conn) { warned.Store(false) }
	return w.Bus.Dial(control.BrokerDialer(broker), nats.ReconnectErrHandler(warn), nats.ConnectHandler(reached), nats.ReconnectHandler(reached))
}
