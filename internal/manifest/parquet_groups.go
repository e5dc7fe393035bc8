package manifest

import (
	"cmp"
	"io"
	"slices"

	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// A groupReader reads a Parquet file a whole row group at a time, and holds the latest. A decoder goes to and fro
// between a group's columns, and the audio's is then searched, so a server would otherwise send much of it twice.
type groupReader struct {
	storage.File
	// groups is in the file's order. It is empty until the footer has been read.
	groups []byteSpan
	held   byteSpan
	bytes  []byte
}

type byteSpan struct{ start, end int64 }

func (s byteSpan) holds(offset int64) bool { return s.start <= offset && offset < s.end }

// findGroups leaves out a group that the file cannot hold, whose decoder will say so.
func (r *groupReader) findGroups(groups []parquetformat.RowGroup) {
	for _, group := range groups {
		span := byteSpan{start: r.Info().Size}
		for _, column := range group.Columns {
			start := cmp.Or(column.MetaData.DictionaryPageOffset, column.MetaData.DataPageOffset)
			span = byteSpan{min(span.start, start), max(span.end, start+column.MetaData.TotalCompressedSize)}
		}
		if 0 <= span.start && span.start < span.end && span.end <= min(r.Info().Size, span.start+maxRowGroupBytes) {
			r.groups = append(r.groups, span)
		}
	}
	slices.SortFunc(r.groups, func(a, b byteSpan) int { return cmp.Compare(a.start, b.start) })
}

// ReadAt is for one goroutine.
func (r *groupReader) ReadAt(p []byte, offset int64) (int, error) {
	if !r.held.holds(offset) {
		i, _ := slices.BinarySearchFunc(r.groups, offset+1, func(group byteSpan, after int64) int { return cmp.Compare(group.end, after) })
		if i == len(r.groups) || !r.groups[i].holds(offset) {
			return r.File.ReadAt(p, offset)
		}
		size := r.groups[i].end - r.groups[i].start
		r.held, r.bytes = byteSpan{}, slices.Grow(r.bytes[:0], int(size))[:size]
		if _, err := io.ReadFull(io.NewSectionReader(r.File, r.groups[i].start, size), r.bytes); err != nil {
			return 0, err
		}
		r.held = r.groups[i]
	}
	n := copy(p, r.bytes[offset-r.held.start:])
	if n == len(p) {
		return n, nil
	}
	rest, err := r.File.ReadAt(p[n:], offset+int64(n))
	return n + rest, err
}
