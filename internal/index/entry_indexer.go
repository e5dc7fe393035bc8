package index

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/manifest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// An entryIndexer serves the readers of one entry of a job's data. It is a [manifest.Indexer].
type entryIndexer struct {
	*recordingStore
	builder *builder
	// journal is the manifest's own, so it also serves other jobs that list that manifest.
	journal *catalog.Journal
	number  catalog.EntryID
	tasks   chan<- task
}

// A task is some rows that are being made, with the entry of the job's data that lists them.
type task struct {
	entry catalog.EntryID
	wait  func() *manifest.Rows
}

// readEntry returns when all of an entry's tasks have started. Its journal stays open and locked until they have ended.
func (b *builder) readEntry(ctx context.Context, entry *manifest.Entry, tasks chan<- task) error {
	path := filepath.Join(b.CacheDir, catalogsFolder, fmt.Sprintf("%016x.v%d.journal", fingerprint(entry.Root, entry.Name), catalog.Version))
	b.use(filepath.Base(path))
	held, err := lock(ctx, path, b.Log, b.progressWriter.update)
	if err != nil {
		return err
	}
	journal, err := catalog.OpenJournal(path, b.Rebuild)
	if err != nil {
		return errors.Join(err, held.Close())
	}
	b.progressWriter.locks.Store(held.Name(), nil)
	wait, err := manifest.Read(ctx, entry, &entryIndexer{recordingStore: b.files, builder: b, journal: journal, number: entry.Number, tasks: tasks})
	b.scans.Go(func() {
		defer held.Close()
		defer b.progressWriter.locks.Delete(held.Name())
		var err error
		// A scan that failed, or that trusts its manifest, has not asked for all that is worth keeping.
		if complete := wait(); complete && !entry.Data.Lengths {
			err = journal.Prune()
		}
		if err := errors.Join(err, journal.Close()); err != nil {
			b.Log.Warn("the next index will read some headers again", "because", err)
		}
	})
	return err
}

// Open opens one of the files that rows name.
func (e *entryIndexer) Open(ctx context.Context, path string) (storage.File, error) {
	return e.open(ctx, path, e.openerOf(path))
}

// OpenWhole opens a file that many rows depend on.
func (e *entryIndexer) OpenWhole(ctx context.Context, path string) (storage.File, error) {
	e.watch(ctx, path)
	return e.openerOf(path)(ctx, path)
}

// openerOf spares a server the bytes of a file that an earlier scan has opened, since the journal will mostly answer for it.
func (e *entryIndexer) openerOf(path string) opener {
	if pathname.IsURL(path) {
		key := fingerprint(path)
		if e.journal.Recall(key, func([]byte) bool { return true }) {
			return e.store.OpenUnread
		}
		e.journal.Add(key, nil)
	}
	return e.store.Open
}

// Take queues rows for the builder.
func (e *entryIndexer) Take(wait func() *manifest.Rows) { e.tasks <- task{e.number, wait} }

// Note adds to the catalog's notes.
func (e *entryIndexer) Note(note string) { e.builder.note(note) }

// Flush writes the journal out. Closing it reports a failure again.
func (e *entryIndexer) Flush() { _ = e.journal.Flush() }

// In the journal, a key stands for a question about a file. Its value is a stamp
// of that question and of the file's [storage.Info], the version of ffmpeg if that
// had a say, endOfVersion, and then the answer.
const endOfVersion = 0

// fingerprint hashes values by their text. Files in the cache are named by it, so it must not change within a catalog version.
func fingerprint(parts ...any) uint64 {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return binary.LittleEndian.Uint64(sum[:])
}

// versionStamp stands for one question about one version of a file.
func versionStamp(key uint64, info storage.Info) []byte {
	version := make([]byte, 0, 5*8)
	for _, number := range [...]uint64{key, uint64(info.Size), uint64(info.Modified), uint64(info.Touched), info.Inode} {
		version = binary.LittleEndian.AppendUint64(version, number)
	}
	sum := sha256.Sum256(version)
	return sum[:8:8]
}

// Remember answers from the journal if it can.
func (e *entryIndexer) Remember(file storage.File, path, question string, read func() (manifest.Finding, error)) (answer []byte, err error) {
	key := fingerprint(path, question)
	want := versionStamp(key, file.Info())
	accept := func(value []byte) bool {
		value, same := bytes.CutPrefix(value, want)
		version, value, _ := bytes.Cut(value, []byte{endOfVersion})
		if !same || len(version) > 0 && string(version) != audio.FFmpegVersion() {
			return false
		}
		answer = bytes.Clone(value)
		return true
	}
	if !e.builder.changed[rng.Hash(path)] && e.journal.Recall(key, accept) {
		return answer, nil
	}
	found, err := read()
	if err == nil && !found.Doubtful {
		version := ""
		if found.ByFFmpeg {
			version = audio.FFmpegVersion()
		}
		e.journal.Add(key, slices.Concat(want, []byte(version), []byte{endOfVersion}, found.Answer))
	}
	return found.Answer, err
}
