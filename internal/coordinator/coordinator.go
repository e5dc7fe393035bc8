// Package coordinator plans epochs and leases their steps to workers.
//
// Call [Run] in each coordinator. Any number may run; one leads and the others
// stand by. A leader keeps nothing that the next cannot rebuild from etcd and the
// hosts' reports, and workers go on with the orders that they have while none leads.
//
// Package sched takes all decisions. This one brings it events from etcd and NATS, and carries its
// actions out. Opening a job's data, planning an epoch and cutting orders run outside its lock (planner.go).
package coordinator

import (
	"context"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/lease"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// keepPlansFor is how long plans outlast a term, since the next term may be this coordinator's again.
const keepPlansFor = time.Minute

// Options configures a coordinator. Those up to Log are required.
type Options struct {
	Etcd *lease.Client
	Bus  *control.Bus
	// Store reads manifests and the headers of audio.
	Store *storage.Store
	Log   hclog.Logger
	// CacheDir holds catalogs. Empty is the user's cache.
	CacheDir string
	// Python calls the jobs' `compute` functions. If it is nil, jobs with any Python function are refused.
	Python *runner.Pool
	// PythonFingerprint is that of Python, which the workers of a job with a Python stage must have too. Empty asks nothing of them.
	PythonFingerprint string
	// PlanMemory bounds the bytes that the plans of all jobs are expected to take. Zero is no bound.
	PlanMemory int64
	// Expose is called once, with the function that returns the coordinator's sample for its metrics.
	Expose func(func() status.Coordinator)
}

type coordinator struct {
	Options
	// sample is replaced after each step, so that its readers need not wait for the lock.
	sample atomic.Pointer[status.Coordinator]

	// mu guards what follows. The leader's state lasts from term to term, and term is nil between two.
	mu      sync.Mutex
	leader  *sched.Leader
	planner *planner
	term    *lease.Term
}

// Run leads whenever it can, until ctx ends.
func Run(ctx context.Context, opts Options) {
	host, _ := os.Hostname() // It only helps a reader to find the machine.
	id := host + "-" + lease.NewID()[:8]
	c := &coordinator{Options: opts, leader: sched.NewLeader(strconv.Itoa(order.OutputVersion))}
	c.planner = newPlanner(opts, c.step)
	c.sample.Store(&status.Coordinator{ID: id})
	if c.Expose != nil {
		c.Expose(func() status.Coordinator { return *c.sample.Load() })
	}
	defer c.Bus.AnswerSurveys(func() []status.Sample {
		return append(status.Troubles("coordinator "+id, c.Etcd.Trouble(), c.Bus.Trouble()), status.Sample{Coordinator: c.sample.Load()})
	})()
	// One that stands by listens too, as it may have a cache of its own.
	defer c.Bus.Changes().Listen(func(change order.Change) { index.RecordChange(change, c.CacheDir, c.Log) })()

	forgetting := time.AfterFunc(keepPlansFor, c.forgetPool)
	mayStand := func(ctx context.Context) bool {
		c.Log.Info("standing by")
		return awaitNATS(ctx, c.Bus.Conn)
	}
	c.Etcd.Lead(ctx, host, mayStand, func(ctx context.Context, term *lease.Term) {
		c.lead(ctx, term)
		forgetting.Reset(keepPlansFor)
	})
	forgetting.Stop()
	c.forgetPool()
	c.planner.wait()
}

// lead runs one term.
func (c *coordinator) lead(ctx context.Context, term *lease.Term) {
	c.Log.Info("leading")
	c.setTerm(term)
	defer c.setTerm(nil)
	connected, end := untilNATSIsLost(ctx, c.Bus.Conn)
	defer end(nil)
	defer c.Bus.Reports().Listen(func(r message.Report) { c.step(r) })()
	defer c.Bus.Heartbeats().Listen(func(h message.Heartbeat) { c.step(h) })()
	defer c.Bus.ServeOrders(c.findOrders)()
	stopCopies, err := c.Bus.ServeCopies(func(q control.CopyQuery) (control.CopyRange, string) { return c.readCopy(ctx, q) })
	if err != nil {
		c.Log.Warn("stepping down", "error", err)
		return
	}
	defer stopCopies()
	roster := workerRoster{log: c.Log, ffmpeg: map[string]string{}}
	c.Etcd.WatchPool(connected, func(r message.Records) {
		roster.update(r)
		c.step(r)
	})
	if ctx.Err() == nil {
		c.Log.Warn("stepping down", "error", context.Cause(connected))
	}
}

func (c *coordinator) setTerm(term *lease.Term) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.term = term
	c.perform(sched.Actions{})
}

// forgetPool lets go of all data and plans, unless this coordinator leads.
func (c *coordinator) forgetPool() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.term == nil {
		c.perform(c.leader.Step(message.Records{Whole: true}, time.Now()))
	}
}

// step may be called from any goroutine.
func (c *coordinator) step(event any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.perform(c.leader.Step(event, time.Now()))
}

func (c *coordinator) perform(actions sched.Actions) {
	c.planner.perform(actions)
	last := c.sample.Load()
	sample := &status.Coordinator{ID: last.ID, Grants: last.Grants, Leading: c.term != nil}
	defer c.sample.Store(sample)
	if c.term == nil {
		return
	}
	sample.Feeds, sample.Workers, sample.Cores, sample.Leases = c.leader.Size()
	for _, move := range actions.Moves {
		c.Log.Info("taking lanes from a worker", "group", move.Group, "worker", move.Worker, "reason", move.Reason)
	}
	for _, w := range actions.Writes {
		c.term.Write(w.Key, w.Lease, w.Session)
		if w.Lease != nil {
			sample.Grants++
			c.Log.Debug("leased", "group", w.Key.Group, "worker", w.Key.Worker, "lanes", w.Lease.Lanes.Count())
		}
	}
	for _, s := range actions.Statuses {
		if len(s.Feeds) == 0 && s.Waiting == "" {
			s.Waiting = c.Etcd.Trouble() // Its leases may not have reached the workers.
		}
		s.Waiting, s.Failure.Reason = control.FitText(s.Waiting), control.FitText(s.Failure.Reason)
		c.Bus.Statuses(s.Group).Send(s.Status)
	}
}

// findOrders holds the lock only to find the plans, which stay open until done is called.
func (c *coordinator) findOrders(q message.OrderQuery) (key string, cutters []func() order.Order, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, sources := c.leader.Sources(q)
	cutters, done = c.planner.cutters(q.Places, sources)
	return key, cutters, done
}

// A workerRoster logs what an operator should know of the workers.
type workerRoster struct {
	log hclog.Logger
	// ffmpeg has each worker's version, and warning is the one that those call for.
	ffmpeg  map[string]string
	warning string
}

func (r *workerRoster) update(records message.Records) {
	if !records.Whole && len(records.Workers) == 0 {
		return
	}
	for id := range r.ffmpeg {
		if w, listed := records.Workers[id]; w == nil && (listed || records.Whole) {
			r.log.Info("a worker has left", "worker", id)
			delete(r.ffmpeg, id)
		}
	}
	for id, w := range records.Workers {
		if w != nil {
			r.ffmpeg[id] = w.Abilities[message.FFmpeg]
		}
	}
	warning := status.MixedFFmpeg(r.ffmpeg)
	if warning != "" && warning != r.warning {
		r.log.Warn(warning)
	}
	r.warning = warning
}
