package simulation

import (
	"errors"
	"flag"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

var seeds = flag.Int("seeds", 150, "how many seeds TestEveryStepArrivesOnceAndInOrder tries")

const moment = 20 * time.Millisecond

func must(t *testing.T, w *world) {
	t.Helper()
	if w.err != nil {
		t.Fatal(w.err)
	}
}

// calm returns a world with a worker of each pace.
func calm(seed uint64, batchTimes ...time.Duration) *world {
	w := newWorld(seed)
	for _, batchTime := range batchTimes {
		w.hire(batchTime)
	}
	return w
}

// finish runs until the run has ended, and returns how long that took.
func finish(t *testing.T, w *world, r *run) time.Duration {
	t.Helper()
	took := w.runUntil(time.Hour, r.hasEnded)
	must(t, w)
	for _, k := range r.ranks {
		if !errors.Is(k.ended, io.EOF) {
			t.Fatalf("rank %d, after %d steps: %v: %s", k.number, k.taken, k.ended, k.cursor.WaitReason(w.time(), "").Text)
		}
	}
	return took
}

// harm causes one fault after another, with no regard for whether the last is over.
func (w *world) harm() {
	victim := w.workers[w.random.IntN(len(w.workers))]
	switch w.random.IntN(6) {
	case 0:
		if !victim.isDead {
			victim.kill()
			w.after(w.upTo(3*time.Second), func() { w.hireOf(victim.version, victim.batchTime) })
		}
	case 1:
		victim.freeze(w.upTo(8 * time.Second))
	case 2:
		w.hosts[w.random.IntN(len(w.hosts))].pause(w.upTo(3 * time.Second))
	case 3:
		w.leader.pause(w.upTo(2 * time.Second))
	case 4:
		if w.random.IntN(3) == 0 {
			w.killLeader()
		}
	}
	w.after(w.upTo(6*time.Second), w.harm)
}

// stormy returns a world in which everything is drawn from the seed, and its runs.
func stormy(seed uint64) (w *world, runs []*run) {
	w = newWorld(seed)
	w.chunkSize, w.unreliability = 16, float64(seed%7)/30
	for range 1 + w.random.IntN(5) {
		w.hire(w.upTo(4 * moment))
	}
	w.hireOf("another", 0)
	for range 1 + w.random.IntN(2) {
		n := w.random.IntN
		runs = append(runs, w.train(&run{
			hosts: 1 + n(2), ranksPerHost: 1 + n(2), epochs: 1 + n(3), steps: 1 + n(14), streams: 8 * n(2), stepTime: w.upTo(4 * moment), maxBytes: n(100),
			limits: transport.Limits{Credit: 1 + n(300), Slots: 1 + n(12), InFlight: 16 * (1 + n(12)), ChunkSize: 16},
		}))
	}
	w.after(w.upTo(time.Second), w.harm)
	return w, runs
}

func TestEveryStepArrivesOnceAndInOrder(t *testing.T) {
	steps, blamed := 0, 0
	for seed := range uint64(*seeds) {
		w, runs := stormy(seed)
		w.runUntil(time.Hour, func() bool { return !slices.ContainsFunc(runs, func(r *run) bool { return !r.hasEnded() }) })
		for _, r := range runs {
			for _, k := range r.ranks {
				// A worker whose word that it has finished a step is lost, and which is then killed, seems to have died of it.
				if k.ended != nil && strings.Contains(k.ended.Error(), "kills the workers") {
					blamed++
				} else if !errors.Is(k.ended, io.EOF) {
					w.failf("rank %d, after %d steps: %v: %s", k.number, k.taken, k.ended, k.cursor.WaitReason(w.time(), "").Text)
				}
			}
			w.end(r)
		}
		w.runFor(10 * time.Second)
		if feeds, _, _, leases := w.leader.logic.Size(); !w.leader.isDead && feeds+leases+len(w.leader.tasks) > 0 {
			w.failf("the leader is left with %d feeds, %d leases and %d tasks", feeds, leases, len(w.leader.tasks))
		}
		if w.err != nil {
			t.Fatalf("seed %d: %v", seed, w.err)
		}
		steps += w.taken
	}
	t.Logf("%d steps, of which %d were blamed for deaths", steps, blamed)
	if blamed > steps/20000 {
		t.Error("that is over one in 20,000")
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(5) {
		first, _ := stormy(seed)
		second, _ := stormy(seed)
		first.runFor(time.Minute)
		second.runFor(time.Minute)
		if first.serial != second.serial || first.made != second.made {
			t.Errorf("seed %d had %d events and then %d", seed, first.serial, second.serial)
		}
	}
}

func TestWithoutFaultsNothingIsMadeTwice(t *testing.T) {
	for seed := range uint64(10) {
		w := calm(seed, moment, moment, moment)
		finish(t, w, w.train(&run{hosts: 2, ranksPerHost: 2, epochs: 3, steps: 40, maxBytes: 200, stepTime: moment}))
		if w.made != w.taken {
			t.Errorf("seed %d: %d batches were made for %d", seed, w.made, w.taken)
		}
	}
}

func TestAWorkerThatIsLostAloneStallsARankForAtMostThreeSeconds(t *testing.T) {
	for seed := range uint64(10) {
		w := calm(seed, moment, moment, moment)
		r := w.train(&run{hosts: 2, ranksPerHost: 2, steps: 1000})
		w.runFor(3*time.Second + w.upTo(time.Second))
		r.longestWait()
		w.workers[0].kill()
		w.runFor(4 * time.Second)
		must(t, w)
		if longest := r.longestWait(); longest < time.Second || longest > 3*time.Second {
			t.Errorf("seed %d: the longest wait was %v", seed, longest)
		}
	}
}

func TestNothingMovesWhileNoTrainerWaits(t *testing.T) {
	w := calm(1, moment, moment, moment)
	r := w.train(&run{hosts: 1, ranksPerHost: 2, steps: 1000, stepTime: time.Second})
	w.runFor(5 * time.Second)
	r.longestWait()
	writes := w.etcd.writes
	// The worker is silent for a while, and then so slow that a step takes it 10 s.
	w.workers[0].freeze(4 * time.Second)
	w.workers[0].batchTime = 10 * time.Second
	w.hire(moment)
	w.runFor(20 * time.Second)
	must(t, w)
	if waited := r.longestWait(); waited > moment || w.etcd.writes != writes+1 {
		t.Errorf("a trainer waited for %v, and %d keys were written beside the new worker's", waited, w.etcd.writes-writes-1)
	}
}

func TestAStepThatKillsCostsFourWorkersAsARule(t *testing.T) {
	dearer := 0
	for seed := range uint64(30) {
		w := calm(seed, slices.Repeat([]time.Duration{moment}, 1+int(seed%9))...)
		hired, deadly := len(w.workers), w.random.IntN(60)
		r := w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 60, deadly: &transport.Position{Step: deadly}})
		w.runUntil(time.Hour, r.hasEnded)
		w.runFor(2 * time.Second)
		must(t, w)
		k, deaths := r.ranks[0], len(w.workers)-hired
		if k.ended == nil || !strings.Contains(k.ended.Error(), "kills the workers") || k.taken != deadly || deaths < 4 || deaths > 6 {
			t.Errorf("seed %d: %v after %d of %d steps and %d deaths", seed, k.ended, k.taken, deadly, deaths)
		}
		if deaths > 4 {
			dearer++
		}
	}
	if dearer > 3 {
		t.Errorf("%d of 30 cost more than four", dearer)
	}
}

