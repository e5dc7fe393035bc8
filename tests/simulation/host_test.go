package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer/cursor"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// A run is one training. Its ranks do not wait for each other.
type run struct {
	hosts, ranksPerHost int
	// It lasts so many epochs, or for ever if that is 0, of so many steps.
	epochs, steps int
	streams       int
	// stepTime is what a trainer spends on a batch, and cost what a worker does, in units of its batchTime.
	stepTime time.Duration
	cost     float64
	// Payloads have up to maxBytes beyond their header.
	maxBytes int
	limits   transport.Limits
	// deadly is nil, or the step of rank 0 that kills whoever makes it.
	deadly *transport.Position

	number int
	ranks  []*rank
}

// A host is a consumer with one group.
type host struct {
	process
	group     *cursor.Group
	bySubject map[string]*rank
	listeners []listener
	// isSending and isTicking mean that an event for that is on the agenda.
	isSending, isTicking bool
}

type listener struct {
	worker *worker
	group  *queue.Group
}

// A rank is a trainer with its feed.
type rank struct {
	*host
	run    *run
	number int
	cursor *cursor.Cursor
	// taken counts its batches. While it waits for one, askedAt is since when, and else -1.
	taken                int
	askedAt, longestWait time.Duration
	isLooking            bool
	// ended is io.EOF, or why its feed has failed.
	ended error
}

// plainMemory spares the tiny payloads the 4 KiB of a recycled buffer.
type plainMemory struct{}

func (plainMemory) Get(n int) []byte { return make([]byte, 0, n) }
func (plainMemory) Put([]byte)       {}

// train starts a run. Its ranks open their feeds within a second, as those of one launch do.
func (w *world) train(r *run) *run {
	r.number = len(w.runs)
	if r.cost == 0 {
		r.cost = 1
	}
	if r.limits == (transport.Limits{}) {
		r.limits = transport.Limits{Credit: 1 << 20, Slots: 26, InFlight: 1 << 20, ChunkSize: w.chunkSize}
	}
	name := fmt.Sprint("run", r.number)
	w.runs[name] = r
	for range r.hosts {
		id := fmt.Sprint("host", len(w.hosts))
		record := message.Group{Host: id, Job: "job", Run: name, OutputVersion: version, Layout: plan.Layout{WorldSize: r.hosts * r.ranksPerHost, Accumulate: 1}}
		h := &host{process: process{world: w}, group: cursor.NewGroup(id, record, w.newRandom()), bySubject: map[string]*rank{}}
		h.group.OnDue = h.sendSoon
		w.hosts, w.byGroup[id] = append(w.hosts, h), h
		w.etcd.commit(message.Records{Groups: map[string]*message.Group{id: &record}})
		for range r.ranksPerHost {
			k := &rank{host: h, run: r, number: len(r.ranks), askedAt: w.now}
			r.ranks = append(r.ranks, k)
			h.later(w.upTo(time.Second), 0, k.open)
		}
	}
	return r
}

// end closes a run's feeds, and removes its groups.
func (w *world) end(r *run) {
	for _, k := range r.ranks {
		k.cursor.Close(io.EOF)
		if len(k.group.Cursors()) == 0 {
			w.etcd.commit(message.Records{Groups: map[string]*message.Group{k.group.ID: nil}})
		}
	}
}

func (r *run) hasEnded() bool {
	return !slices.ContainsFunc(r.ranks, func(k *rank) bool { return k.ended == nil })
}

func (r *run) taken() (sum int) {
	for _, k := range r.ranks {
		sum += k.taken
	}
	return sum
}

// longestWait returns that of any rank since the last call.
func (r *run) longestWait() (longest time.Duration) {
	for _, k := range r.ranks {
		longest, k.longestWait = max(longest, k.longestWait), 0
		if k.askedAt >= 0 && k.ended == nil {
			longest = max(longest, k.now-k.askedAt)
		}
	}
	return longest
}

func (h *host) sendSoon() {
	if !h.isSending {
		h.isSending = true
		h.handle(20*time.Microsecond, h.sendAll)
	}
}

func (h *host) sendAll() {
	h.isSending = false
	if report, ok := h.group.NextReport(h.time()); ok {
		l := h.leader
		h.send(&l.process, time.Duration(20+8*len(report.Feeds)+2*len(report.Waits))*time.Microsecond, func() { l.step(report) })
	}
	h.listeners = slices.DeleteFunc(h.listeners, func(l listener) bool { return l.worker.isDead || l.group.Context.Err() != nil })
	for wants, ok := h.group.NextWants(); ok; wants, ok = h.group.NextWants() {
		for _, l := range h.listeners {
			h.send(&l.worker.process, 0, func() { l.worker.takeWants(l.group, wants) })
		}
	}
	if !h.isTicking && !h.group.IsIdle() {
		h.isTicking = true
		h.later(transport.TickInterval, 0, h.tick)
	}
}

func (h *host) tick() {
	h.isTicking = false
	h.checkLives(h.group.Tick())
	h.sendAll()
}

func (h *host) checkLives(workers []string) {
	for _, id := range workers {
		if h.workerNamed(id).isDead {
			h.group.TakeDeath(id)
		}
	}
}

func (h *host) receive(subject string, data []byte) {
	h.bySubject[subject].cursor.Alter(func(w *transport.Window) { w.Handle(data) })
}

func (r *rank) open() {
	r.cursor = r.group.Add(cursor.Start{Feed: message.Feed{Rank: r.number, Owner: "trainer"}, Epochs: r.run.epochs}, r.run.limits, plainMemory{})
	r.bySubject[transport.BatchSubject(r.group.ID, r.cursor.Number(), r.number)] = r
	r.cursor.OnChange = func() {
		if r.askedAt >= 0 && !r.isLooking {
			r.isLooking = true
			r.handle(0, r.look)
		}
	}
}

func (r *rank) isDeadly(pos transport.Position) bool {
	return r.number == 0 && r.run.deadly != nil && *r.run.deadly == pos
}

// payload is the batch of a step, which no other has.
func (r *rank) payload(pos transport.Position) (b []byte) {
	for _, n := range []int{r.run.number, r.number, pos.Epoch, pos.Step} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return append(b, bytes.Repeat([]byte{byte(pos.Step)}, (pos.Step*7919+r.number*31)%(r.run.maxBytes+1))...)
}

// look takes the batch that the trainer waits for, if it is here, and demands that it is the next.
func (r *rank) look() {
	r.isLooking = false
	if r.askedAt < 0 || r.ended != nil {
		return
	}
	var payload []byte
	_, ok, err := r.cursor.Epoch()
	if ok {
		payload, ok, err = r.cursor.Pop()
	}
	r.ended = err
	if errors.Is(err, io.EOF) && r.run.epochs > 0 && r.taken != r.run.epochs*r.run.steps {
		r.failf("rank %d has ended after %d steps", r.number, r.taken)
	}
	if !ok || err != nil {
		return
	}
	pos := transport.Position{Epoch: r.taken / r.run.steps, Step: r.taken % r.run.steps}
	_, ok, _ = r.cursor.Take()
	if !ok || !bytes.Equal(payload, r.payload(pos)) {
		r.failf("rank %d got %v in place of %v", r.number, payload, pos)
	}
	r.taken, r.world.taken, r.longestWait, r.askedAt = r.taken+1, r.world.taken+1, max(r.longestWait, r.now-r.askedAt), -1
	r.later(r.run.stepTime, 30*time.Microsecond, func() {
		r.askedAt = r.now
		r.look()
	})
}
