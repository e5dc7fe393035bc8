package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const maxRowGroupBytes = 2 << 30

func isParquetName(name string) bool { return strings.EqualFold(path.Ext(name), ".parquet") }

func init() {
	register("parquet", format{
		defaults: func() reader { return new(parquetTable) },
		named:    isParquetName,
		recognises: func(g glimpse) bool {
			return slices.ContainsFunc(g.members, func(member storage.Entry) bool { return isParquetName(member.Name) })
		},
	})
}

// parquetTable is a Parquet file, or a folder of them, whose audio column holds
// bytes and a path, as Hugging Face's datasets writes it, or only one of the two.
type parquetTable struct {
	// Columns names the column for each role, and needs no `format`. [Usual names](data.md#columns) are found without it; two candidates for one role are
	// an error. `none` turns a role off, as for a `start` and `end` that refer to a recording from which the clips were already cut.
	Columns columnRoles `yaml:"columns"`
}

func (r *parquetTable) read(s *scan) error {
	info, err := s.store.Stat(s.ctx, s.path)
	if err != nil {
		return err
	}
	if !info.Folder {
		return r.readFile(s)
	}
	paths, err := listSplit(s)
	if err != nil {
		return err
	}
	for _, file := range paths {
		if err := s.within(file, r.readFile); err != nil {
			return err
		}
	}
	return nil
}

// listSplit lists a folder's Parquet files. It refuses several splits, lest test data be trained on.
func listSplit(s *scan) (paths []string, err error) {
	members, err := s.list(s.path)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if !isParquetName(member.Name) || strings.HasPrefix(member.Name, ".") {
			continue
		}
		if len(paths) > 0 && splitOf(member.Name) != splitOf(path.Base(paths[0])) {
			return nil, fmt.Errorf("%s holds more than one split, such as %s and %s: pick one with a pattern, such as train-*.parquet",
				s.path, path.Base(paths[0]), member.Name)
		}
		paths = append(paths, storage.Resolve(s.path, member.Name))
	}
	if paths == nil {
		return nil, fmt.Errorf("%s holds no file that ends in .parquet", s.path)
	}
	return paths, nil
}

// splitOf takes "train" from train-00001-of-00008.parquet or train1.parquet.
func splitOf(name string) string {
	split, _, _ := strings.Cut(strings.TrimSuffix(name, path.Ext(name)), "-")
	return strings.TrimRight(split, "0123456789.")
}

// parquetScan is one pass over one file.
type parquetScan struct {
	*scan
	file  storage.File
	table *parquet.File
	roles columnRoles
	// names has each leaf column's name, or "" for one that is part of a list.
	names []string
	// bytes and path are the audio's leaf columns, or -1.
	bytes, path int
	rows        int
	base        string
}

// readFile works in the scan's own goroutine, so that one row group at a time is in memory.
func (r *parquetTable) readFile(s *scan) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", s.path, err)
		}
	}()
	p := &parquetScan{scan: s}
	if p.file, err = s.open(s.path); err != nil {
		return err
	}
	defer p.file.Close()
	p.table, err = parquet.OpenFile(p.file, p.file.Info().Size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(1<<20))
	if err != nil {
		return err
	}
	if err := p.findColumns(r.Columns); err != nil {
		return err
	}
	for group := range p.table.RowGroups() {
		if err := p.readGroup(group); err != nil {
			return err
		}
	}
	return nil
}

func (p *parquetScan) findColumns(given columnRoles) (err error) {
	schema := p.table.Schema()
	var header, embedded []string
	for _, steps := range schema.Columns() {
		name := strings.Join(steps, ".")
		if leaf, _ := schema.Lookup(steps...); leaf.MaxRepetitionLevel > 0 {
			name = ""
		}
		p.names, header = append(p.names, name), append(header, steps[0])
		if name == steps[0]+".bytes" {
			embedded = append(embedded, steps[0])
		}
	}
	if given.Audio == "" && len(embedded) == 1 {
		given.Audio = embedded[0]
	}
	if p.roles, err = given.found(slices.Compact(header)); err != nil {
		return err
	}
	p.bytes, p.path = slices.Index(p.names, p.roles.Audio+".bytes"), slices.Index(p.names, p.roles.Audio+".path")
	if leaf, _ := schema.Lookup(p.roles.Audio); slices.Contains(p.names, p.roles.Audio) {
		if p.path = leaf.ColumnIndex; leaf.Node.Type().LogicalType() == nil {
			p.bytes, p.path = leaf.ColumnIndex, -1
		}
	}
	if slices.Contains(header, p.roles.Audio) && p.bytes < 0 && (p.path < 0 || slices.Contains(p.names, p.roles.Audio+".sampling_rate")) {
		return fmt.Errorf("the column %q holds neither encoded audio nor paths: cast it to datasets.Audio() and save it again", p.roles.Audio)
	}
	return nil
}

// A parquetRow is a row's fields, and its audio if that is in the file.
type parquetRow struct {
	fields record
	audio  []byte
}

func (p *parquetScan) readGroup(group int) error {
	if size := p.table.Metadata().RowGroups[group].TotalByteSize; size > maxRowGroupBytes {
		return fmt.Errorf("a row group has %d bytes, over the limit of %d: save it with smaller row groups", size, maxRowGroupBytes)
	}
	rows, err := p.describe(group)
	if err != nil {
		return err
	}
	for _, described := range rows {
		p.rows++
		number, fields, embedded := p.rows, described.Fields, described.Embedded
		listed := fields[p.roles.Audio+".path"] + fields[p.roles.Audio]
		if p.base == "" && !embedded && listed != "" {
			p.base = p.baseOf(listed)
		}
		name, file := cmp.Or(listed, fmt.Sprintf("%s/%d.", path.Base(p.scan.path), number)), storage.Resolve(p.base, listed)
		err := p.soon(func(t *task) error {
			p.roles.emit(t, number, fields, name, func(row *catalog.Row, part part) error {
				switch {
				case embedded:
					return cmp.Or(described.fault(p.scan.path), t.setPart(row, described.Source, part))
				case listed == "":
					return unreadable(p.scan.path, fmt.Errorf("its column %q is null", p.roles.Audio))
				default:
					return t.setAudio(row, file, part)
				}
			})
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parquetScan) decode(group parquet.RowGroup) (rows []parquetRow, err error) {
	reader := group.Rows()
	defer reader.Close()
	buffer := make([]parquet.Row, 1)
	for err == nil {
		var n int
		if n, err = reader.ReadRows(buffer); n == 0 {
			break
		}
		row := parquetRow{fields: record{}}
		for _, value := range buffer[0] {
			switch column := value.Column(); {
			case value.IsNull() || p.names[column] == "":
			case column == p.bytes:
				row.audio = slices.Clone(value.ByteArray())
			case value.Kind() == parquet.Double:
				row.fields[p.names[column]] = strconv.FormatFloat(value.Double(), 'g', -1, 64)
			case value.Kind() != parquet.ByteArray || len(value.ByteArray()) <= maxLineBytes:
				row.fields[p.names[column]] = value.String()
			}
		}
		rows = append(rows, row)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, err
}
