package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/base/bug"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/manifest/arrow"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	arrowFormat = "arrow"
	// Hugging Face's datasets saves these beside a dataset's Arrow files, and above the folders of its splits.
	savedState, savedInfo, savedSplits = "state.json", "dataset_info.json", "dataset_dict.json"
	// probesInFlight hides the time that a server takes for each embedded file.
	probesInFlight = 16
)

func isArrowName(name string) bool {
	extension := extensionOf(withoutQuery(name))
	return extension == ".arrow" || extension == ".feather"
}

var arrowSupport = formatSupport{
	newReader: func(options any) reader { return &arrowTable{Arrow: options.(*format.Arrow)} },
	named:     isArrowName,
	recognises: func(head fileHead) bool {
		holdsTable := slices.ContainsFunc(head.members, func(member storage.Entry) bool { return isArrowName(member.Name) })
		return holdsFile(head.members, savedSplits) || holdsFile(head.members, savedInfo) && (holdsTable || holdsFile(head.members, savedState))
	},
}

// arrowTable reads [format.Arrow].
type arrowTable struct {
	*format.Arrow
}

func (r *arrowTable) read(s *scan) error {
	info, err := s.indexer.Stat(s.ctx, s.path)
	if err != nil {
		return err
	}
	if !info.Folder {
		return r.readFile(s)
	}
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	var paths []string
	switch {
	case holdsFile(members, savedSplits):
		return r.readOnlySplit(s)
	case holdsFile(members, savedState):
		paths, err = r.savedFiles(s)
	default:
		// The files whose names start so hold what a map or a filter made of the others.
		paths, err = s.filesOfSplit(r.Split, "arrow", func(name string) bool { return isArrowName(name) && !strings.HasPrefix(name, "cache-") })
	}
	if err != nil {
		return err
	}
	return s.withinEach(paths, r.readFile)
}

// readOnlySplit reads a DatasetDict. Had the job named one of its splits, the scan would be in that one's folder.
func (r *arrowTable) readOnlySplit(s *scan) error {
	var saved struct {
		Splits []string `json:"splits"`
	}
	if err := s.decodeFile(pathname.Resolve(s.path, savedSplits), &saved); err != nil {
		return err
	}
	if r.Split != "" || len(saved.Splits) != 1 {
		return errChooseSplit(s.path, r.Split, saved.Splits)
	}
	return s.within(pathname.Resolve(s.path, saved.Splits[0]), r.read)
}

// savedFiles lists the files of one saved dataset, in the order of its rows.
func (r *arrowTable) savedFiles(s *scan) (paths []string, err error) {
	var state struct {
		Split string `json:"_split"`
		Files []struct {
			Name string `json:"filename"`
		} `json:"_data_files"`
		Indices []any `json:"_indices_data_files"`
	}
	path := pathname.Resolve(s.path, savedState)
	switch err := s.decodeFile(path, &state); {
	case err != nil:
		return nil, err
	case len(state.Indices) > 0:
		return nil, fmt.Errorf("%s selects among its rows, as early versions of datasets saved it: load it and call save_to_disk again", path)
	case r.Split != "" && r.Split != state.Split:
		return nil, errNoSplits(s.path)
	}
	for _, file := range state.Files {
		paths = append(paths, pathname.Resolve(s.path, file.Name))
	}
	return paths, nil
}

func (r *arrowTable) readFile(s *scan) error {
	return s.readEmbedding(r.AudioRoot, func(e *embeddingScan) error {
		table, err := arrow.Open(e.file, e.file.Info().Size)
		if err != nil {
			return err
		}
		var leaves []tableLeaf
		for _, field := range table.Fields {
			leaves = appendArrowLeaves(leaves, field, tableLeaf{steps: []string{field.Name}})
		}
		if err := e.findColumns(r.Columns, leaves); err != nil {
			return err
		}
		for _, field := range table.Fields {
			if field.Kind == arrow.Unread && slices.Contains(e.whole, field.Name) {
				return fmt.Errorf("its column %q is of a type that is not read, such as a date or a decimal: cast it to a number or a string", field.Name)
			}
		}
		for number := 0; ; number++ {
			batch, err := table.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			rows, err := e.rememberedRows(number, (&arrowBatch{embeddingScan: e, batch: batch}).describe)
			if err != nil {
				return err
			}
			if err := e.queueRows(rows); err != nil {
				return err
			}
		}
	})
}

