package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

// compressedJob has far more steps than a consumer holds ahead, and one utterance that takes several messages.
func compressedJob(t *testing.T) (data *jobtest.Folder, job string) {
	audio := jobtest.NewFolder(t)
	for i := range 400 {
		audio.WriteSpeech(fmt.Sprintf("u%03d.wav", i), 16000, 8000+i)
	}
	audio.WriteSpeech("long.wav", 16000, 600_000)
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	if err := errors.Join(archive.AddFS(os.DirFS(audio.Path)), archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	data = jobtest.NewFolder(t)
	data.Write("shard.tar.gz", packed.Bytes())
	return data, data.WriteLines("job.yaml", "data: shard.tar.gz", "batch: {size: 2}")
}

func startLeader(c *cluster.Cluster, cache string) *cluster.Process {
	leader := c.Daemon("coordinator", nil, "--cache", cache)
	leader.Await("leading")
	return leader
}

// rangeRequests carries the workers' requests to the leader for part of a copy.
const rangeRequests = "speechfeed.unpacked.>"

func TestWorkersReadACompressedShardThroughTheLeader(t *testing.T) {
	t.Parallel()
	data, job := compressedJob(t)
	c, cache := cluster.New(t, data.Path), filepath.Join(t.TempDir(), "cache")
	leader := startLeader(c, cache)
	c.Worker()
	c.Consumer()
	requests := recordMessages(t, c.NATSURL, rangeRequests)
	training := cluster.Train(t, c.Socket, cluster.NewDump(t, job, 2, 2))
	training.Take(5)

	// As a new pod does, the next leader starts with an empty cache, while the worker still has orders.
	leader.Kill()
	if err := os.RemoveAll(cache); err != nil {
		t.Fatal(err)
	}
	startLeader(c, cache)
	training.Finish()
	if count := len(requests()); count < 2*401 {
		t.Errorf("the worker has asked for %d ranges, want one for each row at least", count)
	}
}

func TestAWorkerThatSharesTheCacheNeedsNoLeaderForItsCopies(t *testing.T) {
	t.Parallel()
	data, job := compressedJob(t)
	c, cache := cluster.New(t, data.Path), t.TempDir()
	startLeader(c, cache)
	c.Daemon("worker", []string{"SPEECHFEED_CACHE=" + cache}).Await("joined")
	c.Consumer()
	requests := recordMessages(t, c.NATSURL, rangeRequests)
	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 2, 1)).Finish()
	if count := len(requests()); count != 0 {
		t.Errorf("the worker has asked for %d ranges", count)
	}
}

func TestALostCopyFailsTheFeedAndTheCacheStaysClosed(t *testing.T) {
	t.Parallel()
	data, job := compressedJob(t)
	c, cache := cluster.New(t, data.Path), t.TempDir()
	startLeader(c, cache)
	c.Consumer()
	firstError := func(client *socket.Client) error {
		client.Timeout = cluster.Patience
		_, err := client.Next(t.Context())
		return err
	}
	client := openIndexed(t, c, socket.Request{Job: job, WorldSize: 1, Epochs: 1})

	unpacked := filepath.Join(cache, "unpacked")
	pointers, _ := filepath.Glob(filepath.Join(unpacked, "*.name"))
	for i, path := range []string{unpacked, pointers[0]} {
		prying, err := socket.Open(t.Context(), c.Socket, socket.Request{Job: data.WriteLines(fmt.Sprintf("pry%d.yaml", i), "data: "+path, "batch: {size: 2}"), WorldSize: 1})
		if err == nil {
			err = firstError(prying)
			prying.Close()
		}
		jobtest.RequireError(t, err, "--allow")
	}

	if err := os.RemoveAll(unpacked); err != nil {
		t.Fatal(err)
	}
	c.Worker()
	if err := firstError(client); err == nil || !strings.Contains(err.Error(), "this worker lacks the unpacked copy, and the coordinator cannot read it") {
		t.Errorf("got %v, want the lost copy", err)
	}
}
