package simulation

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/sched"
)

var ranks = flag.Int("ranks", 256, "the size of the large pool, a power of two from 256; 16384 gives 2,048 hosts and 384 workers")

const (
	ranksPerHost = 8
	batchTime    = 200 * time.Millisecond
)

// large returns a pool whose trainers ask for demand times what its workers can make, and those batches a second.
// One run has a quarter of the ranks, and the others up to 64 each.
func large(demand float64) (w *world, runs []*run, capacity float64) {
	w = calm(1, slices.Repeat([]time.Duration{batchTime}, *ranks*3/128)...)
	capacity = float64(len(w.workers)*workerCores) / batchTime.Seconds()
	stepTime := time.Duration(float64(*ranks) / (demand * capacity) * float64(time.Second))
	for hosts := *ranks / ranksPerHost / 4; len(w.hosts) < *ranks/ranksPerHost; hosts = min(8, *ranks/ranksPerHost/8) {
		runs = append(runs, w.train(&run{hosts: hosts, ranksPerHost: ranksPerHost, steps: 262, stepTime: stepTime}))
	}
	return w, runs, capacity
}

func TestALargePoolIsQuietInEtcdAndOutlivesItsLeader(t *testing.T) {
	w, runs, _ := large(0.7)
	w.runFor(time.Minute)
	perGroup, writes := float64(w.etcd.keys())/float64(len(w.hosts)), w.etcd.writes
	for _, r := range runs {
		r.longestWait()
	}
	w.runFor(30 * time.Second)
	t.Logf("%d ranks on %d hosts and %d workers: %.2f keys for each host and run; %d written to start, and %d in the next 30 s",
		*ranks, len(w.hosts), len(w.workers), perGroup, writes, w.etcd.writes-writes)
	if perGroup > 6 || w.etcd.writes > writes {
		t.Error("there may be at most 6, and no write")
	}

	// A leader is in charge once it knows every feed, and can cut the order of each one's next step.
	w.killLeader()
	unserved := slices.Clone(w.hosts)
	took := w.runUntil(time.Minute, func() bool {
		for !w.leader.isDead && len(unserved) > 0 && isServed(w.leader.logic, unserved[0]) {
			unserved = unserved[1:]
		}
		return len(unserved) == 0
	})
	w.runFor(10 * time.Second)
	must(t, w)
	var longest time.Duration
	for _, r := range runs {
		longest = max(longest, r.longestWait())
	}
	t.Logf("a new leader was in charge after %v and wrote %d keys; the longest wait was %v", took, w.etcd.writes-writes, longest)
	if took > 5*time.Second || w.etcd.writes > writes || longest > time.Second {
		t.Error("it may take 5 s, write nothing and hold no trainer up")
	}
}

func isServed(l *sched.Leader, h *host) bool {
	q := message.OrderQuery{Group: h.group.ID}
	for _, c := range h.group.Cursors() {
		q.Places = append(q.Places, message.Place{Feed: c.Number(), Epoch: c.Position().Epoch, Step: c.Position().Step})
	}
	_, sources := l.Sources(q)
	return len(sources) > 0 && !slices.ContainsFunc(sources, func(s sched.Source) bool { return s.Plan == 0 })
}

func TestGoodputNeverFallsAsDemandGrows(t *testing.T) {
	const measured = 30 * time.Second
	best := 0.0
	for _, demand := range []float64{0.5, 1, 2, 4} {
		w, runs, capacity := large(demand)
		w.runFor(time.Minute) // By then the prefetch is as full as it gets.
		taken, writes := w.taken, w.etcd.writes
		w.runFor(measured)
		must(t, w)
		goodput, slowest := float64(w.taken-taken)/measured.Seconds()/capacity, w.taken
		for _, r := range runs {
			for _, k := range r.ranks {
				slowest = min(slowest, k.taken)
			}
		}
		t.Logf("demand %v: goodput %.3f of capacity, %d keys written, %.2f for each host and run; the slowest rank took %d steps and the mean %d",
			demand, goodput, w.etcd.writes-writes, float64(w.etcd.keys())/float64(len(w.hosts)), slowest, w.taken / *ranks)
		// Steps are counted whole, so two equal rates may differ by a hundredth.
		if goodput < best-0.01 || goodput < 0.9*min(demand, 1) || slowest == 0 || w.etcd.keys() > 6*len(w.hosts) {
			t.Errorf("the goodput was %.3f before, and must reach nine tenths of what is possible, for all ranks and with at most 6 keys", best)
		}
		best = max(best, goodput)
	}
}

func TestRunsGetEvenSharesOfAnOverloadedPool(t *testing.T) {
	w := calm(1, moment, moment, moment, moment)
	runs := []*run{
		w.train(&run{hosts: 1, ranksPerHost: 2, steps: 1000}),
		w.train(&run{hosts: 8, ranksPerHost: 8, steps: 1000}),
		w.train(&run{hosts: 2, ranksPerHost: 4, steps: 1000, cost: 10}),
	}
	w.runFor(30 * time.Second)
	must(t, w)
	var shares []float64
	for _, r := range runs {
		shares = append(shares, float64(r.taken())*r.cost)
	}
	t.Logf("the workers' time, in batches: %v", shares)
	if slices.Min(shares) < 0.8*slices.Max(shares) {
		t.Error("the shares are uneven")
	}
}

// Workers that often get no CPU for seconds seem dead. That must cost the pool little more than the time that they lose.
func TestAPoolThatIsShortOfCPUKeepsItsPace(t *testing.T) {
	w, _, capacity := large(2)
	const starvedShare = 0.1
	for _, k := range w.workers {
		var starve func()
		starve = func() {
			pause := w.upTo(3 * time.Second)
			k.pause(pause)
			w.after(time.Duration(float64(pause)/starvedShare), starve)
		}
		w.after(w.upTo(15*time.Second), starve)
	}
	w.runFor(20 * time.Second)
	taken, made := w.taken, w.made
	w.runFor(40 * time.Second)
	must(t, w)
	goodput := float64(w.taken-taken) / 40 / capacity
	t.Logf("goodput %.3f of capacity, %d moves, %d batches made for %d taken, %d alone", goodput, w.moves, w.made-made, w.taken-taken, w.madeAlone)
	if goodput < 0.85*(1-starvedShare) {
		t.Error("that is too little")
	}
}
