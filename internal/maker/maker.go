// Package maker turns work orders into batches: it reads the files, runs the stages and collates.
//
//	m := maker.New(j, maker.Options{Store: store})
//	payload, err := m.Make(ctx, epoch.Order(rank, step), nil)
//
// [batch.Decode] reads the payload. It is a pure function of the job and the
// order, so a maker needs no catalog and no plan, and may run in another process
// than the planner. An error that is [Retryable] lies with storage or the
// machine; any other would happen again on every worker.
//
// A batch is made in four steps:
//
//  1. Each row's shapes are predicted from the order. Under trust_lengths, a prober corrects them from the files' headers.
//  2. The payload is laid out for those shapes.
//  3. The rows are read, put through the stages and written into the payload, side by side on the [CPUs].
//     A fetcher requests remote files ahead, and a fileCheck refuses those that changed after indexing.
//  4. If a file proved damaged, a stand-in takes its row's place, and the batch starts again at step 2.
//
// [Maker.Inspect] makes a batch by the same path, and keeps what it learns on the way.
package maker

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// Options say what a maker works with. Only Store is required.
type Options struct {
	Store *storage.Store
	// CPUs bounds the rows that are made at one time. Makers that run side by side should share it. If it is nil, the maker has its own.
	CPUs *CPUs
	// Python calls the functions of the job's stages, each on the CPU that its row holds. If it is nil, such a stage fails.
	Python *runner.Pool
	// OnChange hears of each file that is not as it was indexed, once, and from any goroutine.
	OnChange func(order.Change)
	// Started is when a worker's process started. A worker may join a run with a copy of the data that was made
	// after the job was opened, so a local file that was last written before then does not count as changed.
	Started time.Time
}

// Maker makes the batches of one job. It is safe for concurrent use.
type Maker struct {
	job     *job.Job
	options Options
	changes *changeReporter

	mu sync.Mutex
	// compiled is fitted to the columns of the latest order. They change only if the job is opened again on other data.
	compiled *compiledJob
}

// New returns a maker for a checked job.
func New(j *job.Job, options Options) *Maker {
	if options.CPUs == nil {
		options.CPUs = NewCPUs(runtime.GOMAXPROCS(0))
	}
	return &Maker{job: j, options: options, changes: newChangeReporter(options.OnChange)}
}

// Make returns the order's batch as a payload, in buf if that is large enough.
// In training, a row with bad bytes is replaced by a good one with valid = 0,
// and listed in the batch; in evaluation it is an error, unless the job allows some.
func (m *Maker) Make(ctx context.Context, o order.Order, buf []byte) (payload []byte, err error) {
	return m.MakeOverlapping(ctx, o, &oneBuffer{buf}, func() {})
}

// MakeOverlapping is Make for a caller with more batches to start. It calls onWait,
// from any goroutine and perhaps often, when storage leaves the cores free for another.
// The payload comes from memory, and nothing else that it takes from there is kept.
func (m *Maker) MakeOverlapping(ctx context.Context, o order.Order, memory recycle.Memory, onWait func()) (payload []byte, err error) {
	b, err := m.begin(o, onWait)
	if err != nil {
		return nil, err
	}
	return b.make(ctx, memory)
}

// ReadAhead starts to request the remote files of an order that will be made later, and returns at once. Orders get memory
// for that in turn. What has not been used when ctx ends is dropped. A fault is left for the making of the batch to meet.
func (m *Maker) ReadAhead(ctx context.Context, o order.Order) {
	if b, err := m.begin(o, nil); err == nil {
		b.fetcher.fetchAhead(ctx, b.rows)
	}
}

// begin predicts an order's rows.
func (m *Maker) begin(o order.Order, onWait func()) (*batchMaker, error) {
	compiled, err := m.compiledFor(o.Columns)
	if err != nil {
		return nil, err
	}
	r := compiled.takeRowMaker()
	defer compiled.putRowMaker(r)
	b, err := newBatchMaker(compiled, r.input, o)
	if err != nil {
		return nil, err
	}
	b.check, b.onWait = newFileCheck(o.Index, m.options.Started, m.changes), onWait
	return b, nil
}

func (m *Maker) compiledFor(columns []catalog.Column) (*compiledJob, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.compiled == nil || !slices.Equal(m.compiled.Columns, columns) {
		p, err := order.Compile(m.job, columns)
		if err != nil {
			return nil, err
		}
		m.compiled = newCompiledJob(p, m.options)
	}
	return m.compiled, nil
}

// LayOut returns a payload of the size that an order's batch will have, in buf if that is large enough.
// It reads no file, so the tensors hold whatever buf did.
func LayOut(p *order.Program, o order.Order, buf []byte) (payload []byte, err error) {
	b, err := newBatchMaker(&compiledJob{Program: p}, p.NewInput(), o)
	if err != nil {
		return nil, err
	}
	return b.allocate(&oneBuffer{buf})
}

// oneBuffer is the memory of a caller that makes batches one after another in the same buffer.
// Only that caller's goroutine uses it.
type oneBuffer struct{ free []byte }

func (m *oneBuffer) Get(n int) []byte {
	if cap(m.free) < n {
		return make([]byte, 0, n+n/8) // The spare room saves growing again for a batch that is a little larger.
	}
	b := m.free[:0]
	m.free = nil
	return b
}

func (m *oneBuffer) Put(b []byte) { m.free = b }
