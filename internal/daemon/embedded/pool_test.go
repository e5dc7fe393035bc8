package embedded_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestBadRowsAddUpOverTheRanks(t *testing.T) {
	for allowed, fails := range map[int]bool{3: true, 4: false} {
		folder := corpus(t, 8)
		job := folder.Open(fmt.Sprintf("data: audio\nbatch: {size: 2}\nmax_errors: %d", allowed))
		system := start(t, folder, false)
		var feeds []*consumer.Feed
		for rank := range 4 {
			feeds = append(feeds, open(t, system, consumer.Request{Job: job.Job, Layout: plan.Layout{WorldSize: 4}, Rank: rank, Epochs: 1}))
			if _, err := feeds[rank].Epoch(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		epoch, err := job.Epoch(plan.Checkpoint{}, plan.Layout{WorldSize: 4})
		for rank := 0; rank < 4 && err == nil; rank++ {
			err = os.WriteFile(epoch.Order(rank, 0).Rows[0].Cells[0].Source.Path, []byte("no audio"), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, feed := range feeds[:3] {
			mustDrain(t, feed)
		}
		if _, err := drain(t, feeds[3]); fails {
			jobtest.RequireError(t, err, "4 ranks met 4 bad utterances", "max_errors", "u000")
		} else if err != nil {
			t.Error(err)
		}
	}
}

// The shares are counts of batches from one worker, so they do not depend on its speed.
func TestTrainingsAndTheirValidationShareAWorkerEvenly(t *testing.T) {
	folder := jobtest.NewFolder(t)
	for i := range 64 {
		folder.WriteSpeech(fmt.Sprintf("audio/u%02d.wav", i), 16000, 64000+i)
	}
	system := start(t, folder, false)
	var feeds []*consumer.Feed
	for _, job := range []string{"seed: 1", "seed: 2", "seed: 1\nmode: valid", "seed: 2\nmode: valid"} {
		run := folder.Open("data: audio\nstages: [{fbank: {bins: 80}}]\nbatch: {size: 2}\n" + job)
		feeds = append(feeds, open(t, system, consumer.Request{Job: run.Job, RunID: job}))
		if _, err := feeds[len(feeds)-1].Epoch(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	var total atomic.Int64
	var running sync.WaitGroup
	taken := make([]int, len(feeds))
	for i, feed := range feeds {
		running.Go(func() {
			for ; total.Add(1) < 1200; taken[i]++ {
				b, err := feed.Next(t.Context())
				if err != nil {
					t.Error(err)
					return
				}
				b.Release()
			}
		})
	}
	running.Wait()
	t.Log(taken)
	if 2*slices.Min(taken) < slices.Max(taken) {
		t.Errorf("the feeds got %v batches", taken)
	}
}

func TestClosedFeedsLeaveNoMemory(t *testing.T) {
	folder := jobtest.NewFolder(t)
	for i := range 40 {
		folder.WriteSpeech(fmt.Sprintf("audio/u%02d.wav", i), 16000, 160000+i)
	}
	system := start(t, folder, true)
	level := func() (goroutines int, heap uint64) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return runtime.NumGoroutine(), stats.HeapAlloc
	}
	var requests []consumer.Request
	for seed := range 25 {
		requests = append(requests, consumer.Request{Job: folder.Open(fmt.Sprintf("%sseed: %d", pairs, seed)).Job, RunID: fmt.Sprint(seed)})
	}
	train := func(seed int) {
		feed := open(t, system, requests[seed])
		if _, err := feed.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
		feed.Close()
	}
	idle, _ := level()
	train(0)
	_, warm := level()
	for seed := range 24 {
		train(seed + 1)
	}
	// One goroutine or one batch left by each feed would show.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		goroutines, heap := level()
		if goroutines < idle+24 && heap < warm+8<<20 {
			return
		}
		if time.Now().After(deadline) {
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1)
			t.Fatalf("%d goroutines and %d bytes, against %d and %d before", goroutines, heap, idle, warm)
		}
	}
}
