// Package worker makes the batches of the lanes that are leased to it.
//
// Call [Run] in each worker. It makes only what a consumer wants, and holds a bounded number
// of bytes. It goes on with the leases and orders that it has while etcd or the coordinator is away.
//
// Package queue takes all decisions. This one follows the leases in etcd and sends heartbeats (worker.go),
// links each group to its consumer and to the leader (link.go), and makes the batches (produce.go).
package worker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/speechfeed/speechfeed/internal/base/refcount"
	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/lease"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// DefaultMemory is that of [Options.Memory].
const DefaultMemory = 1 << 30

// Options configures a worker. Those up to Log are required.
type Options struct {
	Etcd  *lease.Client
	Bus   *control.Bus
	Store *storage.Store
	Log   hclog.Logger
	// CPUs is shared by the makers of all jobs. If it is nil, the worker has one for each core.
	CPUs *maker.CPUs
	// Shortcut reaches a consumer in this process.
	Shortcut *transport.Shortcut
	// Memory bounds the batches that wait to be sent or confirmed, beyond one for each feed and core.
	Memory int
	// Python calls the functions of the jobs' stages. It may be nil.
	Python *runner.Pool
	// PythonFingerprint is that of Python, in a pool whose daemons may differ.
	PythonFingerprint string
	// FFmpeg is the version of ffmpeg, if it has one.
	FFmpeg string
	// Drain is the longest wait, once Run's context ends, for other workers to take over.
	Drain time.Duration
	// Expose is called once, with the function that returns the worker's sample for its metrics.
	Expose func(func() status.Worker)
}

// abilities returns what the worker can make. A job's needs are matched against them.
func (o Options) abilities() message.Abilities {
	return message.Abilities{message.OutputVersion: strconv.Itoa(order.OutputVersion), message.FFmpeg: o.FFmpeg, message.Python: o.PythonFingerprint}
}

type worker struct {
	Options
	// id lasts as long as the process.
	id      string
	started time.Time
	// Groups share one maker for each job digest, and one connection for each server.
	makers refcount.Map[string, *maker.Maker]
	conns  refcount.Map[message.Broker, *sharedConn]
	// mayHaveWork wakes one idle goroutine of produce, which wakes the next if it finds a step.
	mayHaveWork wake.Signal
	// tasks has the goroutines that Run waits for.
	tasks    sync.WaitGroup
	counters counters
	// overlapped counts the bytes of the batches that wait for storage.
	overlapped *semaphore.Weighted

	// mu guards the queue, with its groups and tasks, and links.
	mu    sync.Mutex
	queue *queue.Queue
	links map[*queue.Group]*link
}

var unsafeInName = regexp.MustCompile(`[^0-9A-Za-z-]`)

// Run works until ctx ends and the worker has drained.
func Run(ctx context.Context, opts Options) {
	opts.Memory, opts.CPUs = cmp.Or(opts.Memory, DefaultMemory), cmp.Or(opts.CPUs, maker.NewCPUs(runtime.GOMAXPROCS(0)))
	host, _ := os.Hostname() // It only helps a reader to find the machine.
	w := &worker{
		Options: opts, id: unsafeInName.ReplaceAllString(host, "-") + "-" + lease.NewID()[:8], started: time.Now(),
		mayHaveWork: wake.New(), overlapped: semaphore.NewWeighted(int64(opts.Memory / 2)), links: map[*queue.Group]*link{},
	}
	w.queue = queue.New(w.id, opts.Memory, transport.ChunkSize, rand.New(rand.NewPCG(rand.Uint64(), 0)))
	w.conns.Close = (*sharedConn).Close
	defer w.expose()()
	defer w.Bus.ShowLife(w.id)()

	// Work goes on after ctx has ended, until the lanes are handed over or Drain is up.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(opts.Drain, end) })()
	// A second batch fills the cores that the first one's last rows leave idle.
	for range max(2, runtime.GOMAXPROCS(0)) {
		w.tasks.Go(func() { w.produce(life) })
	}
	record := message.Worker{Cores: runtime.GOMAXPROCS(0), Abilities: opts.abilities()}
	registry := w.Etcd.WorkerRegistry(w.id)
	registry.PutWorker(record)
	w.tasks.Go(func() { registry.Run(life, func() { w.Log.Info("joined", "worker", w.id, "cores", record.Cores) }) })
	w.tasks.Go(func() {
		w.Etcd.WatchLeases(life, w.id, w.takeLeases)
		w.update(w.queue.Close)
	})
	for ticks, drain := time.Tick(message.HeartbeatInterval), ctx.Done(); life.Err() == nil; {
		select {
		case <-life.Done():
		case <-ticks:
		case <-drain:
			drain, record.Draining = nil, true
			w.counters.draining.Store(true)
			w.Log.Info("draining")
			registry.PutWorker(record)
		}
		groups := w.tick()
		if record.Draining && groups == 0 {
			end()
		}
	}
	w.tasks.Wait()
	w.makers.Wait()
	w.conns.Wait()
}

// tick sends a heartbeat, and returns the number of groups that the worker serves.
func (w *worker) tick() (groups int) {
	w.mu.Lock()
	beat, groups := w.queue.Tick(time.Now()), len(w.queue.Groups())
	w.mu.Unlock()
	w.Bus.Heartbeats().Send(beat)
	return groups
}

func (w *worker) takeLeases(r message.Records) {
	w.update(func() {
		for _, g := range slices.Clone(w.queue.Groups()) {
			if r.Whole && r.Leases[message.LeaseKey{Worker: w.id, Group: g.ID}] == nil {
				w.queue.SetLease(g.ID, "", nil)
			}
		}
		for key, held := range r.Leases {
			added := w.queue.SetLease(key.Group, w.Bus.Name(key.Group), held)
			if added != nil {
				w.startLink(added)
			}
		}
	})
}

// update alters the queue under the lock, and then wakes a goroutine to look for work.
func (w *worker) update(alter func()) {
	w.mu.Lock()
	alter()
	w.mu.Unlock()
	w.mayHaveWork.Notify()
}
