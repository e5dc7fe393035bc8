package maker

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	// fetchBytesPerCPU bounds what a job's rows hold between their requests and their decoding.
	fetchBytesPerCPU = 32 << 20
	// minRowBytes is the least that a row counts for, which bounds the requests in flight.
	minRowBytes = 256 << 10
	// maxRowBytes is the largest first request. A decoder asks for the rest as it goes.
	maxRowBytes = 8 << 20
	// headerBytes covers a file's headers, and tagBytes the pictures in some.
	headerBytes = 32 << 10
	tagBytes    = 256 << 10
)

// A fetcher requests a row's remote files before the row takes a CPU, so that many
// requests are in flight and no CPU waits for a server. It is safe for concurrent use.
type fetcher struct {
	store      *storage.Store
	ahead      *readAhead
	cpus       *CPUs
	recordings *recordingCache
	// columns counts the values that come from a row's own columns.
	columns int
	// memory counts the bytes of the rows from their first request until they are made.
	// Each job has its own, so that a server that is down holds up no other job.
	memory *semaphore.Weighted
	// cacheID names the job's blocks in the disk cache, or is 0 if it keeps none.
	// It is random, since a file may change between two runs.
	cacheID uint64
}

// newFetcher keeps blocks in the disk cache only under a window of shards. In a global shuffle they would not be read again.
func newFetcher(store *storage.Store, cpus *CPUs, recordings *recordingCache, p *order.Program) *fetcher {
	bytes := fetchBytesPerCPU * int64(cpus.count())
	f := &fetcher{store: store, cpus: cpus, recordings: recordings, columns: len(p.Columns), memory: semaphore.NewWeighted(bytes)}
	f.ahead = newReadAhead(store, f.memory, bytes/2)
	if p.Job.Batch.ShardWindow > 0 {
		f.cacheID = rand.Uint64() | 1
	}
	return f
}

// serves reports whether a row reads from a server.
func (f *fetcher) serves(row Row) bool { return slices.ContainsFunc(row.Reads, f.isRemote) }

// isRemote reports whether a read needs a server. An inline array, and padding, need no file at all.
func (f *fetcher) isRemote(read order.Read) bool {
	return read.Inline == "" && read.Length > 0 && f.store.IsRemote(read.Path)
}

// reserve waits until there is memory for a row. The caller calls release once the row is made.
func (f *fetcher) reserve(ctx context.Context, row *Row) (release func(), err error) {
	var bytes int64
	for k := range row.Reads {
		if source := &row.Reads[k].Source; f.isRemote(row.Reads[k]) {
			size, whole := FirstRead(source)
			bytes += size
			if !whole {
				// It will wait again in the middle of decoding, with its samples and what it has read ahead.
				bytes += 4*int64(source.Length) + 2*minRowBytes
			}
		}
	}
	bytes = min(max(bytes, minRowBytes), maxRowBytes)
	return func() { f.memory.Release(bytes) }, f.memory.Acquire(ctx, bytes)
}

// fetch returns an entry for each of the row's reads: a file with its first bytes, or nil where the read is left
// to the row's maker. The caller closes the files, even after an error. A later request for more of a file gives up slot's CPU.
func (f *fetcher) fetch(ctx context.Context, row *Row, check *fileCheck, slot *cpuSlot) ([]storage.File, error) {
	files := make([]storage.File, len(row.Reads))
	if row.Zeros {
		return files, nil
	}
	f.cpus.idle.change(0, 1)
	defer f.cpus.idle.change(0, -1)
	for k, want := range f.wants(row) {
		want.Wait = slot.readWithoutCPU
		var err error
		if files[k], err = f.ahead.fetch(ctx, want); err != nil {
			return files, check.classify(want.Path, err)
		}
	}
	return files, nil
}

// fetchAhead starts the requests of rows that are still to come. It drops what they have not taken when ctx ends.
func (f *fetcher) fetchAhead(ctx context.Context, rows []Row) {
	var wants []storage.Want
	for i := range rows {
		// What a declared row needs is known only from its files' headers.
		if row := &rows[i]; !row.Zeros && !row.declared() {
			for _, want := range f.wants(row) {
				wants = append(wants, want)
			}
		}
	}
	f.ahead.add(ctx, wants)
}

// wants goes through the first requests of a row, each with the index of its read.
func (f *fetcher) wants(row *Row) iter.Seq2[int, storage.Want] {
	return func(yield func(int, storage.Want) bool) {
		for k := range row.Reads {
			if read := &row.Reads[k]; f.isRemote(*read) && !f.recordings.serves(row, read) && !yield(k, f.want(read)) {
				return
			}
		}
	}
}

func (f *fetcher) want(read *order.Read) storage.Want {
	source := &read.Source
	// The request starts at a tar member's header, which is checked along with its content.
	size, _ := FirstRead(source)
	want := storage.Want{Path: source.Path, Offset: source.CheckedFrom(), Size: source.Offset - source.CheckedFrom() + size, Version: source.Modified}
	// Recordings and partners are drawn from anywhere, so their blocks would only push the shards' out of the disk cache.
	if isOwn := read.Value != order.Absent && read.Value < f.columns; isOwn && f.cacheID != 0 {
		// Feeds of one job may read different versions of a file, and each needs blocks of its own. The shift keeps the result odd, and so not 0.
		want.Share = f.cacheID ^ uint64(source.Modified+source.FileSize)<<1
	}
	return want
}

// FirstRead returns how many bytes to ask for at a source's offset, and whether that is all of it.
// Of a recording much longer than the row it asks for the headers, and the decoder seeks from there.
func FirstRead(source *catalog.Source) (size int64, whole bool) {
	sampleBytes := int64(4)
	if source.PCM16 == 1 {
		sampleBytes = 2
	} else if isArray := source.Encoding != 0; isArray {
		sampleBytes = 8
	}
	// No codec needs more for the row's samples than they take uncompressed.
	uncompressed := int64(source.Length) * int64(source.Width) * sampleBytes
	switch {
	case source.Size <= uncompressed+tagBytes:
		size = source.Size
	case source.Start == 0:
		size = uncompressed + headerBytes
	default:
		size = headerBytes
	}
	size = min(size, maxRowBytes)
	return size, size == source.Size
}
