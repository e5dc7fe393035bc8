package manifest

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// locate describes the audio that a row group embeds. It is read in place if
// the column is stored as it is. Otherwise one utterance would cost its whole
// page, so the group's audio is unpacked once into the cache.
func (p *parquetScan) locate(group int, rows []parquetRow) ([]probedMember, error) {
	if !slices.ContainsFunc(rows, func(row parquetRow) bool { return row.audio != nil }) {
		return nil, nil
	}
	offsets, err := p.offsetsInPlace(group, rows)
	if err != nil {
		return nil, err
	}
	file, path := p.file, p.scan.path
	if offsets == nil {
		var pieces []io.Reader
		var size int64
		for _, row := range rows {
			offsets, pieces = append(offsets, size), append(pieces, bytes.NewReader(row.audio))
			size += int64(len(row.audio))
		}
		if file, path, err = p.openUnpacked(p.scan.path, p.file.Info(), group, func() (io.Reader, error) { return io.MultiReader(pieces...), nil }); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	probed := make([]probedMember, len(rows))
	for i, row := range rows {
		if row.audio != nil {
			probed[i].source, probed[i].err = audioWithin(inMemory{file, row.audio, offsets[i]}, path, offsets[i], int64(len(row.audio)))
		}
	}
	return probed, nil
}

// offsetsInPlace returns nil unless every row's audio stands whole in the file.
func (p *parquetScan) offsetsInPlace(group int, rows []parquetRow) (offsets []int64, err error) {
	column := p.table.Metadata().RowGroups[group].Columns[p.bytes].MetaData
	if column.Codec != parquetformat.Uncompressed || column.TotalCompressedSize > min(maxRowGroupBytes, p.file.Info().Size) {
		return nil, nil
	}
	start, stored := cmp.Or(column.DictionaryPageOffset, column.DataPageOffset), make([]byte, column.TotalCompressedSize)
	if _, err := io.ReadFull(io.NewSectionReader(p.file, start, int64(len(stored))), stored); err != nil {
		return nil, err
	}
	// Values are stored in order, with at most a page's header between them.
	const widestGap = 1 << 16
	next := 0
	for _, row := range rows {
		gap := bytes.Index(stored[next:min(len(stored), next+widestGap+len(row.audio))], row.audio)
		if gap < 0 {
			return nil, nil
		}
		offsets = append(offsets, start+int64(next+gap))
		next += gap + len(row.audio)
	}
	return offsets, nil
}

// inMemory serves the one range of a file that has already been read.
type inMemory struct {
	storage.File
	data   []byte
	offset int64
}

func (m inMemory) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m.data).ReadAt(p, offset-m.offset)
}
