package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// await polls until holds does. It is only for states that last.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(cluster.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// corpus gives each of three ranks 80 steps an epoch.
func corpus(t *testing.T) (folder *jobtest.Folder, job string) {
	folder = jobtest.NewFolder(t)
	for i := range 480 {
		folder.WriteSpeech(fmt.Sprintf("audio/u%03d.%s", i, []string{"wav", "flac"}[i%2]), 16000, 2000+7*i)
	}
	return folder, folder.WriteLines("job.yaml", "data: audio", "stages: [{fbank: {bins: 40, dither: 0.1}}]", "batch: {size: 2}")
}

// bulkyCorpus has batches so large that a rank's socket and prefetch hold less than an epoch.
func bulkyCorpus(t *testing.T) (folder *jobtest.Folder, job string) {
	folder, _ = corpus(t)
	return folder, folder.WriteLines("job.yaml", "data: audio", "stages: [{resample: {rate: 128000}}]", "batch: {size: 2}")
}

type pool struct {
	*cluster.Cluster
	coordinator, consumer *cluster.Process
	workers               [2]*cluster.Process
}

func TestEveryRankGetsTheBytesOfDump(t *testing.T) {
	folder, job := bulkyCorpus(t)
	dump := cluster.NewDump(t, job, 3, 3)
	faults := map[string]func(*testing.T, pool, *cluster.Training){
		"no fault":        func(*testing.T, pool, *cluster.Training) {},
		"a killed worker": func(_ *testing.T, p pool, _ *cluster.Training) { p.workers[0].Kill() },
		"a frozen worker": func(_ *testing.T, p pool, tr *cluster.Training) {
			p.workers[0].Signal(syscall.SIGSTOP)
			tr.Take(50)
			p.workers[0].Signal(syscall.SIGCONT)
		},
		"all workers drained and replaced": func(t *testing.T, p pool, _ *cluster.Training) {
			for _, w := range p.workers {
				w.Signal(syscall.SIGTERM)
				if w.Wait() != 0 {
					t.Error("a drained worker's exit status is not 0")
				}
			}
			p.Worker()
		},
		"a killed leader": func(_ *testing.T, p pool, _ *cluster.Training) {
			p.Coordinator()
			p.coordinator.Kill()
		},
		"a restart of NATS": func(_ *testing.T, p pool, _ *cluster.Training) {
			p.NATS.Kill()
			p.NATS.Start()
		},
		"a restart of etcd": func(_ *testing.T, p pool, tr *cluster.Training) {
			p.Etcd.Kill()
			tr.Take(50) // Workers hold their leases without it.
			p.Etcd.Start()
		},
		"leases that expire": func(_ *testing.T, p pool, _ *cluster.Training) {
			frozen := append(p.workers[:], p.coordinator, p.consumer)
			for _, process := range frozen {
				process.Signal(syscall.SIGSTOP)
			}
			p.AwaitEmptyEtcd()
			for _, process := range frozen {
				process.Signal(syscall.SIGCONT)
			}
			p.consumer.Await("lease has expired")
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.New(t, folder.Path)
			workers := [2]*cluster.Process{c.Worker(), c.Worker()} // They come first, so that the leader knows both from its start.
			p := pool{c, c.Coordinator(), c.Consumer(), workers}
			tr := cluster.Train(t, c.Socket, dump)
			tr.Take(10)
			p.coordinator.Await("lanes=32")
			fault(t, p, tr)
			tr.Finish()
		})
	}
}

func TestAWorkerThatCannotReadLeavesItsStepsToAnother(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	c.Coordinator()
	c.Consumer()
	c.Worker()
	withoutAccess := c.WorkerAllowing(t.TempDir())
	dump := cluster.NewDump(t, job, 3, 1)
	// On a busy machine it may lose its steps by being late, before it has given up on one.
	await(t, "the worker to name --allow", func() bool {
		cluster.Train(t, c.Socket, dump).Finish()
		return strings.Contains(withoutAccess.Output(), "--allow")
	})
}

// awaitStall opens feeds of a job until one times out with the phrase, and returns its error.
func awaitStall(t *testing.T, c *cluster.Cluster, job, phrase string) (err error) {
	t.Helper()
	await(t, "a feed to wait with "+phrase, func() bool {
		client := need(socket.Open(t.Context(), c.Socket, socket.Request{Job: job}))(t)
		defer client.Close()
		client.Timeout = 1500 * time.Millisecond
		_, err = client.Next(t.Context())
		t.Log(err)
		return err == nil || strings.Contains(err.Error(), phrase)
	})
	jobtest.RequireError(t, err, phrase)
	return err
}

func TestAStalledFeedSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	consumer := c.Consumer()
	expect := func(phrase string) { _ = awaitStall(t, c, job, phrase) }
	expect("no coordinator answers")
	c.Coordinator()
	expect("no worker is running")
	c.Etcd.Kill()
	expect("etcd is unreachable")
	c.NATS.Kill()
	expect("NATS is unreachable")
	consumer.Signal(syscall.SIGTERM)
	if consumer.Wait() != 0 {
		t.Error("the consumer's exit status is not 0")
	}
}

func TestAnUnreachableServerEndsTheStart(t *testing.T) {
	t.Parallel()
	c, nowhere := cluster.New(t, ""), cluster.FreeAddress(t)
	c.Consumer() // Both servers are up once it listens.
	roles := map[string][]string{
		"coordinator": {"--allow", t.TempDir()}, "worker": {"--allow", t.TempDir()}, "consumer": {"--socket", c.Socket + "2"},
	}
	servers := map[string][]string{
		"cannot reach etcd at http://" + nowhere: {"--etcd", "http://" + nowhere, "--nats", c.NATSURL},
		"cannot reach NATS at nats://" + nowhere: {"--etcd", c.EtcdURL, "--nats", "nats://user:secret@" + nowhere},
	}
	for role, own := range roles {
		for want, args := range servers {
			t.Run(role, func(t *testing.T) {
				t.Parallel()
				status, got := 0, c.EtcdURL
				// On a busy machine even the etcd that is up may miss a short timeout.
				for timeout := time.Second; strings.Contains(got, c.EtcdURL) && timeout < cluster.Patience; timeout *= 2 {
					p := cluster.Spawn(t, role, slices.Concat(own, args, []string{"--connect-timeout", timeout.String()})...)
					status, got = p.Wait(), p.Output()
				}
				if status != 1 || !strings.Contains(got, want) || strings.Count(got, "\n") != 1 || strings.Contains(got, "secret") {
					t.Errorf("status %d and %q, want 1 and one line with %q", status, got, want)
				}
			})
		}
	}
}
