package flac

import (
	"encoding/binary"
	"sort"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

const (
	seekTableBlock = 3
	seekPointSize  = 18
)

// bracket returns the nearest points around the sample that the seek table has,
// or else the ends of the stream. A table that is wrong costs only time.
func (d *Decoder) bracket(sample int64) (low, high point, err error) {
	s := &d.stream
	start, end := point{s.audioStart, 0}, point{d.file.Size(), s.Samples}
	if s.tableSize == 0 || s.tableSize > source.LargeRead || sample == 0 {
		return start, end, nil
	}
	table, err := d.file.At(s.tableStart, s.tableSize, 0)
	if err != nil {
		return start, end, err
	}
	be, count := binary.BigEndian, s.tableSize/seekPointSize
	entry := func(i int, fallback point) point {
		if i < 0 || i >= count {
			return fallback
		}
		first, offset := be.Uint64(table[i*seekPointSize:]), be.Uint64(table[i*seekPointSize+8:])
		if first >= uint64(end.sample) || offset >= uint64(end.offset-start.offset) {
			return fallback // Unused entries have the greatest sample number.
		}
		return point{start.offset + int64(offset), int64(first)}
	}
	after := sort.Search(count, func(i int) bool { return entry(i, end).sample > sample })
	low, high = entry(after-1, start), entry(after, end)
	if low.sample > sample || high.sample <= sample || high.offset <= low.offset {
		return start, end, nil
	}
	// One read then serves the check, the search and the first frames.
	if gap := high.offset - low.offset; gap <= source.LargeRead {
		if _, err := d.file.At(low.offset, int(gap)+4*s.frameSize, 0); err != nil {
			return start, end, err
		}
	}
	if found, _, err := d.findFrame(low.offset, low.offset+1); err != nil || found != low {
		return start, end, err
	}
	return low, high, nil
}
