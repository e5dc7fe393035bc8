package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/base/bug"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const rowsPerTask = 64

// A scan is one pass over one manifest or folder. Three kinds of goroutine share it:
//
//   - The reader's walks the manifest in order, and queues a function for each row.
//   - Each task runs up to rowsPerTask of those functions, which open files and emit rows.
//   - The indexer's takes the tasks' rows in the order in which the tasks were started.
//
// The indexer holds only so many tasks, so the reader cannot run far ahead. A
// reader sets a scan's fields before its first row, and tasks only read them.
type scan struct {
	ctx     context.Context
	indexer Indexer
	// path is the manifest or folder; root is where the paths that it lists start.
	path, root string
	// listing is the file whose lines the rows are numbered by.
	listing string
	// onlyUnder, if set, names the folder of a split. The rows whose files lie in no such folder are of other splits.
	onlyUnder string
	// uniqueKeys, set before the first row, makes a repeated key an error.
	uniqueKeys bool
	// clips is used only by [task.wait], and so by one goroutine, in the rows' order.
	clips *clipCheck

	// kept and trust are those of the job's data entry.
	kept  []keptColumn
	trust job.Trust
	// entry and the fields after it are shared by the scans of all the files that it stands for.
	entry        *Entry
	arrays       *arrayFiles
	segmentFiles *segmentFiles
	*taskQueue
}

// A taskQueue turns the work of all the scans of one entry into tasks.
type taskQueue struct {
	// pending is the next task's work, which all belongs to one scan. Only the reader's goroutine touches it.
	pending []func(*task) error
	// running counts the tasks that have not ended, and failed says that one has ended with an error.
	running sync.WaitGroup
	failed  atomic.Bool
	// share is how much of the manifest has been read, where that is known.
	share float64
	// taken is the task whose rows the indexer was given last. Only [task.wait] touches it.
	taken *task
	// spareResults holds the *[]Result of tasks that the indexer is done with. Their cells are most of what a row allocates.
	spareResults sync.Pool
}

// A task makes some rows. It runs beside other tasks, and its rows keep their place in the catalog.
type task struct {
	scan *scan
	// Rows is the task's own until done is closed, and then the indexer's.
	Rows
	done chan struct{}
	// lastAudio is the file that the task described last, which the next row often names again.
	lastAudio catalog.Source
	// spareFields is room for the fields of the row that is being made. No result refers to it.
	spareFields record
	// offer is that of the row that is being emitted.
	offer offer
}

// run reads all that an entry's path stands for, in order.
func (s *scan) run(data job.Data) error {
	paths, err := s.expand(data.Path)
	for i := 0; i < len(paths) && err == nil; i++ {
		s.share = float64(i) / float64(len(paths))
		if path := s.resolve(paths[i]); s.isAudioFile(data, path, len(paths) == 1) {
			err = s.queueFile(path, keyOfPath(paths[i]))
		} else {
			err = s.within(path, func(one *scan) error { return one.read(data) })
		}
	}
	s.flush()
	return err
}

// within reads one of the files that make up s.path, as a scan of its own.
func (s *scan) within(path string, read func(*scan) error) error {
	s.flush()
	inner := *s
	inner.path, inner.listing, inner.clips = path, path, new(clipCheck)
	defer inner.flush()
	return read(&inner)
}

// withinEach reads each of the files, in order.
func (s *scan) withinEach(paths []string, read func(*scan) error) error {
	for _, path := range paths {
		if err := s.within(path, read); err != nil {
			return err
		}
	}
	return nil
}

// read hands s.path to the reader of its format.
func (s *scan) read(data job.Data) (err error) {
	switch folder, inner, err := s.folderOfSplit(data); {
	case err != nil:
		return err
	case folder != "":
		return s.within(folder, func(split *scan) error { return split.read(inner) })
	}
	if data.Format == "" {
		if data.Format, err = s.formatOf(data); err != nil {
			return err
		}
		if split, named := data.Options[splitOption]; named && !slices.Contains(formatsWithSplits, data.Format) {
			folders, _ := s.subfolders(s.path) // It has just been listed.
			return errChooseSplit(s.path, fmt.Sprint(split), folders)
		}
	}
	if data.ByFormat != nil {
		data = data.AsFormat(data.Format)
		s.kept = keptColumnsOf(&data)
	}
	options, err := format.Options(data.Format, data.Options)
	if err != nil {
		return fmt.Errorf("%s is of the format %s: %w", s.path, data.Format, err)
	}
	return formats[data.Format].newReader(options).read(s)
}

