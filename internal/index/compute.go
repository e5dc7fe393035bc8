package index

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/python"
	"github.com/speechfeed/speechfeed/internal/python/runner"
)

const (
	// computedVersion is raised when a function and its inputs would give other columns.
	computedVersion = 2
	// A child gets at most rowsPerCall rows at a time, and fewer in a small corpus, so that every core has work to the end.
	rowsPerCall   = 256
	callsPerChild = 16
)

// Compute joins the columns that the job's Python functions make to its catalog.
//
// Those of one function are a catalog of their own beside it. Its name covers the function's
// file and code, its arguments, its input columns and, if it draws, the seed. So it is never stale, and is made only if it is missing.
func Compute(ctx context.Context, c *catalog.Catalog, j *job.Job, pool *runner.Pool, options Options) error {
	if options.Progress == nil {
		options.Progress = func(Progress) {}
	}
	stored := fmt.Sprint(c.Digest, c.Files.Digest)
	// origins has, for each column that has been computed, the digest of its catalog.
	origins := map[string]string{}
	for _, computation := range j.Computations() {
		if c.Len() == 0 {
			break
		}
		inputs, err := newComputeInputs(c, &computation, origins, options.Store)
		if err != nil {
			return fmt.Errorf("%s: %w", computation.Function().Call, err)
		}
		m := &computer{Options: options, function: computation.Function(), to: computation.To, inputs: inputs, pool: pool.Fresh()}
		computed, err := m.open(ctx, stored+inputs.digest(origins), j.Seed)
		m.pool.Close()
		if err != nil {
			return err
		}
		c.Join(computed)
		for _, column := range computed.Columns {
			origins[column.Name] = computed.Digest
		}
	}
	return nil
}

// A computer makes the columns of one function.
type computer struct {
	Options
	function *python.Function
	to       job.Keep
	inputs   *computeInputs
	// pool is its own, so that its children have imported the code that is on disk now, and give their memory back afterwards.
	pool *runner.Pool
	// drew says that a call has drawn random numbers, so that the columns hold for one seed only.
	drew atomic.Bool

	mu    sync.Mutex
	notes []string
}

// note keeps the first few messages for the user. It is safe for concurrent use.
func (m *computer) note(note string) {
	const most = 4
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.notes) < most {
		m.notes = append(m.notes, note)
	}
}

// open returns the columns from the cache, once this process or another has made them.
func (m *computer) open(ctx context.Context, inputsDigest string, seed int64) (*catalog.Catalog, error) {
	f := m.function
	code, err := m.pool.DigestOfCode(ctx, f, m.note)
	if err != nil {
		return nil, err
	}
	m.inputs.seed = uint64(seed)
	// The file's path counts, since two copies of one file may each read what lies beside them.
	ingredients := fmt.Appendf(nil, "%d %q %s %s %s %v", computedVersion, f.Path, f.Identity(), code, inputsDigest, m.results())
	path := fmt.Sprintf("%s.computed-%.16x", m.inputs.catalog.Path(), sha256.Sum256(ingredients))
	seededPath := fmt.Sprintf("%s-%x", path, m.inputs.seed)
	if cached := m.openCached(seededPath, path); cached != nil {
		return cached, nil
	}
	held, err := lock(ctx, path, m.Log, m.Progress)
	if err != nil {
		return nil, fmt.Errorf("cannot write the cache: %w: set --cache or SPEECHFEED_CACHE to a writable folder", err)
	}
	defer held.Close()
	if cached := m.openCached(seededPath, path); cached != nil {
		return cached, nil
	}
	progress := &progressWriter{report: m.Progress, store: m.Store}
	progress.locks.Store(held.Name(), nil)
	defer progress.start()()
	if err := m.write(ctx, seededPath, progress); err != nil {
		return nil, err
	}
	if m.drew.Load() {
		return catalog.Open(seededPath)
	}
	return openForAnySeed(seededPath, path)
}

