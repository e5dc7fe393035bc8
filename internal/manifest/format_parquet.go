package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	parquetFormat    = "parquet"
	parquetMagic     = "PAR1"
	maxRowGroupBytes = 2 << 30
)

func isParquetName(name string) bool {
	return strings.EqualFold(path.Ext(withoutQuery(name)), ".parquet")
}

// isParquetNamedTar reports whether a file that ends in .tar is Parquet, as CosyVoice's are. Where data
// names the file itself, only one that is named as CosyVoice does is looked into, for a pattern may stand for thousands.
func (s *scan) isParquetNamedTar(file string) bool {
	name := strings.ToLower(path.Base(withoutQuery(file)))
	return path.Ext(name) == ".tar" && (file != s.path || strings.Contains(name, "parquet")) && s.isParquet(file)
}

// isParquet is false of a file that cannot be read: whoever reads it in earnest says why.
func (s *scan) isParquet(name string) bool {
	file, err := s.open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	// A tar starts with its first member's name, and a list with a file's, where Parquet goes on with a page's header.
	const want = parquetMagic + "\x15"
	start := make([]byte, len(want))
	_, _ = file.ReadAt(start, 0)
	return string(start) == want
}

var parquetSupport = formatSupport{
	newReader: func(options any) reader { return &parquetTable{Parquet: options.(*format.Parquet)} },
	named:     isParquetName,
	recognises: func(head fileHead) bool {
		return isParquetName(head.firstLine) && head.firstLine[0] != '{' || slices.ContainsFunc(head.members, func(member storage.Entry) bool { return isParquetName(member.Name) })
	},
}

// parquetTable reads [format.Parquet].
type parquetTable struct {
	*format.Parquet
}

func (r *parquetTable) read(s *scan) error {
	info, err := s.indexer.Stat(s.ctx, s.path)
	if err != nil {
		return err
	}
	var paths []string
	switch {
	case info.Folder:
		paths, err = s.filesOfSplit(r.Split, parquetFormat, isParquetName)
	case isParquetName(s.path) || s.isParquet(s.path):
		return r.readFile(s)
	default:
		err = s.lines(s.path, func(_ int, line string) error {
			paths = append(paths, s.resolve(strings.TrimSpace(line)))
			return nil
		})
	}
	if err != nil {
		return err
	}
	return s.withinEach(paths, r.readFile)
}

// parquetScan is one pass over one file.
type parquetScan struct {
	*embeddingScan
	table *parquet.File
	// These have an entry for each of the file's columns. A name is what [embeddingScan.fieldOf] gives.
	leaves    []tableLeaf
	leafNodes []parquet.Node
	names     []string
}

