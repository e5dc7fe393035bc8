// Package pool measures a pool of real daemons, as processes on loopback. Each benchmark fails if it misses its target.
//
//	go test ./bench/pool -bench . -benchtime 1x -timeout 1h
package pool

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

var watched = flag.Duration("watch", 20*time.Second, "how long each pool is measured")

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		cluster.Main(m)
	}
}

const sampleRate = 16000

// writeJob returns a job of so many rows, each of so many samples, with the given lines.
func writeJob(folder *jobtest.Folder, name string, rows, samples int, lines ...string) string {
	const files = 50
	for i := range min(rows, files) {
		folder.WriteSpeech(fmt.Sprintf("%s/%d.wav", name, i), sampleRate, samples)
	}
	manifest := make([]string, rows)
	for i := range manifest {
		manifest[i] = fmt.Sprintf(`{"key": "u%d", "wav": "%s/%d.wav", "duration": %g}`, i, name, i%files, float64(samples)/sampleRate)
	}
	folder.WriteLines(name+".list", manifest...)
	return folder.WriteLines(name+".yaml", append(lines, fmt.Sprintf("data: {path: %s.list, trust_lengths: true, sample_rate: %d}", name, sampleRate))...)
}

// A pool is one coordinator, its workers and its consumers.
type pool struct {
	*cluster.Cluster
	b *testing.B
	// daemons has all its processes by their roles, etcd and NATS included.
	daemons map[string][]*cluster.Process
	sockets []string
}

func newPool(b *testing.B, folder *jobtest.Folder, workers, consumers int) *pool {
	c := cluster.New(b, folder.Path)
	c.LogLevel = "info"
	p := &pool{Cluster: c, b: b, daemons: map[string][]*cluster.Process{"etcd": {c.Etcd}, "NATS": {c.NATS}, "coordinator": {c.Coordinator()}}}
	for range workers {
		p.daemons["worker"] = append(p.daemons["worker"], c.Worker())
	}
	for i := range consumers {
		p.sockets = append(p.sockets, fmt.Sprint(c.Socket, i))
		p.daemons["consumer"] = append(p.daemons["consumer"], c.ConsumerAt(p.sockets[i]))
	}
	return p
}

// open returns a feed whose epoch is planned.
func (p *pool) open(request socket.Request) *socket.Client {
	client, err := socket.Open(p.b.Context(), p.sockets[0], request)
	if err == nil {
		p.b.Cleanup(func() { client.Close() })
		_, err = client.Epoch(p.b.Context())
	}
	if err != nil {
		p.b.Fatal(err)
	}
	return client
}

func (p *pool) take(client *socket.Client, steps int) (last socket.Batch) {
	for range steps {
		var err error
		if last, err = client.Next(p.b.Context()); err != nil {
			p.b.Fatal(err)
		}
	}
	return last
}

// cpuSeconds returns what each role has used so far, and their sum.
func (p *pool) cpuSeconds() (byRole map[string]float64, total float64) {
	byRole = map[string]float64{}
	for role, processes := range p.daemons {
		for _, process := range processes {
			seconds := process.CPUTime().Seconds()
			byRole[role], total = byRole[role]+seconds, total+seconds
		}
	}
	return byRole, total
}

// A training is ranks that pull batches as fast as they can, spread over all consumers.
type training struct {
	taken []atomic.Int64
	// started counts down as ranks get their first batch, or fail.
	started sync.WaitGroup
}

func (p *pool) train(job string, ranks int) *training {
	t := &training{taken: make([]atomic.Int64, ranks)}
	ctx, stop := context.WithCancel(p.b.Context())
	var running sync.WaitGroup
	p.b.Cleanup(running.Wait)
	p.b.Cleanup(stop)
	t.started.Add(ranks)
	for rank := range ranks {
		running.Go(func() {
			started := sync.OnceFunc(t.started.Done)
			defer started()
			request := socket.Request{Job: job, Rank: rank, WorldSize: ranks, RunID: job, Owner: "the benchmark"}
			client, err := socket.Open(ctx, p.sockets[rank*len(p.sockets)/ranks], request)
			if err == nil {
				defer client.Close()
				client.Timeout = cluster.Patience
			}
			for err == nil {
				_, err = client.Next(ctx)
				t.taken[rank].Add(1)
				started()
			}
			if ctx.Err() == nil {
				p.b.Errorf("rank %d: %v", rank, err)
			}
		})
	}
	return t
}

