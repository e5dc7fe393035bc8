package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

// minBlockRoom is what the smallest block counts for, which bounds the index in memory.
const minBlockRoom = 32 << 10

// UseDiskCache lets fetches that share blocks keep them in folder, up to a size such as
// "20GB"; "0" keeps none. Either may be empty, for its default. Call it before the first read.
func (s *Store) UseDiskCache(folder, size string) error {
	capacity, err := humanize.ParseBytes(cmp.Or(size, cachedir.DefaultDiskCacheSize))
	if err != nil || capacity > 1<<60 || capacity != 0 && capacity < 2*BlockBytes {
		return fmt.Errorf("disk-cache-size is %q: give 0, or at least 8MiB with its unit, such as 20GB", size)
	}
	if capacity == 0 {
		return nil
	}
	c := &diskCache{
		capacity: int64(capacity), folder: folder,
		slots: make(chan struct{}, blocksInFlight), blocks: map[blockKey]block{}, fetches: map[blockKey]*blockFetch{},
	}
	c.file = sync.OnceValues(func() (*os.File, error) { return namelessFile(c.settleFolder("")) })
	// The default folder is not touched until a job needs it.
	if folder != "" {
		if _, err := c.file(); err != nil {
			return fmt.Errorf("disk-cache: %w", err)
		}
	}
	s.remote.cache = c
	return nil
}

// OfferCacheFolder places a disk cache that has no folder yet.
func (s *Store) OfferCacheFolder(folder string) {
	if c := s.remote.cache; c != nil {
		c.settleFolder(folder)
	}
}

// settleFolder keeps the first folder that is named.
func (c *diskCache) settleFolder(offered string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.folder = cmp.Or(c.folder, offered)
	return c.folder
}

