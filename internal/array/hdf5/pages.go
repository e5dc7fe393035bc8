package hdf5

import (
	"io"
	"sync"

	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

const (
	// pageSize is small because metadata lies in 2 KB pieces between the data.
	pageSize = 4 << 10
	// generationPages bounds the cache at two generations of 16 MB.
	generationPages = 4 << 10
)

// pages caches reads of metadata. When the young generation is full it
// replaces the old one, so a page stays as long as it is used now and then.
type pages struct {
	src  io.ReaderAt
	base int64  // Addresses count from here.
	size uint64 // Of the file, from base.

	mu         sync.Mutex
	young, old map[uint64][]byte
}

func (p *pages) holds(address, n uint64) bool { return address <= p.size && n <= p.size-address }

// read returns n bytes, which the caller must not change.
func (p *pages) read(address, n uint64) ([]byte, error) {
	if !p.holds(address, n) {
		return nil, file.Invalid("the file is cut short or damaged: it points to %d bytes at address %d, but has %d", n, address, p.size)
	}
	var joined []byte
	for end := address + n; address < end; {
		page, err := p.page(address / pageSize)
		if err != nil {
			return nil, err
		}
		part := page[address%pageSize:]
		part = part[:min(uint64(len(part)), end-address)]
		if uint64(len(part)) == n {
			return part, nil
		}
		joined = append(joined, part...)
		address += uint64(len(part))
	}
	return joined, nil
}

func (p *pages) page(index uint64) ([]byte, error) {
	p.mu.Lock()
	page, isYoung := p.young[index]
	if !isYoung {
		page = p.old[index]
	}
	p.mu.Unlock()
	if isYoung {
		return page, nil
	}
	if page == nil { // Read without the lock, so that a slow store serves many lookups at once.
		page = make([]byte, min(pageSize, p.size-index*pageSize))
		if err := file.ReadAt(p.src, page, p.base+int64(index*pageSize)); err != nil {
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.young == nil || len(p.young) == generationPages {
		p.young, p.old = make(map[uint64][]byte), p.young
	}
	p.young[index] = page
	return page, nil
}
