// Package simulation drives the real logic of the leader, the workers and the consumers in simulated time.
// Only etcd, NATS, the data and the CPUs are modelled. One seed replays every fault.
package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/speechfeed/speechfeed/internal/worker/queue"
)

// latency is that of a message on a sound network.
const latency = 300 * time.Microsecond

type event struct {
	at     time.Duration
	serial int
	do     func()
}

type agenda []event

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// A world is the time, the network and all that is in a pool.
type world struct {
	now    time.Duration
	agenda agenda
	serial int
	random *rand.Rand
	// unreliability is the chance that a message is lost, and again that it is repeated, delayed or damaged.
	unreliability float64
	chunkSize     int

	etcd    etcd
	leader  *leader
	workers []*worker
	hosts   []*host
	byGroup map[string]*host
	runs    map[string]*run
	// made counts the batches that workers have begun, taken those that trainers got, and moves the leader's.
	made, taken, moves, madeAlone int
	// movedAsStuck means that a worker has lost lanes because a step made no progress there.
	movedAsStuck bool
	// hangsAlone makes the next step that is made alone wait for a read that never returns. hung is that step.
	hangsAlone bool
	hung       *queue.Task
	// err is the first broken promise.
	err error
}

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), chunkSize: 64, byGroup: map[string]*host{}, runs: map[string]*run{}}
	w.etcd = newEtcd(w)
	w.elect()
	return w
}

func (w *world) time() time.Time { return time.Unix(1e9, 0).Add(w.now) }

func (w *world) newRandom() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.agenda, event{w.now + d, w.serial, do})
}

func (w *world) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

// runUntil goes on until isDone, for at most limit, and returns how long that took.
func (w *world) runUntil(limit time.Duration, isDone func() bool) time.Duration {
	start := w.now
	for w.err == nil && !isDone() {
		if len(w.agenda) == 0 || w.agenda[0].at > start+limit {
			w.now = start + limit
			break
		}
		next := heap.Pop(&w.agenda).(event)
		w.now = next.at
		next.do()
	}
	return w.now - start
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// A process handles one thing after another, and each takes CPU time.
type process struct {
	*world
	// freeAt is when it will have done all that it has been given.
	freeAt time.Duration
	isDead bool
}

func (p *process) handle(cost time.Duration, do func()) {
	p.freeAt = max(p.freeAt, p.now) + cost
	p.after(p.freeAt-p.now, func() {
		if !p.isDead {
			do()
		}
	})
}

// pause keeps the process from its CPU.
func (p *process) pause(d time.Duration) { p.freeAt = max(p.freeAt, p.now) + d }

// later is a timer of the process.
func (p *process) later(d, cost time.Duration, do func()) { p.after(d, func() { p.handle(cost, do) }) }

// send carries a message over NATS. Handling it costs the receiver so much CPU time.
func (w *world) send(to *process, cost time.Duration, handle func()) {
	for range 1 + w.count(w.unreliability) - w.count(w.unreliability) {
		to.later(latency+time.Duration(w.count(w.unreliability))*w.upTo(time.Second), cost, handle)
	}
}

// count returns 1 with the given chance, and else 0.
func (w *world) count(chance float64) int {
	if chance > 0 && w.random.Float64() < chance {
		return 1
	}
	return 0
}
