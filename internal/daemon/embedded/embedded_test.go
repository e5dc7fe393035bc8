package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/daemon/embedded"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const pairs = "data: audio\nbatch: {size: 2}\n"

func corpus(t testing.TB, utterances int) *jobtest.Folder {
	folder := jobtest.NewFolder(t)
	for i := range utterances {
		folder.WriteSpeech(fmt.Sprintf("audio/u%04d.wav", i), 8000, 400+i)
	}
	return folder
}

func start(t testing.TB, folder *jobtest.Folder, throughBroker bool) *embedded.System {
	system, err := embedded.Start(t.Context(), embedded.Options{CacheDir: folder.Cache, ThroughBroker: throughBroker})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(system.Close)
	return system
}

func open(t testing.TB, system *embedded.System, req consumer.Request) *consumer.Feed {
	t.Helper()
	feed, err := system.Consumer.Open(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(feed.Close)
	return feed
}

// drain returns a feed's batches up to its end or its error.
func drain(t *testing.T, feed *consumer.Feed) (batches []consumer.Batch, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		b, err := feed.Next(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return batches, nil
		case ctx.Err() != nil:
			t.Fatalf("stuck after %d batches: %s", len(batches), feed.WaitReason().Text)
		case err != nil:
			return batches, err
		}
		payload := bytes.Clone(b.Payload)
		b.Release()
		b.Payload = payload
		batches = append(batches, b)
	}
}

func mustDrain(t *testing.T, feed *consumer.Feed) []consumer.Batch {
	t.Helper()
	batches, err := drain(t, feed)
	if err != nil {
		t.Fatal(err)
	}
	return batches
}

func TestFeedsGiveWhatTheEngineMakes(t *testing.T) {
	tests := []struct {
		name                      string
		utterances, ranks, epochs int
	}{
		{"epochs of several blocks", 1100, 2, 2},
		{"epochs of one step", 6, 3, 12},
	}
	for _, tt := range tests {
		folder := corpus(t, tt.utterances)
		run := folder.Open(fmt.Sprintf("%sworld_size: %d", pairs, tt.ranks))
		want := make([][]*batch.Batch, tt.ranks)
		for epoch := range tt.epochs {
			for _, b := range run.Batches(epoch) {
				want[b.Rank] = append(want[b.Rank], b)
			}
		}
		for _, throughBroker := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, through the broker: %v", tt.name, throughBroker), func(t *testing.T) {
				system := start(t, folder, throughBroker)
				var feeds []*consumer.Feed
				for rank := range tt.ranks {
					feeds = append(feeds, open(t, system, consumer.Request{Job: run.Job, Layout: plan.Layout{WorldSize: tt.ranks}, Rank: rank, Epochs: tt.epochs}))
				}
				for rank, feed := range feeds {
					var got []*batch.Batch
					for _, b := range mustDrain(t, feed) {
						decoded, _ := batch.Decode(b.Payload)
						got = append(got, decoded)
					}
					if !jobtest.Same(got, want[rank]) {
						t.Errorf("rank %d got %d batches that are not the engine's %d", rank, len(got), len(want[rank]))
					}
				}
			})
		}
	}
}

func TestEveryCheckpointResumesAtTheNextBatch(t *testing.T) {
	folder := corpus(t, 16)
	system := start(t, folder, false)
	req := consumer.Request{Job: folder.Open(pairs).Job, Layout: plan.Layout{WorldSize: 2, Accumulate: 2}, Rank: 1, Epochs: 2}
	whole := mustDrain(t, open(t, system, req))
	if len(whole) != 8 || whole[3].After.Epoch != 1 {
		t.Fatalf("%d batches, want 4 an epoch", len(whole))
	}
	for i, b := range whole[:len(whole)-1] {
		req.From, req.Epochs = b.After, 2-b.After.Epoch
		feed := open(t, system, req)
		if info, err := feed.Epoch(t.Context()); err != nil || info.First != whole[i+1].Step || info.Steps != 4 {
			t.Errorf("after batch %d the epoch is %+v, %v", i, info, err)
		}
		if rest := mustDrain(t, feed); !reflect.DeepEqual(rest, whole[i+1:]) {
			t.Errorf("after batch %d come %d batches that are not the unbroken run's", i, len(rest))
		}
	}
}

