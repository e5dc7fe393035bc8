package text

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
)

const (
	maxID = math.MaxInt32 - 1
	// blanks part a symbol from its id. Other white space, such as U+3000, can be a symbol.
	blanks = " \t"
)

// A Table gives each symbol an id. A symbol that is listed twice has its last id.
type Table struct {
	ids map[string]int32
	// size is one more than the largest id.
	size int
	// space is the symbol that stands for a space by the convention of the table's format, or empty.
	space string
	// repeated lists the symbols that were given more than one id.
	repeated []string
	// legacy is the same file as read by the rules that [Encoder.Revised] compares with.
	// It is nil where those give the same ids.
	legacy *Table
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

// ReadTable reads lines of a symbol and its id. A symbol holds spaces only if a tab ends it,
// and a line of a space and an id numbers the space. It also reads a vocab.json. Errors start with name.
func ReadTable(name string, data []byte) (*Table, error) {
	lines, err := readAnyLines(name, data)
	if err != nil {
		return nil, err
	}
	if startsJSONObject(lines) {
		return readJSONTable(name, strings.Join(lines, "\n"))
	}
	t := &Table{ids: map[string]int32{}}
	var ids []int32
	for i, line := range lines {
		line = strings.TrimRight(line, blanks)
		if line == "" || line == textfile.ByteOrderMark {
			continue
		}
		symbol, id, ok := cutSymbolAndID(line)
		if !ok {
			return nil, fmt.Errorf("%s:%d: %.60q is not a symbol and an id of 0 or more "+
				"(for a file of one symbol a line, write table: {symbols: FILE})", name, i+1, line)
		}
		t.set(symbol, id)
		ids = append(ids, id)
	}
	switch {
	case len(ids) == 0:
		return nil, fmt.Errorf("%s lists no symbols", name)
	case areCounts(ids):
		return nil, fmt.Errorf("%s: its numbers fall from %d to %d, so they are counts and no ids: "+
			"to number the symbols by line, write table: {symbols: FILE}", name, ids[0], ids[len(ids)-1])
	}
	asWritten := &Table{ids: maps.Clone(t.ids), size: t.size}
	t.addUnmarked()
	t.setLegacy(asWritten)
	return t, nil
}

// cutSymbolAndID parses a line that does not end in a blank.
func cutSymbolAndID(line string) (symbol string, id int32, ok bool) {
	idStart := strings.LastIndexAny(line, blanks) + 1
	number, err := strconv.ParseInt(line[idStart:], 10, 32)
	if err != nil || number < 0 || number > maxID {
		return "", 0, false
	}
	symbol = strings.Trim(line[:idStart], blanks)
	switch {
	case symbol == "":
		return " ", int32(number), line[0] == ' '
	case strings.Contains(symbol, "\t"):
		return "", 0, false
	}
	return symbol, int32(number), !strings.Contains(symbol, " ") || strings.HasPrefix(line, symbol+"\t")
}

// areCounts reports whether a table's numbers can only be how often its symbols occur, as in
// fairseq's dict.ltr.txt: they never rise, and start far above any id that so many symbols need.
func areCounts(numbers []int32) bool {
	const fewestToTell = 10
	neverRise := slices.IsSortedFunc(numbers, func(a, b int32) int { return cmp.Compare(b, a) })
	return len(numbers) >= fewestToTell && neverRise && int(numbers[0]-numbers[len(numbers)-1]) > 10*len(numbers)
}

// ReadVocabulary reads a file that numbers its symbols by line, and adds first and last as [NewTable] does.
//
// A symbol ends at a tab. It also ends at a space, unless the units can hold one and what follows is no
// column of counts. A line that starts with a space stands for the space. Errors start with name.
func ReadVocabulary(name string, data []byte, units Units, first, last []string) (*Table, error) {
	lines, err := readLines(name, data)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s lists no symbols", name)
	}
	holdsSpaces := (units == Whole || units == Fields) && !hasCountColumn(lines)
	symbols, firstWords := make([]string, len(lines)), make([]string, len(lines))
	for i, line := range lines {
		symbols[i], err = symbolOf(line, holdsSpaces)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
		firstWords[i], _, _ = strings.Cut(line, " ")
	}
	t := NewTable(symbols, first, last)
	t.addUnmarked()
	t.setLegacy(NewTable(firstWords, first, last))
	return t, nil
}

