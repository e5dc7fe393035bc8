package manifest

import (
	"context"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const rowsPerTask = 64

// A scan is one pass over one manifest or folder. A reader walks it in order,
// and leaves the slow work on each row to tasks that run side by side.
type scan struct {
	ctx   context.Context
	store *storage.Store
	// path is the manifest or folder; root is where the paths that it lists start.
	path, root string
	// uniqueKeys, set before the first row, makes a repeated key an error.
	uniqueKeys bool

	trust    Trust
	manifest uint32
	builder  *builder
	tasks    chan<- *task
	pending  []func(*task) error
}

// A task makes some rows. It runs beside other tasks, and its rows keep their place in the catalog.
type task struct {
	scan    *scan
	results []result
	err     error
	done    chan struct{}

	lastAudio catalog.Source
}

type result struct {
	row catalog.Row
	err error
}

func (s *scan) run(data Data) (err error) {
	if data.Format == "" {
		if data.Format, err = s.recognise(); err != nil {
			return err
		}
	}
	r, err := data.reader()
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	s.trust = data.Trust
	defer s.flush()
	return r.read(s)
}

// soon queues a little work, such as one line's, to share a task with its neighbours.
func (s *scan) soon(work func(*task) error) error {
	if s.pending = append(s.pending, work); len(s.pending) == rowsPerTask {
		s.flush()
	}
	return s.ctx.Err()
}

// apart queues much work, such as a shard's, and starts it.
func (s *scan) apart(work func(*task) error) error {
	s.pending = append(s.pending, work)
	s.flush()
	return s.ctx.Err()
}

func (s *scan) flush() {
	t, works := &task{scan: s, done: make(chan struct{})}, s.pending
	s.pending = nil
	s.tasks <- t
	go func() {
		defer close(t.done)
		for _, work := range works {
			if t.err = s.ctx.Err(); t.err != nil {
				return
			}
			if t.err = work(t); t.err != nil {
				return
			}
		}
	}()
}

// emit adds the row that fill completes; line is 0 in a folder. If fill fails
// for a file's sake (see leavesOut) the row is listed as unreadable, and any
// other error fails the index. Either way the message names the line and key.
func (t *task) emit(line int, key string, fill func(row *catalog.Row) error) {
	row := catalog.Row{Key: key, Origin: catalog.Origin{Manifest: t.scan.manifest, Line: uint32(line)}}
	err := fill(&row)
	t.results = append(t.results, result{row, err})
}

// resolve makes a path that a manifest lists absolute.
func (s *scan) resolve(path string) string { return storage.Resolve(s.root, path) }

// open opens a file that the catalog depends on as a whole, such as a manifest or a shard.
func (s *scan) open(path string) (storage.File, error) {
	s.builder.watch(s.ctx, path)
	return s.store.Open(s.ctx, path)
}

// list lists a folder that the catalog depends on.
func (s *scan) list(folder string) ([]storage.Entry, error) {
	s.builder.watch(s.ctx, folder)
	return s.store.List(s.ctx, folder)
}

// note tells the user of something that indexing passed over or did for them.
func (s *scan) note(format string, args ...any) { s.builder.note(fmt.Sprintf(format, args...)) }
