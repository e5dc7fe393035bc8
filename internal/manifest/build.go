package manifest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/rng"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	// Probing mostly waits for storage, so more tasks run than there are cores.
	tasksPerCore = 8
	// Checking every file would make opening a large corpus slow, so a cached catalog
	// checks this many audio files, evenly spread, and as many unreadable ones.
	sampledWitnesses = 1024
	maxNotes         = 20
)

// builder takes the tasks' results in the manifests' order and writes the catalog.
type builder struct {
	Options
	writer *catalog.Writer

	mu         sync.Mutex
	header     catalog.Header
	extraNotes int

	keyCounts         map[uint64]uint32
	repeats           int
	unreadableWatched int
	sample            []string
	rows, stride      int
}

func build(ctx context.Context, path string, corpus Corpus, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &builder{Options: options, writer: catalog.NewWriter(path), keyCounts: map[uint64]uint32{}, stride: 1}
	defer b.writer.Close()
	for _, data := range corpus.Data {
		b.header.Manifests = append(b.header.Manifests, storage.Resolve(corpus.Root, data.Path))
	}

	tasks := make(chan *task, tasksPerCore*runtime.GOMAXPROCS(0))
	var scanErr error
	go func() {
		defer close(tasks)
		scanErr = b.scanAll(ctx, corpus, tasks)
	}()
	var err error
	for t := range tasks {
		<-t.done
		if err == nil {
			if err = b.take(ctx, t); err != nil {
				cancel()
			}
		}
	}
	// A task's error comes from an earlier line than the scan's.
	if err != nil {
		return err
	}
	if scanErr != nil {
		return scanErr
	}
	return b.commit(ctx)
}

func (b *builder) scanAll(ctx context.Context, corpus Corpus, tasks chan<- *task) error {
	for i, data := range corpus.Data {
		s := &scan{ctx: ctx, store: b.Store, builder: b, tasks: tasks, root: corpus.Root, path: b.header.Manifests[i], manifest: uint32(i)}
		if err := s.run(data); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) take(ctx context.Context, t *task) error {
	for i := range t.results {
		result := &t.results[i]
		if result.err == nil {
			result.err = b.add(&result.row, t.scan.uniqueKeys)
		}
		if result.err == nil {
			continue
		}
		err := fmt.Errorf("%s: %w", b.header.Describe(result.row.Origin, result.row.Key), result.err)
		if !leavesOut(err) {
			return err
		}
		b.writer.AddUnreadable(err.Error())
		if file, ok := errors.AsType[*fileError](err); ok && b.unreadableWatched < sampledWitnesses {
			b.unreadableWatched++
			b.watch(ctx, file.path)
		}
	}
	return t.err
}

func (b *builder) add(row *catalog.Row, uniqueKeys bool) error {
	hash := rng.Hash(row.Key)
	row.Repeat = b.keyCounts[hash]
	b.keyCounts[hash]++
	if row.Repeat > 0 {
		if uniqueKeys {
			return errors.New("an earlier line has the same key: rename or remove one")
		}
		b.repeats++
	}
	b.sampleFiles(row)
	return b.writer.Add(row)
}

// sampleFiles keeps the files of every stride-th row, and doubles the stride when it has too many.
func (b *builder) sampleFiles(row *catalog.Row) {
	if b.rows++; b.rows%b.stride != 0 {
		return
	}
	for _, cell := range row.Cells {
		if cell.Kind != catalog.Text && (len(b.sample) == 0 || b.sample[len(b.sample)-1] != cell.Source.Path) {
			b.sample = append(b.sample, cell.Source.Path)
		}
	}
	if len(b.sample) > sampledWitnesses {
		half := len(b.sample) / 2
		for i := range half {
			b.sample[i] = b.sample[2*i]
		}
		b.sample, b.stride = b.sample[:half], 2*b.stride
	}
}

// watch makes the catalog stale once path changes, appears or disappears.
func (b *builder) watch(ctx context.Context, path string) {
	info, _ := b.Store.Stat(ctx, path)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.header.Witnesses = append(b.header.Witnesses, catalog.Witness{Path: path, Info: info})
}

func (b *builder) note(note string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case slices.Contains(b.header.Notes, note):
	case len(b.header.Notes) == maxNotes:
		b.extraNotes++
	default:
		b.header.Notes = append(b.header.Notes, note)
	}
}

func (b *builder) commit(ctx context.Context) error {
	for _, path := range b.sample {
		b.watch(ctx, path)
	}
	if b.extraNotes > 0 {
		b.header.Notes = append(b.header.Notes, fmt.Sprintf("indexing had %d more notes like these", b.extraNotes))
	}
	if b.repeats > 0 {
		b.header.Notes = append(b.header.Notes, fmt.Sprintf("%d utterances repeat an earlier key; each is delivered", b.repeats))
	}
	return b.writer.Commit(b.header)
}