// symbolOf returns the symbol of a line of a file that numbers its symbols by line.
func symbolOf(line string, holdsSpaces bool) (string, error) {
	symbol, _, _ := strings.Cut(line, "\t")
	isSpaceAndCount := strings.HasPrefix(symbol, "  ") && isNumber(symbol)
	switch {
	case symbol == "":
		return "", errors.New("the line has no symbol, which leaves the ids after it in doubt: delete it, or write a placeholder there if it stands for an id")
	case strings.Trim(symbol, " ") == "" || isSpaceAndCount:
		return " ", nil
	case symbol[0] == ' ':
		return "", fmt.Errorf("%.60q starts with a space, which would be the whole symbol: remove the space", line)
	case holdsSpaces:
		return strings.TrimRight(symbol, " "), nil
	}
	symbol, _, _ = strings.Cut(symbol, " ")
	return symbol, nil
}

// hasCountColumn reports whether lines such as "ann 12" are a symbol and its count, and not a symbol with a
// space in it. They are if the first words tell all lines apart, nothing but a number ever follows them, and
// one does on at least half of the lines. Symbols such as <unk> are often added without a count, and have no say.
func hasCountColumn(lines []string) bool {
	seen := map[string]bool{}
	counted, uncounted := 0, 0
	for _, line := range lines {
		word, rest, _ := strings.Cut(line, " ")
		switch {
		case seen[word]:
			return false
		case isNumber(rest):
			counted++
		case strings.TrimSpace(rest) != "":
			return false
		case word != "" && bracketPairs[word[0]] == "":
			uncounted++
		}
		seen[word] = true
	}
	return counted >= uncounted
}

func isNumber(s string) bool {
	_, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	return err == nil
}

// ReadList reads a symbol a line, trimmed, and skips blank lines. Errors start with name.
func ReadList(name string, data []byte) ([]string, error) {
	lines, err := readLines(name, data)
	for i, line := range lines {
		lines[i] = trim(strings.TrimLeft(line, textfile.ByteOrderMark))
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" }), err
}

// readLines is readAnyLines for a file that may not be JSON.
func readLines(name string, data []byte) ([]string, error) {
	lines, err := readAnyLines(name, data)
	if len(lines) > 0 && strings.HasPrefix(lines[0], "{") && json.Valid([]byte(strings.Join(lines, "\n"))) {
		return nil, fmt.Errorf("%s is JSON, but must have a symbol on each line: name a tokenizer.json under tokenizer, "+
			"or a vocab.json directly under table", name)
	}
	return lines, err
}

// readAnyLines leaves out the empty lines at the end, and keeps byte order marks but the first.
func readAnyLines(name string, data []byte) ([]string, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: %w", name, checkFileSize(data))
	}
	var lines []string
	err := textfile.LinesWithMarks(name, bytes.NewReader(data), func(_ int, line string) error {
		lines = append(lines, line)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for len(lines) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return lines, nil
}

// addUnmarked lets a symbol that starts with a byte order mark also match without it, unless that is
// a symbol of its own. The mark may be left from joining files, or may have been counted in a corpus.
func (t *Table) addUnmarked() {
	var marked []string
	for symbol := range t.ids {
		if strings.HasPrefix(symbol, textfile.ByteOrderMark) {
			marked = append(marked, symbol)
		}
	}
	slices.Sort(marked)
	for _, symbol := range marked {
		if unmarked := strings.TrimLeft(symbol, textfile.ByteOrderMark); unmarked != "" && t.id(unmarked) == noID {
			t.set(unmarked, t.ids[symbol])
		}
	}
}

func (t *Table) setLegacy(legacy *Table) {
	if !maps.Equal(t.ids, legacy.ids) {
		t.legacy = legacy
	}
}

// set gives a symbol an id, and reports whether it had one before.
func (t *Table) set(symbol string, id int32) bool {
	old, repeated := t.ids[symbol]
	if repeated && old != id {
		t.repeated = append(t.repeated, symbol)
	}
	t.ids[symbol], t.size = id, max(t.size, int(id)+1)
	return repeated
}

// id returns noID for a symbol that the table lacks.
func (t *Table) id(symbol string) int32 {
	if id, ok := t.ids[symbol]; ok {
		return id
	}
	return noID
}
