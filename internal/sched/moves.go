package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

const (
	// avoidFor is how long a group avoids a worker that has failed it. It doubles each time.
	avoidFor = 30 * time.Second
	// stuckLimit is how long a step may make no progress on a worker that lives. It doubles with each
	// move, so that a step which is slow everywhere gets done, and starts over after stuckMemory without one.
	stuckLimit  = 8 * time.Second
	stuckMemory = 10 * time.Minute

	// A group's balance is reviewed at most every reviewInterval, if its trainers have waited for minWaited in all.
	reviewInterval = 2 * time.Second
	minWaited      = time.Second
	// A worker that is busy for more of its time than saturated holds its trainers up, and one below roomy can take more.
	saturated = 0.9
	roomy     = 0.7
	// maxImbalance is the ratio of the times that two busy workers need for a step of each of their feeds, above which lanes move.
	maxImbalance = 1.2
	// Workers whose measured speeds differ from their cores by less than speedNoise count as equal.
	speedNoise = 1.5
)

// history is what a group has been through lately.
type history struct {
	avoided []avoidance
	// stuckMoves counts the moves of stuck steps, of which the latest was at lastStuck.
	stuckMoves int
	lastStuck  time.Time
	// reviewed is when the holdings' waits began to be summed, and slowest the worker that had the most until then.
	reviewed time.Time
	slowest  *worker
}

type avoidance struct {
	worker *worker
	until  time.Time
	times  int
}

// A moveBudget bounds the pool's moves, so that a pool in trouble does not add to it. It holds
// about one for each group, and fills in ten seconds.
type moveBudget struct {
	// spent is the share that was used up at the time at.
	spent float64
	at    time.Time
}

// spend takes one move, unless the share that is used up would then exceed limit.
func (b *moveBudget) spend(now time.Time, groups int, limit float64) bool {
	b.spent, b.at = max(0, b.spent-now.Sub(b.at).Seconds()/10), now
	after := b.spent + 1/float64(groups+32)
	if after > limit {
		return false
	}
	b.spent = after
	return true
}

// The shares of the budget that moves may use. Those for balance leave most to those for faults.
const (
	forFaults  = 1
	forBalance = 0.25
)

// healthyFor returns the fit workers that are neither silent nor avoided by the group.
func (l *Leader) healthyFor(g *group) []*worker {
	return slices.DeleteFunc(slices.Clone(l.fitFor(g)), func(w *worker) bool {
		return l.workers.isSilent(w) || slices.ContainsFunc(g.avoided, func(a avoidance) bool { return a.worker == w && l.now.Before(a.until) })
	})
}

// relieve moves lanes for which trainers wait, if another worker would do better. No other move takes lanes from a worker that stays.
func (l *Leader) relieve(g *group, waits []message.Wait) {
	if l.now.Sub(g.lastStuck) > stuckMemory {
		g.stuckMoves = 0
	}
	for _, wait := range waits {
		lane := message.Lanes(1) << uint(wait.Lane)
		i := slices.IndexFunc(g.holdings, func(h holding) bool { return h.lanes&lane != 0 })
		if i < 0 || g.needed == 0 {
			continue
		}
		g.holdings[i].waited += wait.Total
		switch h := g.holdings[i]; {
		case l.workers.isSilent(h.worker):
			l.evict(g, h.worker, "it is silent")
		case slices.Contains(wait.Failed, h.worker.id):
			l.avoid(g, h.worker)
			evicted := l.evict(g, h.worker, "a step has failed there")
			if !evicted {
				// All are avoided, but the step is given up only when it has failed on enough of them.
				l.deal(g, lane, slices.DeleteFunc(slices.Clone(l.fitFor(g)), func(w *worker) bool {
					return l.workers.isSilent(w) || slices.Contains(wait.Failed, w.id)
				}))
			}
		case min(wait.Stuck, l.now.Sub(h.since)) >= stuckLimit<<g.stuckMoves:
			// Where all are busy, the step is more likely queued on the way. Only a far longer wait says otherwise.
			hasRoom := slices.ContainsFunc(l.healthyFor(g), func(w *worker) bool { return w != h.worker && w.beat.Busy < saturated })
			evicted := (hasRoom || wait.Stuck >= 4*stuckLimit<<g.stuckMoves) && l.evict(g, h.worker, "a step is stuck there")
			if evicted {
				l.avoid(g, h.worker)
				g.stuckMoves, g.lastStuck = g.stuckMoves+1, l.now
			}
		}
	}
	if len(g.holdings) > 0 && l.now.Sub(g.reviewed) >= reviewInterval {
		l.review(g)
	}
}

