package manifest

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/strict"
)

const (
	tableFormat = "table"
	// separators go from the least likely to be part of a column's name.
	separators = "\t|;,"
)

func init() {
	register(tableFormat, format{
		defaults: func() reader { return new(table) },
		recognises: func(g glimpse) bool {
			header, _ := splitRow(g.firstLine, separatorOf(g.firstLine), true)
			return len(columnsNamed(trimmed(header), audioNames)) > 0 && !strings.HasPrefix(g.firstLine, "{")
		},
	})
}

// table is a CSV or TSV file whose first row names its columns, such as Common Voice's.
type table struct {
	// Columns names the column for each role, as for [`parquet`](#format-parquet).
	Columns columnRoles `yaml:"columns"`
}

// tableScan is one pass over a table.
type tableScan struct {
	*scan
	roles     columnRoles
	header    []string
	separator string
	quoted    bool
	// base is where relative paths start, once the first row has shown it.
	base string
}

func (r *table) read(s *scan) error {
	t := &tableScan{scan: s, roles: r.Columns}
	// A quoted field may run over several lines.
	var open strings.Builder
	first, last, quotes := 0, 0, 0
	err := s.lines(s.path, func(number int, line string) error {
		if t.separator == "" {
			t.separator = separatorOf(line)
			t.quoted = t.separator != "\t" || strings.HasPrefix(line, `"`)
		}
		if open.Len() == 0 {
			first, last, quotes = number, number, 0
		}
		// Blank lines inside quotes belong to the field.
		open.WriteString(strings.Repeat("\n", min(number-last, maxLineBytes)))
		open.WriteString(line)
		last, quotes = number, quotes+strings.Count(line, `"`)
		if t.quoted && quotes%2 == 1 && open.Len() < maxLineBytes {
			return nil
		}
		defer open.Reset()
		if err := t.take(first, open.String()); err != nil {
			return fmt.Errorf("%s:%d: %w", s.path, first, err)
		}
		return nil
	})
	if err == nil && open.Len() > 0 {
		return fmt.Errorf(`%s:%d: a quote is never closed: put the field in quotes, and write each " in it twice`, s.path, first)
	}
	return err
}

func separatorOf(header string) string {
	for _, separator := range separators {
		if strings.ContainsRune(header, separator) {
			return string(separator)
		}
	}
	return ","
}

// splitRow splits a row that may be quoted as in CSV. Common Voice's TSV is not: a
// sentence there may open with a quote, and only some releases double those.
func splitRow(line, separator string, quoted bool) ([]string, error) {
	if !quoted {
		fields := strings.Split(line, separator)
		for i, field := range fields {
			if len(field) > 2 && field[0] == '"' && strings.Contains(field, `""`) {
				if unquoted, err := splitRow(field, separator, true); err == nil {
					fields[i] = unquoted[0]
				}
			}
		}
		return fields, nil
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.TrimLeadingSpace = rune(separator[0]), separator != "\t"
	fields, err := reader.Read()
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, fmt.Errorf(`%w: put the field in quotes, and write each " in it twice`, parse.Err)
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return fields, err
}

func trimmed(fields []string) []string {
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	return fields
}

func (t *tableScan) takeHeader(header []string) (err error) {
	t.header = header
	if t.roles, err = t.roles.found(header); err != nil {
		return err
	}
	for _, name := range t.keep {
		if name != textColumn && name != speakerColumn && !slices.Contains(header, name) {
			return strict.At(strict.Unknown("column", name, header), "keep")
		}
	}
	for _, name := range slices.Concat(t.keep, t.roles.columns()) {
		if first := slices.Index(header, name); name != "" && slices.Contains(header[first+1:], name) {
			return fmt.Errorf("two columns are named %q: rename one", name)
		}
	}
	return nil
}

func (t *tableScan) take(number int, line string) error {
	values, err := splitRow(line, t.separator, t.quoted)
	switch values = trimmed(values); {
	case err != nil:
		return err
	case strings.Join(values, "") == "":
		return nil // Spreadsheets save an empty row as its separators.
	case t.header == nil:
		return t.takeHeader(values)
	case len(values) > len(t.header) && slices.Max(values[len(t.header):]) != "":
		mend := "remove the tab from its text"
		if t.quoted {
			mend = fmt.Sprintf("put a field that holds %q in quotes", t.separator)
		}
		return fmt.Errorf("the row has %d fields, but the header names %d: %s", len(values), len(t.header), mend)
	}
	fields := record{}
	for i, value := range values[:min(len(values), len(t.header))] {
		if t.header[i] != "" {
			fields[t.header[i]] = value
		}
	}
	path := fields[t.roles.Audio]
	if path == "" {
		return fmt.Errorf("the column %q is empty, but must name an audio file", t.roles.Audio)
	}
	if t.base == "" {
		t.base = t.baseOf(path)
	}
	return t.soon(func(task *task) error {
		t.roles.emit(task, number, fields, path, func(row *catalog.Row, p part) error {
			return task.setAudio(row, storage.Resolve(t.base, path), p)
		})
		return nil
	})
}
