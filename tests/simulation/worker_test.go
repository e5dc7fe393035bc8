package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/control/lease"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const workerCores = 2

// A worker's messages take their time from its batches, so a worker that is flooded makes fewer.
type worker struct {
	process
	id      string
	version string
	queue   *queue.Queue
	// batchTime is what one core needs for a batch, and debt the time of the messages since the last was begun.
	batchTime, debt time.Duration
	// cannotRead makes every step fail here.
	cannotRead bool
	// getsNoJob and getsNoOrders lose the answers to its questions.
	getsNoJob, getsNoOrders bool
	isSending               map[*queue.Group]bool
}

func (w *world) workerNamed(id string) *worker {
	i, _ := strconv.Atoi(strings.TrimPrefix(id, "w"))
	return w.workers[i]
}

func (w *world) hire(batchTime time.Duration) { w.hireOf(version, batchTime) }

func (w *world) hireOf(version string, batchTime time.Duration) {
	k := &worker{process: process{world: w}, id: fmt.Sprint("w", len(w.workers)), version: version, batchTime: batchTime, isSending: map[*queue.Group]bool{}}
	k.queue = queue.New(k.id, 1<<30, w.chunkSize, w.newRandom())
	w.workers = append(w.workers, k)
	k.register()
	k.later(w.upTo(message.HeartbeatInterval), 0, k.tick)
}

func (w *worker) register() {
	w.etcd.sessions++
	record := &message.Worker{Cores: workerCores, Abilities: message.Abilities{message.OutputVersion: w.version}, Session: w.etcd.sessions}
	w.etcd.commit(message.Records{Workers: map[string]*message.Worker{w.id: record}})
}

func (w *worker) kill() {
	if !w.isDead {
		w.isDead = true
		w.after(lease.DefaultTTL, func() { w.etcd.expire(w.id) })
	}
}

// freeze stops the worker for a while. If its session expires meanwhile, it takes a new one.
func (w *worker) freeze(d time.Duration) {
	w.pause(d)
	if d > lease.DefaultTTL {
		w.after(lease.DefaultTTL, func() { w.etcd.expire(w.id) })
		w.later(d, 0, w.register)
	}
}

func (w *worker) tick() {
	beat, l := w.queue.Tick(w.time()), w.leader
	w.send(&l.process, 5*time.Microsecond, func() { l.step(beat) })
	w.later(message.HeartbeatInterval, 0, w.tick)
}

func (w *worker) setLease(group string, held *message.Lease) {
	g := w.queue.SetLease(group, group, held)
	if g != nil {
		g.OnDue = func() {
			if !w.isSending[g] {
				w.isSending[g] = true
				w.handle(0, func() { w.exchange(g) })
			}
		}
		g.OnDue()
		h := w.byGroup[group]
		h.listeners = append(h.listeners, listener{w, g})
		w.later(5*time.Millisecond, 0, func() {
			if !w.getsNoJob {
				g.SetHasJob()
			}
			w.produce()
		})
	}
	w.produce()
}

func (w *worker) takeWants(g *queue.Group, wants []byte) {
	w.debt += 20*time.Microsecond + time.Duration(len(wants))*20*time.Nanosecond
	g.TakeWants(w.time(), wants, func() string { return "" })
	w.produce()
}

func (w *worker) exchange(g *queue.Group) {
	defer delete(w.isSending, g)
	h := w.byGroup[g.ID]
	if hello, ok := g.NextHello(w.time()); ok {
		w.send(&h.process, 20*time.Microsecond, func() {
			h.checkLives(h.group.Displaced(hello))
			h.group.TakeHello(hello)
		})
	}
	for messages := g.NextMessages(); len(messages) > 0; messages = g.NextMessages() {
		for _, m := range messages {
			w.publish(h, m.Subject, slices.Clone(m.Data))
			recycle.Put(m.Data)
		}
	}
	if query, ok := g.NextQuery(); ok {
		w.fetchOrders(g, query)
	}
}

func (w *worker) publish(h *host, subject string, data []byte) {
	w.debt += 20 * time.Microsecond
	if isChunk := len(data) > w.chunkSize; isChunk && w.count(w.unreliability) == 1 {
		data[len(data)-1]++
	}
	w.send(&h.process, 30*time.Microsecond, func() { h.receive(subject, data) })
}

// fetchOrders repeats a query until any copy is answered.
func (w *worker) fetchOrders(g *queue.Group, query message.OrderQuery) {
	isOpen := true
	answer := func(orders []*order.Order) {
		if isOpen {
			isOpen = false
			g.TakeOrders(w.time(), query, orders, 200*len(orders), nil)
			w.produce()
		}
	}
	var ask func(pause time.Duration)
	ask = func(pause time.Duration) {
		switch l := w.leader; {
		case !isOpen, w.getsNoOrders:
		case l.isDead: // NATS says at once that nobody listens.
			w.later(2*latency, 0, func() { answer(nil) })
		default:
			// Orders are cut on the coordinator's other cores, so only finding their plans is the leader's time.
			w.send(&l.process, 5*time.Microsecond+time.Duration(len(query.Places))*100*time.Nanosecond, func() {
				orders := l.orders(query)
				w.send(&w.process, time.Duration(len(orders))*5*time.Microsecond, func() { answer(orders) })
			})
			w.later(pause, 0, func() { ask(min(2*pause, 4*time.Second)) })
		}
	}
	ask(time.Second)
}

func (w *worker) produce() {
	for w.queue.Making() < workerCores {
		t := w.queue.Claim(w.time())
		if t == nil {
			return
		}
		w.made++
		h := w.byGroup[t.Group.ID]
		if t.Alone {
			w.madeAlone++
			w.publish(h, t.Subject, t.Announce(transport.Isolated, ""))
		}
		if t.Alone && w.hangsAlone {
			w.hangsAlone, w.hung = false, t
			w.publish(h, t.Subject, t.Announce(transport.Begun, ""))
			w.awaitRead(t, 0)
			continue
		}
		if w.version != version {
			w.failf("%s is of another version, and makes %v", w.id, t.Position)
		}
		r := h.bySubject[t.Subject]
		took := time.Duration(float64(w.batchTime)*r.run.cost*(0.8+0.4*w.random.Float64())) + w.debt
		w.debt = 0
		w.later(took, 0, func() { w.finish(t, r) })
	}
}

// awaitRead keeps a task in a read that ends only with the task's context.
func (w *worker) awaitRead(t *queue.Task, age time.Duration) {
	w.later(moment, 0, func() {
		if t.Context.Err() == nil {
			t.NoteRead(age)
			w.awaitRead(t, age+moment)
		} else {
			t.Finish(w.time(), 0, true)
			t.Abandon()
		}
		w.produce()
	})
}

func (w *worker) finish(t *queue.Task, r *rank) {
	if r.isDeadly(t.Position) {
		w.kill()
		w.after(time.Second, func() { w.hire(w.batchTime) })
		return
	}
	payload := r.payload(t.Position)
	t.Finish(w.time(), len(payload), false)
	if w.cannotRead {
		t.Fail(transport.FailedHere, "no such file")
	} else {
		t.Deliver(payload, transport.Checksum(payload))
	}
	w.produce()
}