// enqueue queues a little work, such as one line's, to share a task with its neighbours.
func (s *scan) enqueue(work func(*task) error) error {
	s.pending = append(s.pending, work)
	if len(s.pending) == rowsPerTask {
		s.flush()
	}
	return s.ctx.Err()
}

// enqueueAlone queues much work, such as a shard's, and starts it.
func (s *scan) enqueueAlone(work func(*task) error) error {
	s.pending = append(s.pending, work)
	s.flush()
	return s.ctx.Err()
}

// flush starts a task on the pending work. It blocks while the indexer has too many tasks to wait for.
func (s *scan) flush() {
	t, works := &task{scan: s, done: make(chan struct{}), Rows: Rows{Share: s.share}, spareFields: record{}}, s.pending
	s.pending = make([]func(*task) error, 0, rowsPerTask)
	s.indexer.Take(t.wait)
	s.running.Go(func() {
		defer close(t.done)
		if spare, ok := s.spareResults.Get().(*[]Result); ok {
			t.Results = (*spare)[:0]
		}
		for _, work := range works {
			t.Err = s.ctx.Err()
			if t.Err == nil {
				t.Err = t.do(work)
			}
			if t.Err != nil {
				s.failed.Store(true)
				break
			}
		}
		s.indexer.Flush()
	})
}

func (t *task) do(work func(*task) error) (err error) {
	defer bug.ToError(&err)
	return work(t)
}

// wait returns the task's rows once they are all made. The indexer calls it for one task after
// another, so this is the one place that sees all rows in order, and knows when the last were used.
func (t *task) wait() *Rows {
	if earlier := t.scan.taken; earlier != nil && earlier.Results != nil {
		t.scan.spareResults.Put(&earlier.Results)
	}
	t.scan.taken = t
	<-t.done
	for i := range t.Results {
		if result := &t.Results[i]; result.Err == nil {
			result.Err = t.scan.clips.check(result.claim, result.Row.Line)
		}
	}
	t.Listing, t.UniqueKeys = t.scan.listing, t.scan.uniqueKeys
	return &t.Rows
}

// emit adds the row that fill and the kept columns complete; line is 0 in a folder. If fill fails
// for a file's sake (see probe.LeavesOut) the row is listed as unreadable, and any
// other error fails the index. Either way the message names the line and key.
func (t *task) emit(line int, key string, fill func(row *catalog.Row) error) {
	t.Results = slices.Grow(t.Results, 1)[:len(t.Results)+1]
	added, origin := t.lastResult(), catalog.Origin{Manifest: t.scan.entry.Number, Line: uint32(line)}
	*added = Result{Row: catalog.Row{Key: escapeInvalid(key), Origin: origin, Cells: added.Row.Cells[:0]}}
	t.offer = offer{}
	added.Err = fill(&added.Row)
	if added.Err == nil {
		added.Err = t.addKept(&added.Row)
	}
}

// passOver counts a row that is no part of the data, in place of emitting it. The reason is the same for all rows of one cause.
func (t *task) passOver(reason string) { t.PassedOver = append(t.PassedOver, reason) }

// lastResult returns the row that is being emitted, or that just was.
func (t *task) lastResult() *Result { return &t.Results[len(t.Results)-1] }

// escapeInvalid writes each byte that is not UTF-8 as \xNN. JSON would make them all alike, and so the keys too.
func escapeInvalid(key string) string {
	if utf8.ValidString(key) {
		return key
	}
	var escaped []byte
	for key != "" {
		char, size := utf8.DecodeRuneInString(key)
		if char == utf8.RuneError && size == 1 {
			escaped = fmt.Appendf(escaped, `\x%02x`, key[0])
		} else {
			escaped = append(escaped, key[:size]...)
		}
		key = key[size:]
	}
	return string(escaped)
}

// note tells the user of something that indexing passed over or did for them.
func (s *scan) note(message string, args ...any) {
	s.indexer.Note(fmt.Sprintf(message, args...))
}

// listedIn makes messages name a folder's rows by the lines of this file. It must come before the first row.
func (s *scan) listedIn(path string) {
	s.listing = path
	// A pattern keeps its name, as no one file holds all of its rows.
	if strings.HasPrefix(path, s.entry.Name) {
		s.entry.Name = path
	}
}

// openOnce calls open for the first who asks for key. The others wait for its result, and mu is not held meanwhile.
func openOnce[K comparable, V any](mu *sync.Mutex, opened map[K]func() (V, error), key K, open func() (V, error)) (V, error) {
	mu.Lock()
	if opened[key] == nil {
		opened[key] = sync.OnceValues(open)
	}
	get := opened[key]
	mu.Unlock()
	return get()
}