// watch returns a function that gives the batches since this call: those of all ranks, and of the slowest.
func (t *training) watch() func() (all, slowest float64) {
	before := make([]int64, len(t.taken))
	for rank := range before {
		before[rank] = t.taken[rank].Load()
	}
	return func() (all, slowest float64) {
		since := make([]float64, len(before))
		for rank := range since {
			since[rank] = float64(t.taken[rank].Load() - before[rank])
			all += since[rank]
		}
		return all, slices.Min(since)
	}
}

// twoSeconds is a job of batches of one row of two seconds.
func twoSeconds(folder *jobtest.Folder, name string) string {
	return writeJob(folder, name, 400_000, 2*sampleRate, "batch: {size: 1}")
}

// BenchmarkOverload has 4 workers and 8 consumers. The targets are set for 1,024 ranks.
func BenchmarkOverload(b *testing.B) {
	folder := jobtest.NewFolder(b)
	job, ofSixteen := twoSeconds(folder, "job"), 0.0
	parent := b // A miss is its failure, since a failed benchmark shows no figures.
	for _, ranks := range []int{16, 128, 1024, 4096} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			p := newPool(b, folder, 4, 8)
			p.open(socket.Request{Job: job}).Close() // This indexes the data, as `speechfeed index` would before a large run.
			_, idle := p.cpuSeconds()
			start, t := time.Now(), p.train(job, ranks)
			t.started.Wait()
			lastFirst := time.Since(start)
			_, started := p.cpuSeconds()
			time.Sleep(*watched / 4)

			batches := t.watch()
			rolesBefore, before := p.cpuSeconds()
			time.Sleep(*watched)
			all, slowest := batches()
			roles, after := p.cpuSeconds()
			rate, slowestShare := all/(after-before), slowest/(all/float64(ranks))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate, "batches/CPU-s")
			b.ReportMetric(slowestShare, "slowest/mean")
			b.ReportMetric(lastFirst.Seconds(), "s-to-all-first-batches")
			b.ReportMetric(float64(strings.Count(p.daemons["coordinator"][0].Output(), "taking lanes")), "moves")
			for role := range roles {
				b.ReportMetric((roles[role]-rolesBefore[role])/all*1e6, role+"-µs/batch")
			}
			b.Logf("%.1f CPU seconds until all first batches, and %.2f cores while watched", started-idle, (after-before)/watched.Seconds())
			if ranks == 16 {
				ofSixteen = rate
			}
			if ranks == 1024 && (rate < 0.7*ofSixteen || slowestShare < 0.5 || lastFirst > 10*time.Second) {
				parent.Errorf("%.0f batches a CPU second against %.0f for 16 ranks, the slowest rank at %.2f of the mean, and all first batches after %v: "+
					"the targets are 70%%, 0.5 and 10 s", rate, ofSixteen, slowestShare, lastFirst)
			}
		})
	}
}

// BenchmarkSharing overloads a pool with jobs of 16, 64 and 256 ranks, whose batches cost the workers the same.
func BenchmarkSharing(b *testing.B) {
	folder := jobtest.NewFolder(b)
	p := newPool(b, folder, 4, 8)
	var trainings []*training
	for _, ranks := range []int{16, 64, 256} {
		job := writeJob(folder, fmt.Sprint("job", ranks), 100_000, 2*sampleRate, "batch: {size: 8}", "stages: [{resample: {rate: 48000}}, {fbank: {bins: 8}}]")
		p.open(socket.Request{Job: job}).Close()
		trainings = append(trainings, p.train(job, ranks))
	}
	var batches []func() (float64, float64)
	for _, t := range trainings {
		t.started.Wait()
	}
	for _, t := range trainings {
		batches = append(batches, t.watch())
	}
	time.Sleep(*watched)
	shares := make([]float64, len(batches))
	for i := range shares {
		shares[i], _ = batches[i]()
		b.ReportMetric(shares[i], fmt.Sprintf("batches-of-%d-ranks", len(trainings[i].taken)))
	}
	b.ReportMetric(0, "ns/op")
	if slices.Min(shares) < 0.7*slices.Max(shares) {
		b.Errorf("the jobs got %v batches, and the target is 70%% of the most", shares)
	}
}