// appendArrowLeaves appends the leaves under a field, which above describes.
func appendArrowLeaves(leaves []tableLeaf, field *arrow.Field, above tableLeaf) []tableLeaf {
	above.listed = above.listed || field.Kind == arrow.List
	switch {
	case field.HoldsBytes():
		above.binary = field.Kind == arrow.List || !above.listed
	case field.Kind == arrow.List:
		return appendArrowLeaves(leaves, field.Children[0], above)
	case field.Kind == arrow.Struct:
		for _, member := range field.Children {
			leaves = appendArrowLeaves(leaves, member, above.member(member.Name))
		}
		return leaves
	}
	return append(leaves, above)
}

// An arrowBatch turns one batch into rows.
type arrowBatch struct {
	*embeddingScan
	batch *arrow.Batch
}

func (b *arrowBatch) describe() ([]embeddingRow, error) {
	rows := make([]embeddingRow, b.batch.Rows)
	for i := range rows {
		row := &rows[i]
		row.Fields = record{}
		for _, column := range b.batch.Columns {
			b.addPlainFields(row.Fields, column, i, tableLeaf{steps: []string{column.Name}})
			if _, isPlain := row.Fields[column.Name]; !isPlain && slices.Contains(b.whole, column.Name) {
				cell := arrowCell{row: row, embeds: slices.Contains(b.withFiles, column.Name)}
				cell.write(column, i)
				row.Fields.setJSON(column.Name, string(cell.text))
			}
		}
	}
	if err := b.batch.Err(); err != nil {
		return nil, err
	}
	return rows, b.probeFiles(rows)
}

// addPlainFields gives a field to each plain value that lies in no list.
func (b *arrowBatch) addPlainFields(fields record, column *arrow.Column, row int, leaf tableLeaf) {
	leaf.binary = column.Kind == arrow.Binary
	switch name := b.fieldOf(leaf); {
	case column.Kind == arrow.List, name == "", column.IsNull(row):
	case column.Kind == arrow.Struct:
		for _, member := range column.Parts {
			b.addPlainFields(fields, member, row, leaf.member(member.Name))
		}
	case !leaf.binary || slices.Contains(b.whole, leaf.steps[0]) || meaningOf(name).role != noRole:
		fields[name] = column.Text(row)
	}
}

// probeFiles describes the embedded files, of which only the places are known so far.
func (b *arrowBatch) probeFiles(rows []embeddingRow) error {
	var running sync.WaitGroup
	errs := make([]error, probesInFlight)
	for lane := range errs {
		running.Go(func() {
			defer bug.ToError(&errs[lane])
			for i := lane; i < len(rows) && errs[lane] == nil; i += probesInFlight {
				for k := range rows[i].Files {
					file := &rows[i].Files[k]
					if err := file.describe(probe.Audio(b.file, b.path, file.Source.Offset, file.Source.Size)); err != nil {
						errs[lane] = fmt.Errorf("row %d: %w", b.rows+i+1, err)
					}
				}
			}
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}

// An arrowCell writes one column of one row as JSON.
type arrowCell struct {
	text []byte
	row  *embeddingRow
	// embeds says that bytes are audio files, which are added to the row.
	embeds bool
}

func (c *arrowCell) write(column *arrow.Column, row int) {
	switch {
	case column.IsNull(row):
		c.text = append(c.text, "null"...)
	case c.embeds && column.HoldsBytes():
		var file embeddedFile
		file.Source.Offset, file.Source.Size = column.Range(row)
		c.text = appendJSONString(c.text, c.row.embed(file))
	case column.Kind == arrow.List:
		c.text = append(c.text, '[')
		first, end := column.Items(row)
		for item := first; item < end; item++ {
			c.text = appendJSONComma(c.text)
			c.write(column.Parts[0], item)
		}
		c.text = append(c.text, ']')
	case column.Kind == arrow.Struct:
		c.text = append(c.text, '{')
		for _, member := range column.Parts {
			if !member.IsNull(row) {
				c.text = append(appendJSONString(appendJSONComma(c.text), member.Name), ':')
				c.write(member, row)
			}
		}
		c.text = append(c.text, '}')
	case column.Kind == arrow.String, column.Kind == arrow.Binary:
		c.text = appendJSONString(c.text, column.Text(row))
	default:
		c.text = appendJSONNumber(c.text, column.Text(row))
	}
}
