package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

const (
	// minWidth is how many workers share a group in a pool that has far more groups than workers.
	minWidth = 4
	// maxFirstWidth bounds those that a group starts with. It gets more only when its trainers wait.
	maxFirstWidth = 8
)

// A laneTable says who holds a group's lanes, and who could.
type laneTable struct {
	// holdings are what etcd holds or is about to. Their lanes are never empty and do not overlap.
	holdings []holding
	// needed are the lanes in which the group's steps lie. It is empty until an epoch is planned, which also sets what follows.
	needed          message.Lanes
	stride, streams int
	needs           message.Abilities
	// fit is the result of fitFor while the workers are at fitVersion.
	fit        []*worker
	fitVersion int
	history
}

// A holding is one lease.
type holding struct {
	worker *worker
	lanes  message.Lanes
	// load is its part of the worker's.
	load float64
	// since is when it last gained lanes, and waited how long trainers have waited for it since the group's last review.
	since  time.Time
	waited time.Duration
}

// need notes that a rank has an epoch before it.
func (g *group) need(rank int, epoch *message.EpochInfo, needs message.Abilities) {
	if g.needed == 0 {
		g.stride, g.streams, g.needs, g.fitVersion = epoch.Stride(g.record.Layout.WorldSize), epoch.Streams, needs, -1
	}
	if g.needed>>message.LaneOf(g.stride, rank, 0)&1 == 0 {
		for step := range message.LaneCount {
			g.needed |= 1 << message.LaneOf(g.stride, rank, step)
		}
	}
}

// uncoveredLanes returns those that are needed and have no worker.
func (g *group) uncoveredLanes() message.Lanes {
	lanes := g.needed
	for _, h := range g.holdings {
		lanes &^= h.lanes
	}
	return lanes
}

// lanesOf returns those that a worker holds.
func (g *group) lanesOf(w *worker) message.Lanes { return lanesIn(g.holdings, w) }

func lanesIn(holdings []holding, w *worker) message.Lanes {
	for _, h := range holdings {
		if h.worker == w {
			return h.lanes
		}
	}
	return 0
}

// laneLoad is the number of feeds that one lane amounts to.
func (g *group) laneLoad() float64 {
	return float64(len(g.feeds)) / float64(cmp.Or(g.needed, message.AllLanes).Count())
}

// setHoldings replaces a group's holdings, keeps the workers' loads in line, and writes the leases that change.
func (l *Leader) setHoldings(g *group, holdings []holding) {
	before := g.holdings
	for _, h := range before {
		h.worker.load -= h.load
		delete(h.worker.groups, g.id)
	}
	g.holdings = slices.DeleteFunc(slices.Clone(holdings), func(h holding) bool { return h.lanes == 0 })
	l.leases += len(g.holdings) - len(before)
	for i := range g.holdings {
		h := &g.holdings[i]
		h.load = float64(h.lanes.Count()) * g.laneLoad()
		h.worker.load, h.worker.groups[g.id] = h.worker.load+h.load, g
		if h.lanes != lanesIn(before, h.worker) {
			l.write(g, h.worker)
		}
	}
	for _, h := range before {
		if g.lanesOf(h.worker) == 0 {
			l.write(g, h.worker)
		}
	}
	if g.uncoveredLanes() == 0 {
		delete(l.uncovered, g.id)
	} else {
		l.uncovered[g.id] = g
	}
}

func (l *Leader) write(g *group, w *worker) {
	write := Write{Key: message.LeaseKey{Worker: w.id, Group: g.id}, Session: w.Session}
	if lanes := g.lanesOf(w); lanes != 0 {
		write.Lease = &message.Lease{Share: message.Share{Lanes: lanes, Stride: g.stride}, Group: g.record}
	}
	l.out.Writes = append(l.out.Writes, write)
}

// withLanes returns a copy of holdings in which the lanes are w's, or nobody's if w is nil.
func (l *Leader) withLanes(holdings []holding, w *worker, lanes message.Lanes) []holding {
	holdings = slices.Clone(holdings)
	if w != nil && !slices.ContainsFunc(holdings, func(h holding) bool { return h.worker == w }) {
		holdings = append(holdings, holding{worker: w})
	}
	for i := range holdings {
		h := &holdings[i]
		h.lanes &^= lanes
		if h.worker == w {
			h.lanes, h.since = h.lanes|lanes, l.now
		}
	}
	return holdings
}

// takeAway leaves those of the lanes that w holds without a worker.
func (l *Leader) takeAway(g *group, w *worker, lanes message.Lanes) {
	l.setHoldings(g, l.withLanes(g.holdings, nil, g.lanesOf(w)&lanes))
}