// BenchmarkWideNeighbour times an epoch alone, and while a job of 4,096 rows a batch is open. It then takes that job's batches.
func BenchmarkWideNeighbour(b *testing.B) {
	const steps = 2000
	folder := jobtest.NewFolder(b)
	plain, wide := writeJob(folder, "plain", steps, sampleRate, "batch: {size: 1}"), writeJob(folder, "wide", 100*4096, 160, "batch: {size: 4096}")
	p := newPool(b, folder, 2, 1)
	p.open(socket.Request{Job: wide}).Close()
	cost := func(job string, steps int) float64 {
		client := p.open(socket.Request{Job: job, Epochs: 1})
		defer client.Close()
		_, before := p.cpuSeconds()
		p.take(client, steps)
		_, after := p.cpuSeconds()
		return after - before
	}
	alone := cost(plain, steps)
	opened := p.open(socket.Request{Job: wide, Hold: true})
	beside := cost(plain, steps)
	opened.Close()

	dump := cluster.Spawn(b, "speechfeed", "dump", wide, "--out", b.TempDir(), "--cache", folder.Cache)
	if dump.Wait() != 0 {
		b.Fatal("dump failed")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(alone, "CPU-s-alone")
	b.ReportMetric(beside, "CPU-s-beside")
	b.ReportMetric(cost(wide, 100)/dump.CPUTime().Seconds(), "wide/dump")
	if beside > 1.5*alone {
		b.Errorf("the epoch took %.1f CPU seconds beside the open job, and %.1f alone", beside, alone)
	}
}

// BenchmarkHugeBatches shows the consumer's peak memory for one feed of 250 MiB batches, beyond what it has when idle.
func BenchmarkHugeBatches(b *testing.B) {
	const boundMiB = 2*64 + 250
	folder := jobtest.NewFolder(b)
	job := writeJob(folder, "huge", 50*20, 250<<20/2/50, "batch: {size: 50}")
	p := newPool(b, folder, 1, 1)
	consumer := p.daemons["consumer"][0]
	idle := consumer.Memory("VmRSS")
	last := p.take(p.open(socket.Request{Job: job}), 10)
	peak := consumer.Memory("VmHWM") - idle
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(last.Payload))/(1<<20), "MiB/batch")
	b.ReportMetric(peak, "peak-MiB")
	if peak > boundMiB {
		b.Errorf("the peak is %.0f MiB, and the bound %d", peak, boundMiB)
	}
}

// BenchmarkResumePoints shows what the coordinator's memory gains from 32 feeds that resume at different steps of one epoch.
func BenchmarkResumePoints(b *testing.B) {
	folder := jobtest.NewFolder(b)
	job := writeJob(folder, "long", 100_000, 160, "batch: {size: 1}", "cycle: 30")
	p := newPool(b, folder, 1, 1)
	coordinator := p.daemons["coordinator"][0]
	idle := coordinator.Memory("VmRSS")
	request := socket.Request{Job: job, Loader: "one"}
	first := p.open(request)
	one := coordinator.Memory("VmRSS") - idle
	for range 32 {
		request.From = p.take(first, 1).After
		p.open(request)
	}
	more := coordinator.Memory("VmRSS") - idle - one
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one, "MiB-for-one")
	b.ReportMetric(more, "MiB-for-32-more")
	if more > one/2 {
		b.Errorf("one feed took %.0f MiB, and 32 more took %.0f", one, more)
	}
}
