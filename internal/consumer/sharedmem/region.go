// Package sharedmem keeps one feed's batches in memory that its trainer has mapped too,
// so that a batch is never copied on its way from the process that holds it.
//
// The trainer makes the memory and passes its descriptor, which [Map] turns into a [Region].
// A block of the region then goes round these states:
//
//	free --Get--> ours --Lend--> lent --Reclaim--> free
//	              ours --Put---> free
//
// A lent block is the trainer's for as long as it likes, even after [Region.Close]. When the
// region has no room, Get returns ordinary memory, which Lend declines, and so the socket
// carries that batch. The memory has no name: it goes when both processes have let go of it.
package sharedmem

import (
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
)

const (
	// MaxBytes limits a region, and so the address space that one feed can claim.
	MaxBytes = 4 << 30
	// smallestBlock is the size below which copying a batch through the socket is cheaper
	// than the message that gives its block back.
	smallestBlock = 64 << 10
	// trimEvery is the number of blocks after which the pages that none of them needed go back to the system.
	trimEvery = 256
)

// block is a stretch of the region that is not free. It starts and ends on a page.
type block struct {
	start, end int
	lent       bool
}

// Region is the shared memory of one feed. Its methods are safe for concurrent use.
type Region struct {
	mu sync.Mutex
	// memory stays mapped until the region is closed and no block is ours. Then it is nil.
	memory []byte
	// blocks are in rising order and do not overlap.
	blocks []block
	// backed is the offset up to which the system has granted pages. Beyond it, only blocks surely have theirs.
	backed int
	// recent counts the blocks that were allocated since the last trim, and recentEnd is where the highest of them ended.
	recent, recentEnd int
	file              *os.File
	closed            bool
}

// Get returns an empty slice with room for n bytes, in the region if it fits there.
// The slice must later go to [Region.Put], or be accepted by [Region.Lend].
func (r *Region) Get(n int) []byte {
	if n >= smallestBlock {
		if memory := r.allocate(n); memory != nil {
			return memory
		}
	}
	return recycle.Mapped{}.Get(n)
}

// allocate takes the lowest gap that is large enough, so that few pages are ever touched.
// It returns nil if there is none.
func (r *Region) allocate(n int) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	page := os.Getpagesize()
	size := (n + page - 1) / page * page
	start, place := 0, 0
	for place < len(r.blocks) && r.blocks[place].start-start < size {
		start = r.blocks[place].end
		place++
	}
	end := start + size
	if r.closed || end > len(r.memory) {
		return nil
	}
	if end > r.backed {
		// Writing to a page that the system cannot grant would kill the process.
		if err := reserve(r.file, r.backed, end); err != nil {
			return nil
		}
		r.backed = end
	}
	r.blocks = slices.Insert(r.blocks, place, block{start: start, end: end})
	r.recent, r.recentEnd = r.recent+1, max(r.recentEnd, end)
	if r.recent == trimEvery {
		r.trim(r.recentEnd)
	}
	return r.memory[start:start:end]
}

// trim gives the system back all pages from the offset on that are in no block.
func (r *Region) trim(offset int) {
	gap := offset
	for _, b := range r.blocks {
		discard(r.file, gap, b.start)
		gap = max(gap, b.end)
	}
	discard(r.file, gap, len(r.memory))
	r.backed, r.recent, r.recentEnd = offset, 0, 0
}

// Put gives back a slice from [Region.Get], or any other that the caller has done with.
func (r *Region) Put(b []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, ok := r.blockOf(b)
	if !ok {
		recycle.Mapped{}.Put(b)
		return
	}
	r.blocks = slices.Delete(r.blocks, i, i+1)
	r.unmapIfDone()
}

// Lend hands the block of b to the trainer and returns its offset in the region. It reports
// false for ordinary memory, which stays the caller's.
func (r *Region) Lend(b []byte) (offset int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, ok := r.blockOf(b)
	if !ok {
		return 0, false
	}
	r.blocks[i].lent = true
	offset = r.blocks[i].start
	r.unmapIfDone()
	return offset, true
}

// Reclaim frees the block at offset, which the trainer has let go of. The offset comes from
// another process, so one that names no lent block changes nothing.
func (r *Region) Reclaim(offset int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i, ok := r.blockAt(offset); ok && r.blocks[i].lent {
		r.blocks = slices.Delete(r.blocks, i, i+1)
	}
}

// Close makes Get return only ordinary memory. The region is unmapped as soon as no block
// is ours, which may be later: a worker can still be writing a batch.
func (r *Region) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.unmapIfDone()
}

func (r *Region) blockAt(offset int) (index int, ok bool) {
	return slices.BinarySearchFunc(r.blocks, offset, func(b block, offset int) int { return b.start - offset })
}

// blockOf finds the block that starts where b does.
func (r *Region) blockOf(b []byte) (index int, ok bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(b))) - uintptr(unsafe.Pointer(unsafe.SliceData(r.memory)))
	if offset >= uintptr(len(r.memory)) {
		return 0, false
	}
	return r.blockAt(int(offset))
}

func (r *Region) unmapIfDone() {
	if !r.closed || r.memory == nil || slices.ContainsFunc(r.blocks, func(b block) bool { return !b.lent }) {
		return
	}
	r.trim(0) // A trainer that keeps one batch keeps the file.
	unmap(r.memory)
	r.file.Close()
	r.memory, r.blocks = nil, nil
}
