package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

func TestAWorkerThatLivesButCannotWorkLosesItsLanes(t *testing.T) {
	for _, tt := range []struct {
		name   string
		impair func(*worker)
		most   time.Duration
	}{
		{"no job", func(k *worker) { k.getsNoJob = true }, 15 * time.Second},
		{"no orders", func(k *worker) { k.getsNoOrders = true }, 15 * time.Second},
		{"no batch ends", func(k *worker) { k.batchTime = 24 * time.Hour }, 45 * time.Second},
	} {
		for _, streams := range []int{0, 8} {
			t.Run(fmt.Sprintf("%s, %d streams", tt.name, streams), func(t *testing.T) {
				w := calm(1, moment, moment, moment)
				tt.impair(w.workers[0])
				// The first run takes up the worker's cores, so that the second one's steps are never begun.
				for range 2 {
					r := w.train(&run{hosts: 1, ranksPerHost: 2, epochs: 1, steps: 200, streams: streams, stepTime: moment})
					if took := finish(t, w, r); took > tt.most+200*moment {
						t.Errorf("run %d took %v", r.number, took)
					}
				}
				if !w.movedAsStuck {
					t.Error("no step counted as stuck")
				}
			})
		}
	}
}

func TestStepsThatWaitLongForTheirTurnAreNotStuck(t *testing.T) {
	w := calm(1, 2*time.Second, 2*time.Second)
	r := w.train(&run{hosts: 1, ranksPerHost: 128, steps: 1000})
	w.runFor(5 * time.Minute)
	must(t, w)
	if longest := r.longestWait(); longest < 40*time.Second || w.movedAsStuck {
		t.Errorf("the longest wait was %v, and a step counted as stuck: %v", longest, w.movedAsStuck)
	}
}

// hangAlone starts a run whose first step kills workers until one makes it alone. There it hangs in a read.
func hangAlone(t *testing.T, w *world) *run {
	t.Helper()
	w.hangsAlone = true
	r := w.train(&run{hosts: 1, ranksPerHost: 1, steps: 1000, stepTime: time.Second, deadly: &transport.Position{}})
	w.runUntil(time.Minute, func() bool { return w.madeAlone > 0 })
	if w.madeAlone == 0 {
		t.Fatal("the step was never made alone")
	}
	r.deadly = nil
	return r
}

func TestAStepThatIsMadeAloneEndsWhenAnotherWorkerDeliversIt(t *testing.T) {
	// The only worker keeps its lanes, so its feed lives on. The batch is one that a dead worker had sent.
	w := calm(1, moment)
	r := hangAlone(t, w)
	k := r.ranks[0]
	k.cursor.Alter(func(window *transport.Window) { window.ReceiveWhole(w.hung.Position, k.payload(w.hung.Position)) })
	w.runFor(time.Second)
	must(t, w)
	if r.taken() == 0 || r.hasEnded() || w.hung.Context.Err() == nil {
		t.Errorf("after %d steps, the feed has ended with %v and the read with %v", r.taken(), r.ranks[0].ended, w.hung.Context.Err())
	}
}

func TestOtherRunsGoOnWhileAStepThatIsMadeAloneWaitsForARead(t *testing.T) {
	w := calm(1, moment)
	hangAlone(t, w)
	took := finish(t, w, w.train(&run{hosts: 1, ranksPerHost: 1, epochs: 1, steps: 50}))
	if took > 5*time.Second || w.hung.Context.Err() != nil {
		t.Errorf("the other run took %v, and the read has ended with %v", took, w.hung.Context.Err())
	}
}