// readFile works in the scan's own goroutine, so that one row group at a time is in memory.
func (r *parquetTable) readFile(s *scan) error {
	return s.readEmbedding(r.AudioRoot, func(e *embeddingScan) (err error) {
		p := &parquetScan{embeddingScan: e}
		stored := &groupReader{File: e.file}
		e.file = stored
		p.table, err = parquet.OpenFile(e.file, e.file.Info().Size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(1<<20))
		if err != nil {
			return err
		}
		stored.findGroups(p.table.Metadata().RowGroups)
		for _, field := range p.table.Schema().Fields() {
			p.leaves = appendLeaves(p.leaves, field, tableLeaf{steps: []string{field.Name()}})
		}
		if err := e.findColumns(r.Columns, p.leaves); err != nil {
			return err
		}
		for column, steps := range p.table.Schema().Columns() {
			leaf, _ := p.table.Schema().Lookup(steps...)
			p.leafNodes, p.names = append(p.leafNodes, leaf.Node), append(p.names, e.fieldOf(p.leaves[column]))
		}
		for group := range p.table.RowGroups() {
			if err := p.readGroup(group); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *parquetScan) readGroup(group int) error {
	if size := p.table.Metadata().RowGroups[group].TotalByteSize; size > maxRowGroupBytes {
		return fmt.Errorf("a row group has %d bytes, over the limit of %d: save it with smaller row groups", size, maxRowGroupBytes)
	}
	rows, err := p.rememberedRows(group, func() ([]embeddingRow, error) { return p.describe(group) })
	if err != nil {
		return err
	}
	// An unpacked copy may have been deleted since, or have moved with the cache.
	copies := map[int]string{}
	for _, row := range rows {
		for i := range row.Files {
			file := &row.Files[i]
			if file.Source.Path != p.path && copies[file.Piece] == "" {
				if copies[file.Piece], err = p.unpackAgain(group, file.Piece); err != nil {
					return err
				}
			}
			file.Source.Path = cmp.Or(copies[file.Piece], file.Source.Path)
		}
	}
	return p.queueRows(rows)
}

func (p *parquetScan) unpackAgain(group, column int) (path string, err error) {
	unpacked, path, err := p.openCopy(group, column, func() ([]parquetFile, error) {
		_, files, err := p.decode(group)
		return files[column], err
	})
	if err != nil {
		return "", err
	}
	return path, unpacked.Close()
}

// A parquetFile is the content of an embedded file, with its place among a group's rows and among that row's files.
type parquetFile struct {
	content    []byte
	row, index int
}

// decode reads a whole row group. It returns the embedded files by their columns.
func (p *parquetScan) decode(group int) (rows []embeddingRow, files map[int][]parquetFile, err error) {
	reader := p.table.RowGroups()[group].Rows()
	defer reader.Close()
	var row embeddingRow
	files = map[int][]parquetFile{}
	embed := func(column int, content []byte) string {
		files[column] = append(files[column], parquetFile{content, len(rows), len(row.Files)})
		return row.embed(embeddedFile{Piece: column})
	}
	buffer, leaves := make([]parquet.Row, 1), make([][]parquet.Value, len(p.leaves))
	for err == nil {
		var n int
		n, err = reader.ReadRows(buffer)
		if n == 0 {
			break
		}
		buffer[0].Range(func(column int, values []parquet.Value) bool {
			leaves[column] = values
			return true
		})
		row = embeddingRow{}
		fields := p.fieldsOf(leaves, embed)
		rows = append(rows, embeddingRow{Fields: fields, Files: row.Files})
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, files, err
}

// fieldsOf gives each plain value a field, and so it does to the lists and structs that are wanted.
func (p *parquetScan) fieldsOf(leaves [][]parquet.Value, embed func(column int, content []byte) string) record {
	fields, first := record{}, 0
	for _, node := range p.table.Schema().Fields() {
		name, own := node.Name(), leaves[first:first+countLeaves(node)]
		isPlain := node.Leaf() && p.names[first] != ""
		if slices.Contains(p.whole, name) && !isPlain {
			var cell parquetCell
			if slices.Contains(p.withFiles, name) {
				cell.embed = embed
			}
			cell.write(node, own, parquetLevel{})
			fields.setJSON(name, string(cell.text))
		}
		first += len(own)
	}
	for column, name := range p.names {
		value := leaves[column][0]
		if name == "" || value.IsNull() {
			continue
		}
		// A large value that the job does not read, such as a video, would only fill the memory and the journal.
		isLarge := value.Kind() == parquet.ByteArray && len(value.ByteArray()) > maxLineBytes
		if !isLarge || slices.Contains(p.whole, p.leaves[column].steps[0]) || slices.Contains(p.withRoles, name) {
			fields[name] = parquetText(p.leafNodes[column], value)
		}
	}
	return fields
}

// describe decodes a row group, and describes the audio that it embeds.
func (p *parquetScan) describe(group int) ([]embeddingRow, error) {
	rows, files, err := p.decode(group)
	if err != nil {
		return nil, err
	}
	for _, column := range slices.Sorted(maps.Keys(files)) {
		if err := p.locate(group, column, files[column], rows); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// locate describes the files of one column in their rows. They are read in place if the column is stored
// as it is. Otherwise one utterance would cost its whole page, so they are unpacked once into the cache.
func (p *parquetScan) locate(group, column int, files []parquetFile, rows []embeddingRow) error {
	offsets, err := p.offsetsInPlace(group, column, files)
	if err != nil {
		return err
	}
	holder, path := p.file, p.path
	if offsets == nil {
		var size int64
		for _, file := range files {
			offsets = append(offsets, size)
			size += int64(len(file.content))
		}
		if holder, path, err = p.openCopy(group, column, func() ([]parquetFile, error) { return files, nil }); err != nil {
			return err
		}
		defer holder.Close()
	}
	for i, file := range files {
		source, err := probe.Audio(inMemory{holder, file.content, offsets[i]}, path, offsets[i], int64(len(file.content)))
		if err := rows[file.row].Files[file.index].describe(source, err); err != nil {
			return fmt.Errorf("row %d: %w", p.rows+file.row+1, err)
		}
	}
	return nil
}

// openCopy opens the cache's copy of one column's files in a row group, end to end. It asks for them only if that is missing.
func (p *parquetScan) openCopy(group, column int, decode func() ([]parquetFile, error)) (storage.File, string, error) {
	return p.openUnpacked(p.path, p.file.Info(), Piece{group, column}, func() (io.Reader, error) {
		files, err := decode()
		contents := make([]io.Reader, len(files))
		for i, file := range files {
			contents[i] = bytes.NewReader(file.content)
		}
		return io.MultiReader(contents...), err
	})
}

// offsetsInPlace returns nil unless each of a column's files stands whole in the Parquet file.
func (p *parquetScan) offsetsInPlace(group, column int, files []parquetFile) (offsets []int64, err error) {
	chunk := p.table.Metadata().RowGroups[group].Columns[column].MetaData
	if chunk.Type != parquetformat.ByteArray || chunk.Codec != parquetformat.Uncompressed || chunk.TotalCompressedSize > min(maxRowGroupBytes, p.file.Info().Size) {
		return nil, nil
	}
	start, stored := cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset), make([]byte, chunk.TotalCompressedSize)
	if _, err := io.ReadFull(io.NewSectionReader(p.file, start, int64(len(stored))), stored); err != nil {
		return nil, err
	}
	// Values are stored in order, with at most a page's header between them.
	const widestGap = 1 << 16
	next := 0
	for _, file := range files {
		gap := bytes.Index(stored[next:min(len(stored), next+widestGap+len(file.content))], file.content)
		if gap < 0 {
			return nil, nil
		}
		offsets = append(offsets, start+int64(next+gap))
		next += gap + len(file.content)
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