// adoptLeases starts from the leases that etcd lists, whichever leader wrote them.
func (l *Leader) adoptLeases(keys []message.LeaseKey, leases map[message.LeaseKey]*message.Lease) {
	adopted := map[string][]holding{}
	for _, key := range keys {
		if g, w := l.groups[key.Group], l.workers.byID[key.Worker]; g != nil && w != nil && !w.Draining {
			adopted[g.id], g.stride = l.withLanes(adopted[g.id], w, leases[key].Lanes), leases[key].Stride
		}
	}
	earlier := len(l.out.Writes)
	for _, id := range keysOfBoth(adopted, l.groups) {
		l.setHoldings(l.groups[id], adopted[id])
	}
	// What etcd holds already need not be put, and checkLease mends the rest. The deletes stay, since each may replace a put that still waits for etcd.
	deletes := slices.DeleteFunc(l.out.Writes[earlier:], func(w Write) bool { return w.Lease != nil })
	l.out.Writes = l.out.Writes[:earlier+len(deletes)]
}

// checkLease writes a lease again if etcd shows another. That mends whatever an earlier leader, a write that came late or a restore has left.
func (l *Leader) checkLease(key message.LeaseKey, seen *message.Lease) {
	var held, shown message.Lanes
	g, w := l.groups[key.Group], l.workers.byID[key.Worker]
	if g != nil && w != nil {
		held = g.lanesOf(w)
	}
	if seen != nil {
		shown = seen.Lanes
	}
	switch held {
	case shown:
	case 0:
		l.out.Writes = append(l.out.Writes, Write{Key: key})
	default:
		l.write(g, w)
	}
}

// maxWidth is the most workers that may share a group: twice its share of the pool.
func (l *Leader) maxWidth(g *group) int {
	return max(minWidth, 2*len(l.fitFor(g))*len(g.feeds)/max(l.feeds, g.record.Layout.WorldSize))
}

// cover gives the lanes that have no worker to healthy ones or, without any, to any that is fit.
func (l *Leader) cover(g *group) {
	if g.uncoveredLanes() == 0 {
		return
	}
	candidates := l.healthyFor(g)
	if len(candidates) == 0 {
		candidates = l.fitFor(g)
	}
	l.deal(g, g.uncoveredLanes(), candidates)
}

// deal gives lanes to some of the candidates, if there are any. It chooses those that hold lanes of
// the group already and then the least loaded, and takes turns among them, so that neighbouring
// steps are made at the same time. A lane whose shards are at home on a candidate goes there.
func (l *Leader) deal(g *group, lanes message.Lanes, candidates []*worker) {
	rank := func(w *worker) float64 {
		if g.lanesOf(w)&^lanes != 0 {
			return -1
		}
		return w.perCore(w.load + 1)
	}
	width := max(len(g.holdings), min(l.maxWidth(g), maxFirstWidth))
	chosen := slices.SortedStableFunc(slices.Values(candidates), func(a, b *worker) int { return cmp.Compare(rank(a), rank(b)) })
	chosen = chosen[:min(width, len(chosen))]
	holdings := g.holdings
	for lane := range lanes.Each {
		if len(chosen) == 0 {
			break
		}
		to := l.homeOf(g, lane)
		if !slices.Contains(candidates, to) {
			share := func(w *worker) float64 { return w.perCore(float64(lanesIn(holdings, w).Count() + 1)) }
			to = slices.MinFunc(chosen, func(a, b *worker) int { return cmp.Compare(share(a), share(b)) })
		}
		holdings = l.withLanes(holdings, to, 1<<lane)
	}
	l.setHoldings(g, holdings)
}

// homeOf returns the worker whose disk cache should hold a lane's shards, or nil if the job has no window.
//
// The workers' cores are laid end to end over [0, 1), and the lane goes to the core at its point. Lanes with the
// same shards have the same point, whatever their group. Only when workers outnumber the sets of shards is each
// set spread over several points, because idle workers cost more than repeated reads.
func (l *Leader) homeOf(g *group, lane int) *worker {
	if g.streams == 0 || len(g.feeds) == 0 {
		return nil
	}
	fit, cores := l.fitFor(g), 0
	for _, w := range fit {
		cores += max(1, w.Cores)
	}
	sets, withinSet := min(g.streams, message.LaneCount), 0.5
	if len(fit) > sets {
		withinLane := float64(g.feeds[0].Rank) / float64(g.record.Layout.WorldSize)
		withinSet = (float64(lane/sets) + withinLane) / float64(message.LaneCount/sets)
	}
	core := int((float64(lane%sets) + withinSet) / float64(sets) * float64(cores))
	for _, w := range fit {
		core -= max(1, w.Cores)
		if core < 0 {
			return w
		}
	}
	return nil
}
