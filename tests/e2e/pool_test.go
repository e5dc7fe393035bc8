package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

var slowRead = flag.Duration("slow-read", 11*time.Second, "how long storage takes over one file in TestASlowReadIsWaitedOut")

// hookedStore serves 40 files over HTTP, and calls hook, once that is set, before each read of u07.wav, which has so many samples.
func hookedStore(t *testing.T, samples int) (c *cluster.Cluster, job string, hook *atomic.Pointer[func(*http.Request)]) {
	folder, hook := jobtest.NewFolder(t), new(atomic.Pointer[func(*http.Request)])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if do := hook.Load(); do != nil && r.URL.Path == "/u07.wav" {
			(*do)(r)
		}
		http.FileServer(http.Dir(folder.Path)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	var lines []string
	for i := range 40 {
		folder.WriteSpeech(fmt.Sprintf("u%02d.wav", i), 16000, cmp.Or(map[int]int{7: samples}[i], 32000+i))
		lines = append(lines, fmt.Sprintf(`{"key": "u%02d", "wav": "%s/u%02[1]d.wav"}`, i, server.URL))
	}
	folder.WriteLines("data.list", lines...)
	c = cluster.New(t, folder.Path+","+server.URL)
	c.Coordinator()
	c.Consumer()
	return c, folder.WriteLines("job.yaml", "data: data.list", "mode: valid", "batch: {size: 2}"), hook
}

// openIndexed returns a feed whose data the coordinator has read.
func openIndexed(t *testing.T, c *cluster.Cluster, req socket.Request) *socket.Client {
	t.Helper()
	client, err := socket.Open(t.Context(), c.Socket, req)
	if err == nil {
		t.Cleanup(func() { client.Close() })
		client.Timeout = cluster.Patience
		_, err = client.Epoch(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func pullUntilFailure(t *testing.T, feed *socket.Client) <-chan error {
	failure := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_, err = feed.Next(t.Context())
		}
		failure <- err
	}()
	return failure
}

// awaitNoticeOfRead waits until a worker that makes a step alone has said that it reads. Until then, the consumer takes it to be computing.
func awaitNoticeOfRead(t *testing.T, recorded func() []*nats.Msg, worker *cluster.Process) {
	t.Helper()
	if !strings.Contains(worker.Output(), "making a step alone") {
		return
	}
	id := regexp.MustCompile(`joined: worker=(\S+)`).FindStringSubmatch(worker.Output())[1]
	await(t, "the notice of the read", func() bool {
		return slices.ContainsFunc(recorded(), func(msg *nats.Msg) bool { return strings.Contains(string(msg.Data), id+"is reading its files") })
	})
}

func TestOnlyAStepThatWasComputingIsBlamedForDeaths(t *testing.T) {
	const losses = 5
	for name, tt := range map[string]struct {
		signal            syscall.Signal
		reading, isBlamed bool
	}{
		"killed while computing": {signal: syscall.SIGKILL, isBlamed: true},
		"killed while reading":   {signal: syscall.SIGKILL, reading: true},
		"paused while computing": {signal: syscall.SIGSTOP},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, light, hook := hookedStore(t, 120*16000)
			// No worker lives long enough to finish the long file's features.
			feed := openIndexed(t, c, socket.Request{Job: light, Epochs: 1, Set: []string{"stages=[{fbank: {bins: 8, frame_length: 2000, frame_shift: 0.25}}]"}})
			reads := make(chan context.Context, 64)
			hook.Store(new(func(r *http.Request) {
				reads <- r.Context()
				if tt.reading {
					<-r.Context().Done()
				}
			}))
			notices, failure := recordMessages(t, c.NATSURL, "speechfeed.batch.>"), pullUntilFailure(t, feed)
			for lost := 0; tt.isBlamed || lost < losses; lost++ {
				worker := c.Worker()
				select {
				case read := <-reads:
					if tt.reading {
						awaitNoticeOfRead(t, notices, worker)
					} else {
						<-read.Done()
					}
					time.Sleep(300 * time.Millisecond) // The consumer takes the notice in. A death that it misses costs one more turn.
					// It is made alone only after two deaths.
					worker.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, tt.signal}[min(lost, 2)])
					for len(reads) > 0 {
						<-reads
					}
				case err := <-failure:
					jobtest.RequireError(t, err, "kills the workers", "u07")
					if !tt.isBlamed || strings.Count(err.Error(), ", u") != 1 || lost < 4 {
						t.Errorf("after %d losses: %v", lost, err)
					}
					hook.Store(nil)
					cluster.Train(t, c.Socket, cluster.NewDump(t, light, 1, 1)).Finish()
					return
				}
			}
		})
	}
}

func TestASlowReadIsWaitedOut(t *testing.T) {
	t.Parallel()
	c, job, hook := hookedStore(t, 807)
	dump := cluster.NewDump(t, job, 1, 1)
	openIndexed(t, c, socket.Request{Job: job, Epochs: 1, RunID: t.Name(), Owner: "the test"})
	var reads atomic.Int64
	hook.Store(new(func(r *http.Request) {
		reads.Add(1)
		select {
		case <-r.Context().Done():
		case <-time.After(*slowRead):
		}
	}))
	for range 3 {
		c.Worker()
	}
	cluster.Train(t, c.Socket, dump).Finish()
	// Storage doubles its patience, so a worker tries at most three times.
	t.Logf("the file was asked for %d times", reads.Load())
	if reads.Load() > 9 {
		t.Error("the pool thrashes")
	}
}

func TestAWorkerThatJoinsTakesOverLanesForWhichATrainerWaits(t *testing.T) {
	t.Parallel()
	c, job, hook := hookedStore(t, 807)
	feed := openIndexed(t, c, socket.Request{Job: job})
	hook.Store(new(func(*http.Request) { time.Sleep(300 * time.Millisecond) }))
	c.Worker()
	need(feed.Next(t.Context()))(t)
	c.Worker()
	etcd := c.Client()
	await(t, "both workers to hold lanes", func() bool {
		for range 20 {
			need(feed.Next(t.Context()))(t)
		}
		return need(etcd.Get(t.Context(), "/speechfeed/v2/default/leases/", clientv3.WithPrefix(), clientv3.WithCountOnly()))(t).Count == 2
	})
}

func TestADeadTrainerLeavesNoKey(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	c.Coordinator()
	c.Worker()
	consumer := c.Consumer()
	for _, victim := range []string{"trainer", "host"} {
		// The feed has no last epoch, so it holds leases however much of it the socket takes.
		trainer := openIndexed(t, c, socket.Request{Job: job, RunID: victim, Owner: "the test"})
		c.AwaitSomeKey("/speechfeed/v2/default/leases/")
		if victim == "host" {
			consumer.Kill()
		}
		trainer.Close()     // To the consumer, a killed trainer is a socket that closes without a word.
		c.AwaitKeys("/", 2) // the leader's and the worker's
	}
}
