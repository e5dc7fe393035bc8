package runner

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/speechfeed/speechfeed/internal/base/rawbytes"
	"github.com/speechfeed/speechfeed/internal/python"
)

const (
	// Each array starts on a cache line. The first line holds the place of the row that the child is at.
	cacheLine = 64
	// leastMemory holds half a minute of 16 kHz audio twice. Pages that are not touched cost nothing.
	leastMemory = 4 << 20
)

// sharedMemory holds the arrays of one request to a child. It only grows.
type sharedMemory struct {
	file   *os.File
	mapped []byte
	// used is the end of what has been placed for the request.
	used int
}

func newSharedMemory() (m *sharedMemory, err error) {
	m = new(sharedMemory)
	if m.file, err = newMemoryFile(); err != nil {
		return m, err
	}
	return m, m.grow(leastMemory)
}

func (m *sharedMemory) grow(size int) error {
	if err := m.file.Truncate(int64(size)); err != nil {
		return err
	}
	larger, err := unix.Mmap(int(m.file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err == nil {
		m.unmap()
		m.mapped = larger
	}
	return err
}

func (m *sharedMemory) unmap() { _ = unix.Munmap(m.mapped) } // It fails only if nothing is mapped.

func (m *sharedMemory) close() {
	m.unmap()
	m.file.Close()
}

func (m *sharedMemory) row() int { return int(binary.NativeEndian.Uint32(m.mapped)) }

func (m *sharedMemory) setRow(row int) { binary.NativeEndian.PutUint32(m.mapped, uint32(row)) }

// reset begins another request.
func (m *sharedMemory) reset() { m.used = cacheLine }

// reserve finds room for so many bytes, and returns its offset.
func (m *sharedMemory) reserve(size int) (offset int, err error) {
	offset = m.used
	m.used += (size/cacheLine + 1) * cacheLine
	if m.used > len(m.mapped) {
		if err := m.grow(2 * m.used); err != nil {
			return 0, fmt.Errorf("cannot share %d bytes with Python: %w", m.used, err)
		}
	}
	return offset, nil
}

// bytesOf returns the memory of a value's numbers.
func bytesOf(v *python.Value) []byte {
	if v.Type == python.Integers {
		return rawbytes.Of(v.Ints)
	}
	return rawbytes.Of(v.Floats)
}