func TestTwoOwnersOfARankClash(t *testing.T) {
	folder := corpus(t, 4)
	system, job := start(t, folder, false), folder.Open(pairs).Job
	claim := func(run, owner string) *consumer.Feed {
		return open(t, system, consumer.Request{Job: job, Epochs: 1, RunID: run, Owner: owner})
	}
	first := claim("run/*", "pid 1")
	mustDrain(t, first)
	second := claim("run/*", "pid 1")
	mustDrain(t, second)
	mustDrain(t, claim("another run", "pid 2"))
	_, err := drain(t, claim("run/*", "pid 2"))
	jobtest.RequireError(t, err, "clash", "rank 0", "pid 1", "pid 2")
	first.Close()
	second.Close()
	mustDrain(t, claim("run/*", "pid 2"))
}

func TestFailuresNameTheirCause(t *testing.T) {
	garble := func(path string) error { return os.WriteFile(path, []byte("no audio"), 0o644) }
	tests := []struct {
		name, job string
		harm      func(path string) error
		files     string
		from      plan.Checkpoint
		phrases   []string
	}{
		{name: "a missing manifest", harm: os.Remove, files: "data.list", phrases: []string{"data.list"}},
		{name: "a file that has vanished", harm: os.Remove, files: "audio/u0003.wav", phrases: []string{"no worker could make", "u0003.wav"}},
		{name: "bad bytes in evaluation", job: "mode: valid", harm: garble, files: "audio/u0003.wav", phrases: []string{"u0003"}},
		{name: "too many bad rows", job: "max_errors: 1", harm: garble, files: "audio/u000[05].wav", phrases: []string{"2 utterances proved damaged", "max_errors"}},
		{name: "another job's checkpoint", from: plan.Start("other", 0), phrases: []string{"checkpoint"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			folder := corpus(t, 8)
			var lines []string
			for i := range 8 {
				lines = append(lines, fmt.Sprintf(`{"key": "u%04d", "wav": "audio/u%04d.wav"}`, i, i))
			}
			folder.WriteLines("data.list", lines...)
			run := folder.Open("data: data.list\nbatch: {size: 4}\n" + tt.job)
			system := start(t, folder, false)
			if strings.HasPrefix(tt.files, "audio/") {
				// An open loader keeps the catalog as it is, so the harm is met by a worker.
				settle(t, system, consumer.Request{Job: run.Job, Loader: "one"})
			}
			if tt.harm != nil {
				paths, _ := filepath.Glob(filepath.Join(folder.Path, tt.files))
				for _, path := range paths {
					if err := tt.harm(path); err != nil {
						t.Fatal(err)
					}
				}
			}
			feed := open(t, system, consumer.Request{Job: run.Job, Loader: "one", From: tt.from, Epochs: 1})
			_, err := drain(t, feed)
			jobtest.RequireError(t, err, tt.phrases...)
			if _, again := feed.Next(t.Context()); !errors.Is(again, err) {
				t.Errorf("the next call gave %v", again)
			}
		})
	}
}

func TestARankOutsideTheWorldIsRefused(t *testing.T) {
	folder := corpus(t, 2)
	_, err := start(t, folder, false).Consumer.Open(consumer.Request{Job: folder.Open(pairs).Job, Rank: 1})
	jobtest.RequireError(t, err, "rank 1", "world of 1")
}

func TestCloseEndsFeedsAndLeavesNothing(t *testing.T) {
	folder, temp := corpus(t, 4), t.TempDir()
	t.Setenv("TMPDIR", temp)
	system := start(t, folder, false)
	req := consumer.Request{Job: folder.Open(pairs).Job}
	feed := open(t, system, req)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := feed.Next(impatient); !errors.Is(err, context.Canceled) {
		t.Fatalf("Next with an ended context: %v", err)
	}
	if b, err := feed.Next(t.Context()); err != nil || b.Step != 0 {
		t.Fatalf("Next after that: step %d, %v", b.Step, err)
	}
	if left, _ := os.ReadDir(temp); len(left) != 1 || !strings.HasPrefix(left[0].Name(), "speechfeed-") {
		t.Fatalf("the temporary folder holds %v", left)
	}
	system.Close()
	_, nextErr := feed.Next(t.Context())
	_, openErr := system.Consumer.Open(req)
	if left, _ := os.ReadDir(temp); len(left) > 0 || !errors.Is(nextErr, consumer.ErrClosed) || !errors.Is(openErr, consumer.ErrClosed) {
		t.Errorf("after Close: files %v, Next %v, Open %v", left, nextErr, openErr)
	}
}
