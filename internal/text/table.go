package text

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxID = math.MaxInt32 - 1

// A Table gives each symbol an id. A symbol that is listed twice has its last id.
type Table struct {
	ids      map[string]int32
	size     int
	repeated []string
}

// NewTable numbers symbols from 0. Those of first and last that are not among
// them are put before and after them.
func NewTable(symbols, first, last []string) *Table {
	absent := func(wanted []string) []string {
		return slices.DeleteFunc(slices.Clone(wanted), func(s string) bool { return slices.Contains(symbols, s) })
	}
	t := &Table{ids: make(map[string]int32, len(symbols))}
	for id, symbol := range slices.Concat(absent(first), symbols, absent(last)) {
		t.set(symbol, int32(id))
	}
	return t
}

// ParseTable reads lines of a symbol and its id.
func ParseTable(data []byte) (*Table, error) {
	lines, err := splitLines(data)
	if err != nil {
		return nil, err
	}
	t := &Table{ids: map[string]int32{}}
	for i, line := range lines {
		// Other white space, such as U+3000, can be a symbol.
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if len(fields) == 0 {
			continue
		}
		id, err := strconv.ParseInt(fields[len(fields)-1], 10, 32)
		if len(fields) != 2 || err != nil || id < 0 || id > maxID {
			return nil, fmt.Errorf("line %d is %.60q, not a symbol and an id of 0 or more", i+1, line)
		}
		t.set(fields[0], int32(id))
	}
	if len(t.ids) == 0 {
		return nil, errors.New("the file lists no symbols")
	}
	return t, nil
}

// ParseVocabulary reads the symbols of a file that numbers them by line: each
// line's text before its first space.
func ParseVocabulary(data []byte) ([]string, error) {
	lines, err := splitLines(data)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, errors.New("the file lists no symbols")
	}
	for i, line := range lines {
		if line == "" {
			return nil, fmt.Errorf("line %d is blank, which leaves the ids after it in doubt: "+
				"delete it, or write a placeholder there if it stands for an id", i+1)
		}
		lines[i], _, _ = strings.Cut(line, " ")
	}
	return lines, nil
}

// ParseList reads a symbol a line, trimmed, and skips blank lines.
func ParseList(data []byte) ([]string, error) {
	lines, err := splitLines(data)
	for i, line := range lines {
		lines[i] = trim(line)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" }), err
}

// splitLines leaves out line ends, a byte order mark and empty lines at the end.
func splitLines(data []byte) ([]string, error) {
	if len(data) > maxFileBytes {
		return nil, checkFileSize(data)
	}
	var lines []string
	for line := range strings.Lines(strings.TrimRight(strings.TrimPrefix(string(data), byteOrderMark), "\r\n")) {
		if !utf8.ValidString(line) {
			return nil, fmt.Errorf("line %d is not UTF-8: save the file in that encoding", len(lines)+1)
		}
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	if len(lines) == 1 && strings.Contains(trim(lines[0]), "\r") {
		return nil, errors.New("its lines end in a bare carriage return: save it with Unix or Windows line endings")
	}
	return lines, nil
}

// set reports whether the symbol had an id before.
func (t *Table) set(symbol string, id int32) bool {
	old, repeated := t.ids[symbol]
	if repeated && old != id {
		t.repeated = append(t.repeated, symbol)
	}
	t.ids[symbol], t.size = id, max(t.size, int(id)+1)
	return repeated
}

func (t *Table) id(symbol string) int32 {
	if id, ok := t.ids[symbol]; ok {
		return id
	}
	return noID
}
