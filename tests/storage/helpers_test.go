// Package storage_test runs jobs on data that lies on servers.
package storage_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/daemon/embedded"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const rate = 16000

// writeShards writes shards.list and its tars, whose members take turns at the clips.
func writeShards(t testing.TB, f *jobtest.Folder, shards, members int, extension string, clips ...[]byte) {
	t.Helper()
	var names []string
	for shard := range shards {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for i := shard * members; i < (shard+1)*members; i++ {
			clip := clips[i%len(clips)]
			err := archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("u%d.%s", i, extension), Size: int64(len(clip))})
			if _, written := archive.Write(clip); cmp.Or(err, written) != nil {
				t.Fatal(err, written)
			}
		}
		if err := archive.Close(); err != nil {
			t.Fatal(err)
		}
		names = append(names, fmt.Sprintf("shards/%04d.tar", shard))
		f.Write(names[shard], packed.Bytes())
	}
	f.WriteLines("shards.list", names...)
}

func flacClips(samples ...int) (clips [][]byte) {
	for _, n := range samples {
		clips = append(clips, audiotest.FLAC(rate, audiotest.Speech(uint64(n), rate, n)))
	}
	return clips
}

func under(root, job string) string { return fmt.Sprintf("root: %q\n%s", root, job) }

// A pool is a whole system, with the store and the CPUs that its worker counts on.
type pool struct {
	*embedded.System
	store *storage.Store
	cpus  *maker.CPUs
}

// openFeed serves a job through a whole system, with a disk cache.
func openFeed(t testing.TB, f *jobtest.Folder, run *jobtest.Run) (*consumer.Feed, pool) {
	t.Helper()
	store := storage.Unrestricted()
	if err := store.UseDiskCache(t.TempDir(), ""); err != nil {
		t.Fatal(err)
	}
	cpus := maker.NewCPUs(runtime.GOMAXPROCS(0))
	system, err := embedded.Start(t.Context(), embedded.Options{Store: store, CPUs: cpus, CacheDir: f.Cache})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(system.Close)
	feed, err := system.Consumer.Open(consumer.Request{Job: run.Job})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(feed.Close)
	return feed, pool{system, store, cpus}
}

func take(t testing.TB, feed *consumer.Feed, steps int) (batches []*batch.Batch) {
	t.Helper()
	for range steps {
		got, err := feed.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		made, err := batch.Decode(bytes.Clone(got.Payload))
		got.Release()
		if err != nil {
			t.Fatal(err)
		}
		batches = append(batches, made)
	}
	return batches
}
