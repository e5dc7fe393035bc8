package maker

import (
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
)

// A recordingCache keeps the recordings of small corpora decoded. It drops none: draws are
// uniform, so of a corpus that does not fit, what it held would seldom be wanted. It is safe for concurrent use.
type recordingCache struct {
	mu sync.Mutex
	// recordings has an entry for each that was claimed. It is nil while it is decoded, and for good if it is damaged.
	recordings map[catalog.Source][]float32
	// samples sums the lengths of the entries, nil or not. It never passes [order.KeptSamples].
	samples int
}

// get returns a whole recording, or nil.
func (c *recordingCache) get(source catalog.Source) []float32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recordings[source]
}

// claim reports whether the caller is the one to decode a recording, and then to call finish.
func (c *recordingCache) claim(source catalog.Source) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, claimed := c.recordings[source]; claimed || c.samples+order.NumbersIn(source.Extent) > order.KeptSamples {
		return false
	}
	if c.recordings == nil {
		c.recordings = map[catalog.Source][]float32{}
	}
	c.recordings[source] = nil
	c.samples += order.NumbersIn(source.Extent)
	return true
}

// finish ends a claim. After a fault of storage, another row may claim the recording again.
func (c *recordingCache) finish(source catalog.Source, samples []float32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.recordings[source] = samples
	case !isDamage(err):
		delete(c.recordings, source)
		c.samples -= order.NumbersIn(source.Extent)
	}
}

// serves reports whether one of a row's reads will need no file.
func (c *recordingCache) serves(row *Row, read *order.Read) bool {
	return read.Value == order.Absent && cacheable(row.Recordings[read.Item].Nth(read.Nth), &read.Source) && c.get(*read.Whole) != nil
}

// cacheable reports whether a part of a recording may come from the cache. A span of
// 16-bit audio or of an array has the very numbers of the whole; that of Opus, for one, or of a mix does not.
func cacheable(r *order.Recording, part *catalog.Source) bool {
	return r.Keep && (r.Source.PCM16 == 1 || r.Source.Encoding != 0 && r.Source.Tracks == "" || *part == r.Source)
}
