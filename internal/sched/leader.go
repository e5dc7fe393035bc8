// Package sched is the leading coordinator's logic: which version of its data each feed reads, which
// epochs are planned, and which worker holds which lanes of which group.
//
// The whole of it is [Leader.Step], which takes one event and returns what to do. It owns no clock,
// lock, goroutine or socket, and equal events give equal actions, so a simulation drives the real leader.
// A step visits only the groups that its event concerns.
//
// A leader starts from the records in etcd and asks each group for a report, so it needs nothing of the one before it.
// Leases decide only who computes, never what is delivered: a wrong or a lost one costs time, and no more.
package sched

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

// Leader is the state of one pool. It is not safe for concurrent use.
type Leader struct {
	// outputVersion is that of the work orders which this release cuts.
	outputVersion string
	workers       workerSet
	groups        map[string]*group
	runs          map[message.RunKey]*run
	// claims has the feeds of each rank. The first one's owner has the rank.
	claims map[claimKey][]*feed
	// openings and plans are the tasks that have been started and not dropped. lastTask is the latest id.
	openings map[TaskID]*opening
	plans    map[TaskID]*epochPlan
	lastTask TaskID
	// uncovered holds the groups that have lanes without a worker.
	uncovered map[string]*group
	budget    moveBudget
	// feeds and leases count those of all groups.
	feeds, leases int

	// now and out belong to the step that is under way.
	now time.Time
	out Actions
}

// NewLeader returns one that knows nothing, until it is given the whole records.
func NewLeader(outputVersion string) *Leader {
	return &Leader{
		outputVersion: outputVersion, workers: workerSet{byID: map[string]*worker{}}, groups: map[string]*group{}, runs: map[message.RunKey]*run{},
		claims: map[claimKey][]*feed{}, openings: map[TaskID]*opening{}, plans: map[TaskID]*epochPlan{}, uncovered: map[string]*group{},
	}
}

// Actions are what the caller of Step must do, in the order of the fields.
type Actions struct {
	// Open and Plan start tasks, which end with an [Opened] or a [Planned]. Drop stops tasks, or frees their results.
	Open []OpenTask
	Plan []PlanTask
	Drop []TaskID
	// Writes must be repeated until etcd takes them, or a later one has the same key.
	Writes []Write
	// Statuses may be lost.
	Statuses []Addressed
	// Moves are for the log.
	Moves []Move
}

// A Write puts a lease on its worker's session, or deletes it if Lease is nil.
type Write struct {
	Key     message.LeaseKey
	Lease   *message.Lease
	Session int64
}

// Addressed is a status for a group.
type Addressed struct {
	Group string
	message.Status
}

// A Move says that lanes were taken from a worker that is still in the pool, and why.
type Move struct{ Group, Worker, Reason string }

// Step takes in a [message.Records], [message.Report], [message.Heartbeat], [Progress], [Opened] or [Planned].
func (l *Leader) Step(event any, now time.Time) Actions {
	l.now, l.out = now, Actions{}
	switch e := event.(type) {
	case message.Records:
		l.takeRecords(e)
	case message.Report:
		l.takeReport(e)
	case message.Heartbeat:
		l.workers.takeHeartbeat(e, now)
	case Progress:
		if o := l.openings[e.Task]; o != nil {
			o.run.progress = e
		}
	case Opened:
		l.takeOpened(e)
	case Planned:
		if p := l.plans[e.Task]; p != nil {
			p.outcome = &e
			l.visitRun(p.run)
		}
	}
	return l.out
}

// Size counts what the leader knows of.
func (l *Leader) Size() (feeds, workers, cores, leases int) {
	return l.feeds, len(l.workers.all), l.workers.cores, l.leases
}

// takeRecords brings the workers, the groups and the leases in line with etcd, in that order.
func (l *Leader) takeRecords(r message.Records) {
	workers, groups := slices.Sorted(maps.Keys(r.Workers)), slices.Sorted(maps.Keys(r.Groups))
	if r.Whole {
		workers, groups = keysOfBoth(r.Workers, l.workers.byID), keysOfBoth(r.Groups, l.groups)
	}
	for _, id := range workers {
		l.setWorker(id, r.Workers[id])
	}
	for _, id := range groups {
		l.setGroup(id, r.Groups[id])
	}
	leases := slices.SortedFunc(maps.Keys(r.Leases), func(a, b message.LeaseKey) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Worker, b.Worker))
	})
	if r.Whole {
		l.adoptLeases(leases, r.Leases)
	}
	for _, key := range leases {
		l.checkLease(key, r.Leases[key])
	}
	if len(workers) > 0 {
		for _, id := range slices.Sorted(maps.Keys(l.uncovered)) {
			l.cover(l.uncovered[id])
			l.sendSummary(l.groups[id])
		}
	}
}

func keysOfBoth[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (l *Leader) newTask() TaskID {
	l.lastTask++
	return l.lastTask
}

func (l *Leader) send(g *group, s message.Status) {
	l.out.Statuses = append(l.out.Statuses, Addressed{g.id, s})
}
