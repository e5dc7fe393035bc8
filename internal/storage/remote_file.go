package storage

import (
	"context"
	"io"
	"io/fs"
	"math/bits"
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	// A request reads minReadAhead bytes, and more each time that reading goes on forwards.
	minReadAhead = 64 << 10
	maxReadAhead = 2 << 20
	// A decoder that seeks in a fetched file wants little of it, and often steps back.
	maxFetchedReadAhead = 256 << 10
	lookBehind          = 16 << 10
	// keptAheads bounds what an open file holds, in its longest reads ahead.
	keptAheads = 2
)

// Want is the part of a remote file that a reader is sure to need.
type Want struct {
	Path         string
	Offset, Size int64
	// Version is the [Info.Modified] that the reader expects, if it knows. It spares the request a redirect that was followed before.
	Version int64
	// Share, if it is not 0, reads whole blocks through the disk cache. Readers
	// with the same number share them, and so must expect one version of the file.
	Share uint64
	// Wait, if set, must run each later read that the file cannot answer from memory.
	Wait func(read func())
}

// Fetch opens a remote file and reads the wanted bytes, with one request. The rest is read on demand.
// An unpacked copy that is on this host after all is opened here.
func (s *Store) Fetch(ctx context.Context, want Want) (File, error) {
	if s.mayAskFor(want.Path) && !s.lacksCopy(ctx, want.Path) {
		return withBackend(ctx, s, want.Path, backend.open)
	}
	file, err := s.remote.fetch(ctx, want, minReadAhead, maxFetchedReadAhead)
	if err != nil {
		return nil, storageError(want.Path, err)
	}
	return file, nil
}

// A heldRange is bytes of a file that are held in memory.
type heldRange struct {
	offset int64
	data   []byte
}

func (p heldRange) end() int64 { return p.offset + int64(len(p.data)) }

// from returns what the range has from offset on.
func (p heldRange) from(offset int64) []byte {
	if offset < p.offset || offset >= p.end() {
		return nil
	}
	return p.data[offset-p.offset:]
}

// A remoteFile serves reads from the bytes that it holds, and asks the server for the others. All its
// bytes are of one version of the file: a response with another version fails the read with [ErrChanged].
type remoteFile struct {
	ctx    context.Context
	remote *remote
	want   Want
	// info is the version that the first response had.
	info Info
	// maxAhead bounds ahead.
	maxAhead int64

	mu sync.Mutex
	// wanted is what the first request brought. It lies in buffer, which is nil once the file is closed.
	wanted heldRange
	buffer *[]byte
	// held is what later requests brought, the latest last.
	held []heldRange
	// ahead is how many bytes the last request asked for, at least.
	ahead int64
}

func (r *remote) fetch(ctx context.Context, want Want, ahead, maxAhead int64) (File, error) {
	f := &remoteFile{ctx: ctx, remote: r, want: want, maxAhead: maxAhead, ahead: ahead, buffer: getBuffer(max(want.Size, 1))}
	n, info, err := f.request(*f.buffer, want.Offset)
	if err != nil {
		f.Close()
		return nil, err
	}
	f.info, f.wanted = info, heldRange{want.Offset, (*f.buffer)[:n]}
	f.want.Version = info.Modified
	return f, nil
}

func (f *remoteFile) request(p []byte, offset int64) (int, Info, error) {
	if !pathname.IsURL(f.want.Path) {
		return f.remote.store.readCopyAt(f.ctx, f.want.Path, p, offset)
	}
	if f.want.Share != 0 && f.remote.cache != nil {
		return f.remote.readBlocks(f.ctx, f.want, p, offset)
	}
	return f.remote.readAt(f.ctx, f.want.Path, f.want.Version, p, offset)
}

func (f *remoteFile) Info() Info { return f.info }

// Unchanged has nothing to check, since each read compares the version of its answer.
func (f *remoteFile) Unchanged() error { return nil }

func (f *remoteFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.buffer != nil {
		putBuffer(f.buffer)
	}
	f.buffer, f.wanted, f.held = nil, heldRange{}, nil
	return nil
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, storageError(f.want.Path, fs.ErrInvalid)
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= f.info.Size {
			return n, io.EOF
		}
		copied := f.copyHeld(p[n:], at)
		if copied == 0 {
			fresh, err := f.readAround(at, int64(len(p)-n))
			if err != nil {
				return n, storageError(f.want.Path, err)
			}
			copied = copy(p[n:], fresh.from(at))
		}
		n += copied
	}
	return n, nil
}

func (f *remoteFile) copyHeld(p []byte, offset int64) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range slices.Backward(f.held) {
		if data := r.from(offset); data != nil {
			return copy(p, data)
		}
	}
	return copy(p, f.wanted.from(offset))
}

// readAround reads a range that holds offset, and keeps it.
func (f *remoteFile) readAround(offset, length int64) (fresh heldRange, err error) {
	start, end := f.span(offset, length)
	fresh = heldRange{start, make([]byte, end-start)}
	var now Info
	read := func() { _, now, err = f.request(fresh.data, start) }
	if f.want.Wait != nil {
		f.want.Wait(read)
	} else {
		read()
	}
	if err != nil {
		return heldRange{}, err
	}
	if now != f.info {
		return heldRange{}, ErrChanged
	}
	f.keep(fresh)
	return fresh, nil
}

// span reads further ahead while reads follow one another, even with gaps, as a tar's headers do.
func (f *remoteFile) span(offset, length int64) (start, end int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.wanted
	if len(f.held) > 0 {
		last = f.held[len(f.held)-1]
	}
	if gap := offset - last.end(); gap >= 0 && gap < f.maxAhead/2 {
		start, f.ahead = offset, min(4*f.ahead, f.maxAhead)
	} else {
		start, f.ahead = max(0, offset-min(lookBehind, f.ahead)), min(4*f.ahead, minReadAhead)
	}
	length = min(length, BlockBytes)
	f.ahead = max(f.ahead, min(length, minReadAhead))
	return start, min(offset+max(length, f.ahead), f.info.Size)
}

// keep holds a new range, and drops the oldest ones that no longer fit.
func (f *remoteFile) keep(fresh heldRange) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = append(f.held, fresh)
	room := keptAheads*f.maxAhead - int64(len(fresh.data))
	for i := len(f.held) - 2; i >= 0; i-- {
		room -= int64(len(f.held[i].data))
		if room < 0 {
			f.held = slices.Delete(f.held, 0, i+1)
			return
		}
	}
}

// buffers holds slices by the logarithm of their capacity.
var buffers [64]sync.Pool

func getBuffer(size int64) *[]byte {
	class := bits.Len64(uint64(size - 1))
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func putBuffer(buffer *[]byte) { buffers[bits.Len(uint(cap(*buffer)-1))].Put(buffer) }
