package embedded

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/coordinator"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker"
)

func TestAFeedKeepsToTheFFmpegThatIndexedIt(t *testing.T) {
	version := audio.FFmpegVersion()
	if version == "" {
		t.Skip("needs ffmpeg")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder := jobtest.NewFolder(t)
	wma, err := os.ReadFile("../../audio/testdata/mono.wma")
	must(err)
	folder.Write("foreign/a.wma", wma)
	folder.WriteSpeech("native/a.wav", 8000, 400)

	s, log, store := new(System), hclog.NewNullLogger(), storage.Unrestricted()
	t.Cleanup(s.Close)
	bus, err := s.startNATS(t.Context(), log)
	must(err)
	etcd, err := s.startEtcd(t.Context(), log)
	must(err)
	s.run(func(ctx context.Context) {
		coordinator.Run(ctx, coordinator.Options{Etcd: etcd, Bus: bus, Store: store, CacheDir: folder.Cache, Log: log})
	})
	addWorker := func(ffmpeg string) {
		s.run(func(ctx context.Context) {
			worker.Run(ctx, worker.Options{Etcd: etcd, Bus: bus, Store: store, Log: log, FFmpeg: ffmpeg})
		})
	}
	s.Consumer = consumer.Start(consumer.Options{Etcd: etcd, Bus: bus, Dialer: bus.Dialer, Log: log})
	s.stops = append(s.stops, s.Consumer.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	open := func(data string) *consumer.Feed {
		feed, err := s.Consumer.Open(consumer.Request{Job: folder.Open("{batch: {size: 1}, data: " + data + "}").Job, Epochs: 1})
		must(err)
		return feed
	}

	addWorker("0.1")
	_, err = open("native").Next(ctx)
	must(err)
	feed := open("foreign")
	for !strings.Contains(feed.WaitReason().Text, "needs ffmpeg "+version+", which no worker has") {
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		_, err := feed.Next(brief)
		cancel()
		if err == nil || ctx.Err() != nil {
			t.Fatalf("with only another ffmpeg the feed ended with %v, and says %q", err, feed.WaitReason().Text)
		}
	}
	addWorker(version)
	_, err = feed.Next(ctx)
	must(err)
}
