package embedded

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/coordinator"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startPoolThatFailsOver returns a consumer, and a function that replaces the leader by one with an empty cache.
// The pool has no worker until then, so every batch is made from the second leader's orders.
func startPoolThatFailsOver(t *testing.T) (c *consumer.Consumer, failOver func()) {
	s, log, store := new(System), hclog.NewNullLogger(), storage.Unrestricted()
	caches := []string{t.TempDir(), t.TempDir()}
	t.Cleanup(s.Close)
	bus, err := s.startNATS(t.Context(), log)
	check(t, err)
	etcd, err := s.startEtcd(t.Context(), log)
	check(t, err)
	startCoordinator := func(cache string) {
		s.run(func(ctx context.Context) {
			coordinator.Run(ctx, coordinator.Options{Etcd: etcd, Bus: bus, Store: store, CacheDir: cache, Log: log})
		})
	}
	startCoordinator(caches[0])
	stopLeader := s.stops[len(s.stops)-1]
	c = consumer.Start(consumer.Options{Etcd: etcd, Bus: bus, Dialer: bus.Dialer, Log: log})
	s.stops = append(s.stops, c.Close)
	return c, func() {
		stopLeader()
		startCoordinator(caches[1])
		s.run(func(ctx context.Context) {
			worker.Run(ctx, worker.Options{Etcd: etcd, Bus: bus, Store: store, Log: log})
		})
	}
}

func TestAFeedDoesNotFollowANewLeaderToChangedFiles(t *testing.T) {
	speech := func(seed uint64) []byte { return audiotest.WAV(8000, audiotest.Speech(seed, 8000, 4000)) }
	lateEdit := speech(1)
	lateEdit[len(lateEdit)-2] ^= 0x40
	for _, tt := range []struct {
		name  string
		after []byte
		// age is that of the new file's time. The first file is two hours old.
		age     time.Duration
		wantErr string
	}{
		{"a node's own copy, from before the job", speech(1), time.Hour, ""},
		{"other speech of the same length and time", speech(2), 2 * time.Hour, "a file holds other bytes"},
		{"an edit far from the header", lateEdit, -time.Hour, "a file was written after the job was opened"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			folder, now := jobtest.NewFolder(t), time.Now()
			check(t, os.Chtimes(folder.Write("a.wav", speech(1)), now, now.Add(-2*time.Hour)))
			folder.WriteLines("data.list", `{"key": "a", "wav": "a.wav"}`)
			run := folder.Open("data: data.list\nmode: test\nbatch: {size: 1}")

			c, failOver := startPoolThatFailsOver(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			feed, err := c.Open(consumer.Request{Job: run.Job})
			check(t, err)
			_, err = feed.Epoch(ctx)
			check(t, err)
			check(t, os.Chtimes(folder.Write("a.wav", tt.after), now, now.Add(-tt.age)))
			failOver()

			_, err = feed.Next(ctx)
			if tt.wantErr == "" {
				check(t, err)
			} else {
				jobtest.RequireError(t, err, tt.wantErr)
			}
		})
	}
}
