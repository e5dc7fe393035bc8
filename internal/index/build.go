package index

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/manifest"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	// Probing mostly waits for storage, so more tasks run than there are cores.
	tasksPerCore = 8
	maxNotes     = 20
)

// A builder takes the tasks' results in the manifests' order and writes the catalog. Only the
// goroutine that called [build] changes its fields, except for those under mu, which any task may.
type builder struct {
	Options
	writer         *catalog.Writer
	progressWriter *progressWriter
	files          *recordingStore
	claim          *cachedir.Claim
	// changed holds the hashes of the paths that workers found changed. The journal is not believed about them.
	changed map[uint64]bool
	// usedFFmpeg is set once ffmpeg has measured or refused some audio.
	usedFFmpeg bool

	mu     sync.Mutex
	header catalog.Header
	// extraNotes counts the notes that came after the header had maxNotes.
	extraNotes int
	// uses becomes the header's Uses.
	uses map[string]bool

	// scans counts the entries whose journals are still open.
	scans sync.WaitGroup

	keyCounts keyCounts
	// repeats counts the rows whose key an earlier row has.
	repeats  int
	progress Progress

	// listed counts the rows, readable or not, of each entry of data.
	listed []int

	// endEarly counts the rows whose file is shorter than they say, and firstEarly names the first.
	endEarly   int
	firstEarly string
}

// build writes the catalog at path.
//
// One goroutine reads the entries in order, and sends a task for every few rows. This one takes
// each task's rows when they are ready. After an error it still drains the tasks, so that the
// reader ends and every journal is closed with what it has learnt.
func build(ctx context.Context, path string, corpus Corpus, options Options, progress *progressWriter, claim *cachedir.Claim) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer progress.start()()
	b := &builder{Options: options, progressWriter: progress, claim: claim, uses: map[string]bool{}, writer: catalog.NewWriter(path), listed: make([]int, len(corpus.Data))}
	defer b.writer.Close()
	b.files, b.changed = newRecordingStore(options.Store), readChanges(path)

	tasks := make(chan task, tasksPerCore*runtime.GOMAXPROCS(0))
	var entries []*manifest.Entry
	var scanErr error
	go func() {
		defer close(tasks)
		for i := 0; i < len(corpus.Data) && scanErr == nil; i++ {
			entry := &manifest.Entry{Data: corpus.Data[i], Root: corpus.Root, Channel: corpus.Channel, Number: catalog.EntryID(i), Name: pathname.Resolve(corpus.Root, corpus.Data[i].Path)}
			scanErr = b.readEntry(ctx, entry, tasks)
			entries = append(entries, entry)
		}
	}()
	var err error
	for t := range tasks {
		rows := t.wait()
		if err == nil {
			err = b.take(t.entry, rows)
		}
		if err != nil {
			cancel()
		}
	}
	b.scans.Wait()
	// A task's error comes from an earlier line than the scan's.
	if err != nil {
		return err
	}
	if scanErr != nil {
		return scanErr
	}
	for _, entry := range entries {
		b.header.Manifests = append(b.header.Manifests, entry.Name)
	}
	return b.commit(ctx)
}

// take adds each of the rows to the catalog, or to its list of unreadable ones. An error fails the index.
func (b *builder) take(entry catalog.EntryID, rows *manifest.Rows) error {
	for i := range rows.Results {
		result := &rows.Results[i]
		concealURLs(&result.Row)
		if result.Err == nil {
			result.Err = b.add(&result.Row, rows.UniqueKeys)
		}
		if result.Err == nil && result.EndsEarly {
			b.endEarly++
			if b.endEarly == 1 {
				b.firstEarly = shown(catalog.Describe(rows.Listing, result.Row.Line, result.Row.Key))
			}
		}
		if result.Err == nil {
			continue
		}
		message := shown(catalog.Describe(rows.Listing, result.Row.Line, result.Row.Key) + ": " + result.Err.Error())
		if !probe.LeavesOut(result.Err) {
			return &rowError{message, result.Err}
		}
		b.writer.AddUnreadable(result.Row.Key, message)
		if refusal, ok := errors.AsType[*probe.FFmpegRefusal](result.Err); ok {
			b.usedFFmpeg = true
			b.files.addRefusal(refusal.Source.Path, catalog.ByteRange{Offset: refusal.Source.Offset, Size: refusal.Source.Size})
		}
	}
	for _, reason := range rows.PassedOver {
		if b.header.PassedOver == nil {
			b.header.PassedOver = map[string]int{}
		}
		b.header.PassedOver[reason]++
	}
	b.listed[entry] += len(rows.Results)
	b.progress.Utterances += len(rows.Results)
	b.progress.Share = (float64(entry) + rows.Share) / float64(len(b.listed))
	b.progressWriter.update(b.progress)
	return rows.Err
}

// shown returns a message as one line without secrets, whatever the paths in it hold.
func shown(message string) string { return pathname.Printable(pathname.Redact(message)) }

// A rowError is the fault of a row that fails the index.
type rowError struct {
	message string
	cause   error
}

func (e *rowError) Error() string { return e.message }
func (e *rowError) Unwrap() error { return e.cause }

func (b *builder) add(row *catalog.Row, uniqueKeys bool) error {
	row.Repeat = b.keyCounts.add(rng.Hash(row.Key))
	if row.Repeat > 0 {
		if uniqueKeys {
			return errors.New("an earlier line has the same key: rename or remove one")
		}
		b.repeats++
	}
	for i := range row.Cells {
		b.usedFFmpeg = b.usedFFmpeg || row.Cells[i].Source.FFmpeg == 1 ||
			slices.ContainsFunc(row.Cells[i].Items, func(item catalog.Source) bool { return item.FFmpeg == 1 })
	}
	return b.writer.Add(row)
}

// note keeps a message for the user, once. It is safe for concurrent use.
func (b *builder) note(note string) {
	note = shown(note)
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

// use claims a journal or a version of an archive, for the build and for the catalog. It is safe for concurrent use.
func (b *builder) use(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.uses[name] {
		b.uses[name] = true
		b.claim.Add(groupOf(name))
	}
}

// commit completes the header and puts the catalog in place. All tasks have ended.
func (b *builder) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, dependency := range b.files.dependencies() {
		b.writer.AddDependency(dependency)
	}
	b.header.Uses = slices.Sorted(maps.Keys(b.uses))
	if b.usedFFmpeg {
		b.header.FFmpeg = audio.FFmpegVersion()
	}
	for i, rows := range b.listed {
		if rows == 0 {
			b.note(fmt.Sprintf("%s lists no utterance: check that it is the one meant", b.header.Manifests[i]))
		}
	}
	if b.extraNotes > 0 {
		b.header.Notes = append(b.header.Notes, fmt.Sprintf("indexing had %s like these", plural.Count(b.extraNotes, "more note")))
	}
	if b.endEarly == 1 {
		b.header.Notes = append(b.header.Notes, "1 utterance ends before its manifest says, and has its true length; it is "+b.firstEarly)
	} else if b.endEarly > 1 {
		b.header.Notes = append(b.header.Notes, fmt.Sprintf("%d utterances end before their manifest says, and have their true length; the first is %s", b.endEarly, b.firstEarly))
	}
	if b.repeats > 0 {
		b.header.Notes = append(b.header.Notes, plural.Count(b.repeats, "utterance")+" "+RepeatsNote)
	}
	return b.writer.Commit(b.header)
}

// RepeatsNote ends the note that counts repeated keys.
const RepeatsNote = "will be delivered under a repeated key"