func TestPausedWorkersAreNotTakenForKilled(t *testing.T) {
	w := calm(1, slices.Repeat([]time.Duration{30 * time.Second}, 6)...)
	r := w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 1})
	for i := range 5 {
		w.runFor(8 * time.Second)
		for _, k := range w.workers {
			switch {
			case k.queue.Making() == 0 || k.freeAt > w.now:
			case i < 2:
				k.kill()
			default:
				k.freeze(time.Minute)
			}
		}
	}
	finish(t, w, r)
	if w.madeAlone < 2 {
		t.Errorf("only %d paused workers made the step alone", w.madeAlone)
	}
}

func TestAStepIsGivenUpOnlyWhenEnoughWorkersHaveFailedIt(t *testing.T) {
	for _, tt := range []struct {
		workers, blind int
		fails          bool
	}{{1, 1, true}, {2, 1, false}, {2, 2, true}, {3, 2, false}, {9, 2, false}, {9, 9, true}} {
		w := calm(1, slices.Repeat([]time.Duration{moment}, tt.workers)...)
		for _, k := range w.workers[:tt.blind] {
			k.cannotRead = true
		}
		r := w.train(&run{hosts: 1, ranksPerHost: 2, epochs: 2, steps: 50})
		w.runUntil(time.Minute, r.hasEnded)
		must(t, w)
		for _, k := range r.ranks {
			if k.ended == nil || strings.Contains(k.ended.Error(), "no worker could make") != tt.fails {
				t.Errorf("%+v: rank %d has ended with %v", tt, k.number, k.ended)
			}
		}
	}
}

func TestWorkersThatJoinedUnnoticedGetAFailedStep(t *testing.T) {
	w := calm(1, moment)
	r := w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 200, stepTime: time.Second})
	w.runFor(10 * time.Second)
	for range 3 {
		w.hire(moment)
	}
	w.runFor(5 * time.Second)
	w.workers[0].cannotRead = true
	finish(t, w, r)
}

func TestLanesFollowTheWorkersSpeeds(t *testing.T) {
	const pace = 200 * time.Millisecond
	timeOf := func(w *world) time.Duration {
		return finish(t, w, w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 1000}))
	}
	alone, joined := timeOf(calm(1, pace)), calm(1, pace)
	joined.after(2*time.Second, func() { joined.hire(pace) })
	for _, tt := range []struct {
		name string
		w    *world
		most float64 // of one worker's time
	}{
		{"a worker that joins takes its share", joined, 0.56},
		{"a worker that lags loses its steps", calm(1, pace, 10*pace), 1.15},
		{"one that is a little slower keeps most", calm(1, pace, 7*pace/5), 0.72},
	} {
		got := timeOf(tt.w)
		t.Logf("%s: %.2f of one worker's time, with %d moves", tt.name, got.Seconds()/alone.Seconds(), tt.w.moves)
		if got.Seconds() > tt.most*alone.Seconds() {
			t.Errorf("that is over %v", tt.most)
		}
	}
}

func TestAStepThatIsSlowEverywhereComesFromItsFirstWorker(t *testing.T) {
	const slow = 45 * time.Second
	w := calm(1, slow, slow, slow, slow)
	if took := finish(t, w, w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 1})); took > slow*5/4 || w.made > 3 {
		t.Errorf("it took %v and was begun %d times", took, w.made)
	}
}