func (l *Leader) avoid(g *group, w *worker) {
	latest := avoidance{w, l.now.Add(avoidFor), 1}
	g.avoided = slices.DeleteFunc(g.avoided, func(a avoidance) bool {
		if a.worker == w && l.now.Before(a.until) {
			latest = a
		} else if a.worker == w {
			latest = avoidance{w, l.now.Add(avoidFor << min(a.times, 6)), a.times + 1}
		}
		return a.worker == w || l.workers.byID[a.worker.id] != a.worker
	})
	g.avoided = append(g.avoided, latest)
}

// evict gives all that a worker holds of a group to healthy others. It reports false if there are none, or the budget is spent.
func (l *Leader) evict(g *group, w *worker, reason string) bool {
	others := slices.DeleteFunc(l.healthyFor(g), func(other *worker) bool { return other == w })
	if len(others) == 0 {
		return false
	}
	allowed := l.budget.spend(l.now, len(l.groups), forFaults)
	if allowed {
		l.out.Moves = append(l.out.Moves, Move{g.id, w.id, reason})
		l.deal(g, g.lanesOf(w), others)
	}
	return allowed
}

// review moves lanes from the worker for which a group has waited longest to one that has room.
func (l *Leader) review(g *group) {
	slowest := slices.MaxFunc(g.holdings, func(a, b holding) int { return cmp.Compare(a.waited, b.waited) })
	var total time.Duration
	for i := range g.holdings {
		total += g.holdings[i].waited
		g.holdings[i].waited = 0
	}
	earlier := g.slowest
	g.reviewed, g.slowest = l.now, slowest.worker
	if total < minWaited || earlier != slowest.worker {
		return // One bad moment is no reason to move.
	}
	// A worker that is not busy may still be far away.
	lags := len(g.holdings) > 1 && slowest.waited > total*9/10
	if slowest.worker.beat.Busy < saturated && !lags {
		return
	}
	holdings := l.betterHoldings(g, slowest)
	if holdings == nil {
		return
	}
	allowed := l.budget.spend(l.now, len(l.groups), forBalance)
	if allowed {
		l.out.Moves = append(l.out.Moves, Move{g.id, slowest.worker.id, "another worker has more room"})
		g.slowest = nil
		l.setHoldings(g, holdings)
	}
}

// betterHoldings returns the group's holdings with some of from's lanes on other workers, or nil if none has room.
func (l *Leader) betterHoldings(g *group, from holding) (better []holding) {
	healthy := l.healthyFor(g)
	if g.streams > 0 {
		// Such lanes only ever move to where their shards belong.
		holdings := g.holdings
		for lane := range g.needed.Each {
			if home := l.homeOf(g, lane); slices.Contains(healthy, home) && g.lanesOf(home)>>lane&1 == 0 {
				holdings = l.withLanes(holdings, home, 1<<lane)
				better = holdings
			}
		}
		return better
	}
	var to *worker
	most, held, isFull := 0, from.lanes.Count(), len(g.holdings) >= l.maxWidth(g)
	for _, w := range healthy {
		room := l.roomOn(w, from, g.laneLoad())
		takesAll := isFull && g.lanesOf(w) == 0 // Or the group would have too many workers.
		if w != from.worker && room > most && (!takesAll || room >= held) {
			to, most = w, room
		}
	}
	if to == nil {
		return nil
	}
	// The lanes that move are spread evenly, so that neighbouring steps stay apart.
	count, seen, lanes := min(most, held), 0, message.Lanes(0)
	for lane := range from.lanes.Each {
		seen++
		if seen*count/held > lanes.Count() {
			lanes |= 1 << lane
		}
	}
	to.gainedAt = l.now
	return l.withLanes(g.holdings, to, lanes)
}

// roomOn returns how many lanes of so much load each a worker should take from a holding.
func (l *Leader) roomOn(to *worker, from holding, laneLoad float64) (lanes int) {
	if to.beat.Worker == "" || laneLoad == 0 {
		return 0 // It has yet to show that it works.
	}
	// slowness is the time that to needs for a batch, in units of from's.
	slowness := to.perCore(1) / from.worker.perCore(1)
	if to.beat.StepTime > 0 && from.worker.beat.StepTime > 0 {
		if measured := float64(to.beat.StepTime) / float64(from.worker.beat.StepTime); measured > speedNoise*slowness || measured < slowness/speedNoise {
			slowness = measured
		}
	}
	if from.worker.beat.Busy >= saturated && from.worker.load > maxImbalance*to.load*slowness {
		lanes = int((from.worker.load - to.load*slowness) / (1 + slowness) / laneLoad)
	}
	// Loads take all feeds for equally hungry. Where they are not, the idle time tells more.
	if to.beat.Busy < roomy && l.now.Sub(to.gainedAt) >= reviewInterval {
		lanes = max(lanes, int(from.worker.load*(1-to.beat.Busy)/(1+slowness)/2/laneLoad))
	}
	return lanes
}
