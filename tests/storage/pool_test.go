package storage_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestAThousandShards(t *testing.T) {
	const shards, members, window = 1000, 6, 32
	f := jobtest.NewFolder(t)
	writeShards(t, f, shards, members, "flac", flacClips(400, 500, 600, 700, 800)...)
	server := storagetest.ServeFolder(t, f.Path)
	global := under(server.URL, "data: shards.list\nbatch: {size: 4}")
	windowed := under(server.URL, fmt.Sprintf("data: shards.list\nbatch: {size: 4, shard_window: %d}", window))

	// The prefetch is 32 steps past the one that was taken.
	for job, most := range map[string]int64{global: 33 * 4, windowed: 2 * window} {
		t.Run("reads stay within the prefetch", func(t *testing.T) {
			run := f.Open(job)
			var reads atomic.Int64
			server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
				if r.Header.Get("Range") != "bytes=0-0" { // Those check that the catalog is fresh.
					reads.Add(1)
				}
				serve.ServeHTTP(w, r)
			})
			feed, _ := openFeed(t, f, run)
			take(t, feed, 1)
			time.Sleep(300 * time.Millisecond) // For reads that should not happen.
			if got := reads.Load(); got == 0 || got > most {
				t.Errorf("%d reads, want at most %d", got, most)
			}
		})
	}

	t.Run("a pool reads each shard about once", func(t *testing.T) {
		run := f.Open(windowed)
		epoch, err := run.Epoch(plan.Checkpoint{}, plan.Layout{WorldSize: 6})
		if err != nil {
			t.Fatal(err)
		}
		server.Reset()
		keys := makeOnPool(t, run, epoch, 6, 3)
		slices.Sort(keys)
		if len(keys) != shards*members || len(slices.Compact(keys)) != shards*members {
			t.Errorf("%d utterances came, or some twice", len(keys))
		}
		report, err := explain.NewReport(epoch)
		steps := float64(epoch.Steps())
		if want := (explain.Requests{Global: shards * members / steps, ShardWindow: shards / steps}); err != nil || report.Requests != want {
			t.Errorf("the plan says %+v, want %+v: %v", report.Requests, want, err)
		}
		if got := server.Requests.Load(); got < shards || got > shards*105/100 {
			t.Errorf("%d requests for %d shards", got, shards)
		}
	})
}

// makeOnPool makes each step on the worker that holds its lane. A cache holds a quarter of the shards.
func makeOnPool(t *testing.T, run *jobtest.Run, epoch *dataset.Epoch, ranks, size int) (keys []string) {
	workers := map[string]*message.Worker{}
	makers := map[string]*maker.Maker{}
	for i := range size {
		store, id := storage.Unrestricted(), fmt.Sprint(i)
		if err := store.UseDiskCache(t.TempDir(), "8MiB"); err != nil {
			t.Fatal(err)
		}
		makers[id] = maker.New(run.Job, maker.Options{Store: store})
		workers[id] = &message.Worker{Cores: 1}
	}
	holders := make([][message.LaneCount]string, ranks)
	for rank := range ranks {
		holders[rank] = leaseLanes(workers, epoch, rank)
	}
	for step := range epoch.Steps() {
		for rank := range ranks {
			order := epoch.Order(rank, step)
			if _, err := makers[holders[rank][message.LaneOf(ranks, rank, step)]].Make(t.Context(), order, nil); err != nil {
				t.Fatal(err)
			}
			keys = append(keys, order.Keys()...)
		}
	}
	return keys
}

// leaseLanes returns the worker of each lane, as a leader decides it for a host that has one rank of the epoch.
func leaseLanes(workers map[string]*message.Worker, epoch *dataset.Epoch, rank int) (holders [message.LaneCount]string) {
	leader, now := sched.NewLeader(""), time.Now()
	leader.Step(message.Records{Workers: workers, Groups: map[string]*message.Group{"host": {Layout: epoch.Layout()}}}, now)
	opening := leader.Step(message.Report{Group: "host", Serial: 1, Open: []int{0}, Feeds: []message.Feed{{Rank: rank, End: 1}}}, now).Open[0]
	planning := leader.Step(sched.Opened{Task: opening.ID}, now).Plan[0]
	for _, write := range leader.Step(sched.Planned{Task: planning.ID, Info: message.EpochInfo{Streams: epoch.Streams()}}, now).Writes {
		for lane := range write.Lease.Lanes.Each {
			holders[lane] = write.Key.Worker
		}
	}
	return holders
}

func TestStalledReadsHoldUpNoOtherBatch(t *testing.T) {
	const steps = 24
	f := jobtest.NewFolder(t)
	var lines []string
	for i := range steps {
		f.WriteSpeech(fmt.Sprintf("u%02d.wav", i), rate, 1000+i)
		lines = append(lines, fmt.Sprintf(`{"key": "u%d", "wav": "u%02[1]d.wav"}`, i))
	}
	f.WriteLines("data.list", lines...)
	server, job := storagetest.ServeFolder(t, f.Path), "data: data.list\nmode: test\nbatch: {size: 1}"
	want, run := f.Open(job).Batches(0), f.Open(under(server.URL, job))

	// The second half of the steps must be asked for while the server sits on those before, but the first.
	var asked atomic.Int64
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		switch {
		case r.Header.Get("Range") == "bytes=0-0" || r.URL.Path <= "/u00.wav":
		case r.URL.Path < "/u12.wav":
			<-released
		default:
			asked.Add(1)
		}
		serve.ServeHTTP(w, r)
	})
	feed, system := openFeed(t, f, run)
	got := take(t, feed, 1)
	for start := time.Now(); asked.Load() < steps/2; time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("only %d later steps were started", asked.Load())
		}
	}
	if oldest := system.store.Activity().Oldest; !strings.HasPrefix(oldest, server.URL+"/u") {
		t.Errorf("the oldest read is %q", oldest)
	}
	release()
	if !jobtest.Same(append(got, take(t, feed, steps-1)...), want) {
		t.Error("the batches differ")
	}
}

func TestFilesAreRequestedBeforeTheirBatchIsWanted(t *testing.T) {
	const steps = 12
	f := jobtest.NewFolder(t)
	var lines []string
	for i := range steps {
		f.WriteSpeech(fmt.Sprintf("u%02d.wav", i), rate, 1000+i)
		lines = append(lines, fmt.Sprintf(`{"key": "u%d", "wav": "u%02[1]d.wav"}`, i))
	}
	f.WriteLines("data.list", lines...)
	server, job := storagetest.ServeFolder(t, f.Path), "data: data.list\nmode: test\nbatch: {size: 1}"
	want, run := f.Open(job).Batches(0), f.Open(under(server.URL, job))

	// A feed wants four steps until it has seen a batch, and the server answers nothing until it is asked for a fifth.
	var reads atomic.Int64
	fifth, sawFifth := context.WithTimeout(t.Context(), time.Minute)
	defer sawFifth()
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.Header.Get("Range") != "bytes=0-0" {
			reads.Add(1)
			if r.URL.Path == "/u04.wav" {
				sawFifth()
			}
			<-fifth.Done()
		}
		serve.ServeHTTP(w, r)
	})
	feed, _ := openFeed(t, f, run)
	if !jobtest.Same(take(t, feed, steps), want) {
		t.Error("the batches differ")
	}
	if !errors.Is(fifth.Err(), context.Canceled) {
		t.Errorf("the fifth file was not among the first requests, of %d in all", reads.Load())
	}
}