// openForAnySeed opens columns that were made without a draw, after giving them the name that holds no seed.
func openForAnySeed(seededPath, path string) (*catalog.Catalog, error) {
	// Where locks do not reach other hosts, one of them may have renamed the same file first.
	if err := os.Rename(seededPath, path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return catalog.Open(path)
}

func (m *computer) openCached(paths ...string) *catalog.Catalog {
	if m.Rebuild {
		return nil
	}
	for _, path := range paths {
		// One that is missing or damaged is made anew.
		if cached, err := catalog.Open(path); err == nil {
			return cached
		}
	}
	return nil
}

func (m *computer) results() (results []python.Value) {
	for _, column := range m.to {
		results = append(results, python.Value{Name: column.Name, Type: python.Type(column.Type)})
	}
	return results
}

// A computedPart is the cells of some consecutive rows.
type computedPart struct {
	rows []catalog.Row
	err  error
}

// write computes parts side by side, and takes them in order, so an error is that of the first row that fails.
func (m *computer) write(ctx context.Context, path string, progress *progressWriter) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	total := m.inputs.catalog.Len()
	size := max(1, min(rowsPerCall, total/(callsPerChild*m.pool.Size())))
	parts := make(chan chan computedPart, 2*m.pool.Size())
	go func() {
		defer close(parts)
		for from := 0; from < total && ctx.Err() == nil; from += size {
			part := make(chan computedPart, 1)
			parts <- part
			go func() {
				rows, err := m.computePart(ctx, catalog.RowID(from), min(size, total-from))
				part <- computedPart{rows, err}
			}()
		}
	}()
	writer, done := catalog.NewWriter(path), 0
	defer writer.Close()
	// After an error the parts are still drained, since they read the catalog, which the caller will close.
	for ready := range parts {
		part := <-ready
		if err == nil {
			err = part.err
		}
		for i := 0; i < len(part.rows) && err == nil; i++ {
			err = writer.Add(&part.rows[i])
		}
		if err != nil {
			cancel()
			continue
		}
		done += len(part.rows)
		progress.update(Progress{Utterances: done, Share: float64(done) / float64(total), Function: m.function.Call})
	}
	if err != nil {
		return err
	}
	if done < total {
		return ctx.Err()
	}
	return writer.Commit(catalog.Header{Notes: m.notes})
}

// computePart calls the function for those of so many rows that have its inputs.
func (m *computer) computePart(ctx context.Context, first catalog.RowID, count int) ([]catalog.Row, error) {
	rows := make([]catalog.Row, count)
	var calls []python.Row
	var called []catalog.RowID
	for row := first; row < first+catalog.RowID(count); row++ {
		call, unfit, err := m.inputs.of(ctx, row)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", m.inputs.catalog.Describe(row), err)
		case unfit != "":
			rows[row-first].Cells = m.unfitCells(unfit)
		default:
			calls, called = append(calls, call), append(called, row)
		}
	}
	if calls == nil {
		return rows, nil
	}
	outcomes, err := m.pool.Compute(ctx, m.function, calls, m.results(), m.note)
	if failed, ok := errors.AsType[*runner.RowError](err); ok {
		return nil, fmt.Errorf("%s: %w", m.inputs.catalog.Describe(called[failed.Index]), err)
	}
	for i, row := range called {
		if outcomes[i].Drew {
			m.drew.Store(true)
		}
		if rows[row-first].Cells, err = m.cellsOf(outcomes[i]); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", m.inputs.catalog.Describe(row), m.function.Call, err)
		}
	}
	return rows, nil
}

func (m *computer) unfitCells(reason string) (cells []catalog.Cell) {
	for _, column := range m.to {
		cells = append(cells, catalog.Cell{Column: catalog.Column{Name: column.Name, Kind: kindsByPythonType[python.Type(column.Type)]}, Unfit: reason})
	}
	return cells
}

func (m *computer) cellsOf(outcome runner.Outcome) (cells []catalog.Cell, err error) {
	switch {
	case outcome.Unreadable != "":
		return m.unfitCells(shown(outcome.Unreadable)), nil
	case outcome.Values == nil:
		return m.unfitCells(catalog.LeftOut("for which " + m.function.Name() + " returned None")), nil
	}
	cells = m.unfitCells("")
	for i := range cells {
		err = errors.Join(err, fillCell(&cells[i], &outcome.Values[i]))
	}
	return cells, err
}
