package simulation

import (
	"time"

	"github.com/speechfeed/speechfeed/internal/control/lease"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const (
	version = "1"
	// These are the times to open data whose catalog is cached, and to plan an epoch.
	openingTime, planningTime = 300 * time.Millisecond, 200 * time.Millisecond
)

// anyOrder stands for all: a simulated batch follows from its place alone.
var anyOrder = &order.Order{}

// A leader is one coordinator's term.
type leader struct {
	process
	logic *sched.Leader
	// tasks has the run of each that was started and not dropped.
	tasks map[sched.TaskID]*run
}

// elect starts a leader that knows nothing.
func (w *world) elect() {
	l := &leader{process: process{world: w}, logic: sched.NewLeader(version), tasks: map[sched.TaskID]*run{}}
	w.leader = l
	listing := w.etcd.list()
	l.later(etcdLatency, time.Duration(w.etcd.keys())*20*time.Microsecond, func() { l.step(listing) })
}

// killLeader lets a standby win once the dead one's session has expired, which etcd looks for twice a second.
func (w *world) killLeader() {
	if !w.leader.isDead {
		w.leader.isDead = true
		w.after(lease.LeaderTTL(lease.DefaultTTL)+500*time.Millisecond, w.elect)
	}
}

func (l *leader) step(event any) {
	actions := l.logic.Step(event, l.time())
	for _, task := range actions.Open {
		l.tasks[task.ID] = l.runs[task.Group.Run]
		l.later(openingTime, 0, func() {
			l.step(sched.Opened{Task: task.ID, Data: 1, Summary: overview.Summary{Digest: "data"}, Needs: message.Abilities{message.OutputVersion: version}})
		})
	}
	for _, task := range actions.Plan {
		r := l.tasks[task.Opening]
		l.tasks[task.ID] = r
		info := message.EpochInfo{Start: plan.Start("data", task.From.Epoch), Steps: r.steps, Streams: r.streams, Summary: overview.Summary{Digest: "data"}}
		l.later(planningTime, 0, func() { l.step(sched.Planned{Task: task.ID, Info: info}) })
	}
	for _, id := range actions.Drop {
		if l.tasks[id] == nil {
			l.failf("task %d is dropped twice", id)
		}
		delete(l.tasks, id)
	}
	for _, w := range actions.Writes {
		l.after(etcdLatency, func() {
			if !l.isDead {
				l.etcd.write(w)
			}
		})
	}
	for _, s := range actions.Statuses {
		l.pause(10 * time.Microsecond)
		h := l.byGroup[s.Group]
		l.send(&h.process, 20*time.Microsecond, func() { h.group.TakeStatus(h.time(), s.Status) })
	}
	l.moves += len(actions.Moves)
	for _, move := range actions.Moves {
		l.movedAsStuck = l.movedAsStuck || move.Reason == "a step is stuck there"
	}
}

// orders answers a query as far as the leader can.
func (l *leader) orders(q message.OrderQuery) []*order.Order {
	_, sources := l.logic.Sources(q)
	orders := make([]*order.Order, len(sources))
	for i, source := range sources {
		if source.Plan != 0 {
			orders[i] = anyOrder
		}
	}
	return orders
}
