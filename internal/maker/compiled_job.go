package maker

import (
	"sync"

	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// A compiledJob is a program, with what all batches that are made by it share. It is safe for concurrent use.
type compiledJob struct {
	*order.Program
	// tokenValues lists the values that hold the ids of a text and that batches deliver.
	tokenValues []int
	callsPython bool

	store      *storage.Store
	cpus       *CPUs
	python     *runner.Pool
	fetcher    *fetcher
	recordings recordingCache
	// rowMakers holds those that are idle, for the sake of their scratch memory.
	rowMakers sync.Pool
}

func newCompiledJob(p *order.Program, options Options) *compiledJob {
	c := &compiledJob{
		Program: p, tokenValues: p.Collator.Tokens(), callsPython: p.Pipeline.CallsPython(),
		store: options.Store, cpus: options.CPUs, python: options.Python,
	}
	c.fetcher = newFetcher(c.store, c.cpus, &c.recordings, p)
	c.rowMakers.New = func() any { return newRowMaker(c) }
	return c
}

// takeRowMaker returns one that is idle. The caller hands it back with putRowMaker.
func (c *compiledJob) takeRowMaker() *rowMaker { return c.rowMakers.Get().(*rowMaker) }

func (c *compiledJob) putRowMaker(r *rowMaker) { c.rowMakers.Put(r) }