// namelessFile makes a file whose space is freed when the process ends, however it does.
func namelessFile(folder string) (*os.File, error) {
	folder, err := cachedir.Resolve(folder)
	if err != nil {
		return nil, err
	}
	if err := cachedir.Make(folder); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(folder, "blocks-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// A blockKey names the bytes of a file from index*BlockBytes on, for the readers with one [Want.Share].
type blockKey struct {
	share uint64
	path  string
	index int64
}

type block struct {
	// position counts all bytes that the ring has taken, so it is never used twice.
	position, length int64
	info             Info
}

// A diskCache is a ring of blocks in one file. The oldest give way, which suits a moving window.
//
// A block is listed only once it is wholly written, and is struck off before any of it is
// overwritten. So a reader holds no lock: it checks afterwards that its block is still listed.
type diskCache struct {
	capacity int64
	// file makes the file on first use.
	file func() (*os.File, error)
	// slots has a value for each block that is being fetched.
	slots chan struct{}
	// broken is set for good once a write has failed. Reads then go to the server.
	broken atomic.Bool
	// writing keeps a slow write from landing on a later block.
	writing sync.Mutex

	mu     sync.Mutex
	folder string
	// head is the position after the newest block. The file holds only the positions from head-capacity on.
	head int64
	// order has the keys of blocks, the oldest first.
	order  []blockKey
	blocks map[blockKey]block
	// fetches has at most one fetch for each block, so that readers of one block share a request.
	fetches map[blockKey]*blockFetch
}

func (c *diskCache) find(key blockKey) (block, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, ok := c.blocks[key]
	return b, ok
}

func (c *diskCache) read(key blockKey, p []byte, within int64) (n int, info Info, ok bool) {
	b, ok := c.find(key)
	if !ok {
		return 0, Info{}, false
	}
	file, _ := c.file() // It holds a block, so it is open.
	n, err := file.ReadAt(p[:max(0, min(int64(len(p)), b.length-within))], b.position%c.capacity+within)
	// The ring may have come round during the read.
	after, ok := c.find(key)
	return n, b.info, err == nil && ok && after == b
}

func (c *diskCache) write(key blockKey, data []byte, info Info) error {
	file, err := c.file()
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if _, held := c.find(key); held {
		return errors.New("a block that it holds could not be read")
	}
	b := block{c.makeRoom(max(int64(len(data)), minBlockRoom)), int64(len(data)), info}
	if _, err := file.WriteAt(data, b.position%c.capacity); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocks[key], c.order = b, append(c.order, key)
	return nil
}

// makeRoom forgets the blocks that the next size bytes will cover, and returns their position.
func (c *diskCache) makeRoom(size int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if left := c.capacity - c.head%c.capacity; left < size {
		c.head += left // A block never wraps around the file's end.
	}
	c.head += size
	for len(c.order) > 0 && c.blocks[c.order[0]].position < c.head-c.capacity {
		delete(c.blocks, c.order[0])
		c.order = c.order[1:]
	}
	return c.head - size
}

// BlockBytes is what one request brings into the disk cache.
const BlockBytes = 4 << 20

// blocksInFlight bounds the memory of the blocks that are on their way to the cache.
const blocksInFlight = 32

// A blockFetch is the fetching of one block, which other readers wait for.
type blockFetch struct {
	done chan struct{}
	err  error
}

// readBlocks is readAt through the disk cache.
func (r *remote) readBlocks(ctx context.Context, want Want, p []byte, offset int64) (n int, info Info, err error) {
	for n < len(p) {
		at := offset + int64(n)
		part := p[n:min(len(p), n+int(BlockBytes-at%BlockBytes))]
		got, version, err := r.readInBlock(ctx, blockKey{want.Share, want.Path, at / BlockBytes}, want.Version, part, at%BlockBytes)
		if err != nil {
			return 0, Info{}, err
		}
		if n > 0 && version != info {
			return 0, Info{}, ErrChanged
		}
		n, info = n+got, version
		if got < len(part) {
			break
		}
	}
	return n, info, nil
}

// readInBlock reads from the cache if it can. Otherwise it fetches the block, or waits for whoever does and looks again.
func (r *remote) readInBlock(ctx context.Context, key blockKey, version int64, p []byte, within int64) (int, Info, error) {
	for !r.cache.broken.Load() {
		if n, info, ok := r.cache.read(key, p, within); ok {
			return n, info, nil
		}
		f, mine := r.cache.startOrFindFetch(key)
		if mine {
			n, info, err := r.fetchBlock(ctx, key, version, p, within)
			r.cache.finishFetch(key, f, err)
			return n, info, err
		}
		select {
		case <-ctx.Done():
			return 0, Info{}, ctx.Err()
		case <-f.done:
		}
		// A fetch that its own reader called off says nothing about the file.
		if f.err != nil && !errors.Is(f.err, context.Canceled) && !errors.Is(f.err, context.DeadlineExceeded) {
			return 0, Info{}, f.err
		}
	}
	return r.readAt(ctx, key.path, version, p, key.index*BlockBytes+within)
}

func (r *remote) fetchBlock(ctx context.Context, key blockKey, version int64, p []byte, within int64) (int, Info, error) {
	// Another fetch may have ended since this reader looked.
	if n, info, ok := r.cache.read(key, p, within); ok {
		return n, info, nil
	}
	select {
	case r.cache.slots <- struct{}{}:
		defer func() { <-r.cache.slots }()
	case <-ctx.Done():
		return 0, Info{}, ctx.Err()
	}
	buffer := getBuffer(BlockBytes)
	defer putBuffer(buffer)
	n, info, err := r.readAt(ctx, key.path, version, *buffer, key.index*BlockBytes)
	if err != nil {
		return 0, Info{}, err
	}
	block := heldRange{data: (*buffer)[:n]}
	if err := r.cache.write(key, block.data, info); err != nil && !r.cache.broken.Swap(true) {
		r.store.log.Warn("the disk cache cannot be written, so each utterance now costs a request: check --disk-cache", "error", err)
	}
	return copy(p, block.from(within)), info, nil
}

// startOrFindFetch returns the fetch of a block. If that is new, the caller must make it, and then call finishFetch.
func (c *diskCache) startOrFindFetch(key blockKey) (f *blockFetch, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if running := c.fetches[key]; running != nil {
		return running, false
	}
	f = &blockFetch{done: make(chan struct{})}
	c.fetches[key] = f
	return f, true
}

func (c *diskCache) finishFetch(key blockKey, f *blockFetch, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.fetches, key)
	f.err = err
	close(f.done)
}
