package recycle

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// minMapped is the size from which the garbage collector's slack, of as much again as is in use, costs more than fresh pages do.
const minMapped = 64 << 20

// mappings has each buffer that [Mapped] has mapped, by its first byte.
var mappings sync.Map

// Mapped is like [Heap], but a huge buffer lies outside the heap, and goes back to the system at once.
// So each buffer from its Get must reach its Put.
type Mapped struct{}

// Get returns an empty slice with room for n bytes.
func (Mapped) Get(n int) []byte {
	if n < minMapped {
		return Get(n)
	}
	b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return Get(n)
	}
	mappings.Store(unsafe.SliceData(b), b)
	return b[:0]
}

// Put takes a slice that nothing refers to any more.
func (Mapped) Put(b []byte) {
	mapping, found := mappings.LoadAndDelete(unsafe.SliceData(b))
	if !found {
		Put(b)
		return
	}
	_ = unix.Munmap(mapping.([]byte)) // It fails only for memory that Mmap did not return.
}
