package manifest

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const tableFormat = "table"

var tableDialect = dialect{native: rolesByName(`audio wav path file file_name filename audio_filepath audio_path wav_filename key id utt_id
	text txt sentence transcript transcription wrd speaker speaker_id spk_id client_id start offset end duration channel`)}

var tableSupport = formatSupport{newReader: func(options any) reader { return &table{Table: options.(*format.Table)} }}

// table reads [format.Table].
type table struct {
	*format.Table
}

// tableScan is one pass over the rows of a table.
type tableScan struct {
	*scan
	columns format.Columns
	root    *audioRoot
	// separator parts the cells, and quoted says whether they may be quoted.
	separator string
	quoted    bool
	// header and layout are nil until the header has been read. A joined table's header replaces them.
	header []string
	layout *layout
	// afterFile says that the row before named a file with the extension of audio.
	afterFile bool
}

func (r *table) read(s *scan) error {
	lines, err := s.firstLines(s.path)
	if err != nil {
		return s.explainBinary(err)
	}
	header, _ := findHeader(lines, s.columnInHeader(r.Columns.Audio))
	if header.titles > 0 {
		s.note("%s: passed over what stands above the header on line %d", s.path, header.number)
	}
	t := &tableScan{scan: s, columns: r.Columns, root: s.newAudioRoot(r.AudioRoot), separator: header.separator}
	if t.quoted, err = s.isQuoted(header); err != nil {
		return err
	}
	if t.quoted {
		err = s.quotedRows(header, t.take)
	} else {
		err = s.splitRows(header, t.take)
	}
	return cmp.Or(t.root.flush(), err)
}

// columnInHeader returns a name by which a header is known: what `columns` says of the audio or, in data without audio, a kept field.
func (s *scan) columnInHeader(audio string) string {
	if i := slices.IndexFunc(s.kept, func(c keptColumn) bool { return c.required() }); audio == noColumn && i >= 0 {
		return s.kept[i].Field()
	}
	return audio
}

func (t *tableScan) takeHeader(header []string) (err error) {
	d := &tableDialect
	if isSpeechBrainHeader(header) {
		d = &speechBrainTableDialect
	}
	t.header = header
	if t.layout, err = newRoleFinder(t.columns, d).findInHeader(t.columns, header); err != nil {
		return err
	}
	if err := t.requireKept(header); err != nil {
		return err
	}
	var used []string
	for _, c := range t.kept {
		used = append(used, c.Field())
	}
	for r := range roleCount {
		used = append(used, t.layout.name(r))
	}
	for _, name := range used {
		if first := slices.Index(header, name); name != "" && slices.Contains(header[first+1:], name) {
			return fmt.Errorf("two columns are named %q: rename one", name)
		}
	}
	return nil
}

// take takes the header, and then each row.
func (t *tableScan) take(number int, cells []string) error {
	var err error
	switch {
	case !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }):
		// Spreadsheets save an empty row as its separators.
	case t.header == nil:
		err = t.takeHeader(cells)
	case slices.Equal(cells, t.header):
		// Tables that were joined repeat their header.
	case t.isAnotherHeader(cells):
		err = t.takeHeader(cells)
	default:
		return t.takeRow(number, cells)
	}
	if err != nil {
		return fmt.Errorf("%s:%d: %w", t.path, number, err)
	}
	return nil
}

// isAnotherHeader reports whether a row is the header of a joined table that has other columns, or has them in
// another order. Under the first header, that table's rows could give one column's text as another's.
func (t *tableScan) isAnotherHeader(cells []string) bool {
	if !t.layout.finder.hasAudio() {
		named := 0
		for _, cell := range cells {
			if cell != "" && slices.Contains(t.header, cell) {
				named++
			}
		}
		return named > 1 && 2*named > len(cells)
	}
	// Among files without extensions, a row may hold a word such as "wav". Only the audio column's own name tells then.
	standsOut := t.afterFile || slices.Contains(cells, t.layout.name(audioRole))
	return standsOut && !slices.ContainsFunc(cells, isAudioName) && countRoles(cells, t.columns.Audio) > 1
}

func (t *tableScan) takeRow(number int, cells []string) error {
	row, err := t.rowOf(number, cells)
	if err != nil {
		return fmt.Errorf("%s:%d: %w", t.path, number, err)
	}
	return t.root.enqueue(row.listed, row.fields, func(task *task, folder string) error {
		row.emitFile(task, folder, row.listed)
		return nil
	})
}

func (t *tableScan) rowOf(number int, cells []string) (*namedRow, error) {
	if len(cells) > len(t.header) && slices.Max(cells[len(t.header):]) != "" {
		return nil, fmt.Errorf("the row has %d fields, but the header names %d: %s", len(cells), len(t.header), t.separatorAdvice())
	}
	row := &namedRow{layout: t.layout, fields: make(record, len(t.header)), line: number, blankIsNull: true}
	for i, cell := range cells[:min(len(cells), len(t.header))] {
		if t.header[i] != "" {
			row.fields[t.header[i]] = cell
		}
	}
	row.listed = row.value(row.fields, audioRole)
	if t.layout.finder.stopCountsSamples {
		row.listed = withoutPlaceholder(row.listed)
		t.dropPlaceholders(row.fields)
	}
	if row.listed == "" && t.layout.finder.hasAudio() {
		return nil, fmt.Errorf("the column %q is empty, but must name an audio file", row.name(audioRole))
	}
	// The row above would lack the rest of its text, so to leave this one out is not enough.
	isFile := isAudioName(withoutQuery(row.listed))
	if len(cells) < len(t.header) && t.afterFile && !isFile {
		return nil, fmt.Errorf("the row has %d of the header's %d fields, and %.40q is no audio file: if the line goes on with the text above it, join the two",
			len(cells), len(t.header), row.listed)
	}
	t.afterFile = isFile
	var err error
	if row.layout, err = t.layout.withNestedTimes(row.fields); err != nil {
		return nil, err
	}
	return row, t.readDecimalCommas(row)
}

func (t *tableScan) separatorAdvice() string {
	switch {
	case t.quoted:
		return fmt.Sprintf("put a field that holds %q in quotes", t.separator)
	case t.separator == "\t":
		return "remove the tab from its text"
	default:
		return fmt.Sprintf("remove the %s from its text", t.separator)
	}
}

var (
	decimalComma   = regexp.MustCompile(`^\d+,\d+$`)
	thousandsComma = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)
)

// readDecimalCommas turns a time or a kept number such as 0,25 into 0.25. Only semicolons between the cells show that 1,250 is not over a thousand.
func (t *tableScan) readDecimalCommas(row *namedRow) error {
	names := append(make([]string, 0, 8), row.name(startRole), row.name(endRole), row.name(durationRole))
	for _, c := range t.kept {
		if c.IsNumber() {
			names = append(names, c.Field())
		}
	}
	for _, name := range names {
		switch text := row.fields[name]; {
		case !strings.Contains(text, ",") || !decimalComma.MatchString(text):
		case t.separator != ";" && thousandsComma.MatchString(text):
			return fmt.Errorf("%s is %q, where the comma may mark decimals or thousands: write a decimal point, or no mark", name, text)
		default:
			row.fields[name] = strings.Replace(text, ",", ".", 1)
		}
	}
	return nil
}

const (
	// separators go from the least likely to be part of a column's name.
	separators  = "\t|;,"
	quoteAdvice = `put the field in quotes, and write each " in it twice`
)

// separatorLine is how Excel is told the separator.
var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([\t|;,])"?[\t|;, ]*$`)

// A tableHeader is the line of a table that names its columns.
type tableHeader struct {
	numberedLine
	separator string
	names     []string
	// titles counts the lines above it that hold anything.
	titles int
}

// findHeader chooses, of a file's first lines, the one that names an audio column and the most other roles.
// audio is that column's name, or "" for the usual ones. If there is no such line it returns the first row.
func findHeader(lines []numberedLine, audio string) (header tableHeader, found bool) {
	// told is the separator that a sep= line has named, and most is the number of roles in the best line so far.
	told, titles, most := "", 0, 0
	for _, line := range lines {
		if match := separatorLine.FindStringSubmatch(line.text); match != nil {
			told = match[1]
			continue
		}
		candidate := tableHeader{numberedLine: line, separator: told, titles: titles}
		if told == "" {
			candidate.separator = separatorOf(line.text)
		}
		candidate.names = looseCells(line.text, candidate.separator)
		if strings.Join(candidate.names, "") == "" {
			continue
		}
		if most > 0 && slices.ContainsFunc(candidate.names, isAudioName) {
			break // The rows have begun, so a later header is that of a table which was joined on.
		}
		if roles := countRoles(candidate.names, audio); roles > most || titles == 0 {
			header, most = candidate, roles
		}
		titles++
	}
	if header.separator == "" {
		header = tableHeader{numberedLine: lines[len(lines)-1], separator: ","}
	}
	return header, most > 0
}

// countRoles counts the names that have a role. It returns 0 if none is the audio's.
func countRoles(names []string, audio string) (count int) {
	const longestName = 64
	hasAudio := false
	for _, name := range names {
		r := noRole
		if len(name) <= longestName {
			r = meaningOf(name).role
		}
		isAudio := audio == "" && r == audioRole || audio != "" && name == audio
		if isAudio || r != noRole {
			count++
		}
		hasAudio = hasAudio || isAudio
	}
	if !hasAudio {
		return 0
	}
	return count
}

func separatorOf(header string) string {
	for _, separator := range separators {
		if strings.ContainsRune(header, separator) {
			return string(separator)
		}
	}
	return ","
}

// looseCells splits a line well enough to tell whether it is a header.
func looseCells(line, separator string) []string {
	cells := trimmed(strings.Split(line, separator))
	for i := range cells {
		cells[i] = strings.TrimSpace(strings.Trim(cells[i], `"`))
	}
	return cells
}

func trimmed(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

// errNotQuoted marks the errors that show a file's quotes not to be those of CSV.
var errNotQuoted = errors.New(quoteAdvice)

// isQuoted reports whether a table's quotes enclose its cells, or are part of their text. Spreadsheets and
// pandas quote a TSV as they do a CSV, but scripts just join cells, and so Common Voice's sentences may open with a quote.
func (s *scan) isQuoted(header tableHeader) (bool, error) {
	isCommonVoice := slices.Contains(header.names, "sentence") && (slices.Contains(header.names, "client_id") || slices.Contains(header.names, "up_votes"))
	switch {
	case header.separator == "," || header.separator == ";" || strings.HasPrefix(header.text, `"`):
		return true, nil
	case header.separator == "|" || isCommonVoice:
		return false, nil
	}
	err := s.quotedRows(header, func(int, []string) error { return s.ctx.Err() })
	if errors.Is(err, errNotQuoted) {
		return false, nil
	}
	return true, err
}

// quotedRows calls each with the trimmed cells of the header and of every row after it, and the line on which they start.
func (s *scan) quotedRows(header tableHeader, each func(number int, cells []string) error) error {
	text, err := s.text(s.path)
	if err != nil {
		return err
	}
	defer text.Close()
	// The limit is renewed for each row, so that a stray quote cannot take a whole file into memory.
	limited := &io.LimitedReader{R: text}
	buffered, skipped := bufio.NewReader(limited), header.number-1
	for range skipped {
		limited.N = maxLineBytes + int64(buffered.Size())
		if _, err := buffered.ReadString('\n'); err != nil {
			return fmt.Errorf("%s: %w", s.path, err)
		}
	}
	reader := csv.NewReader(buffered)
	reader.Comma, reader.TrimLeadingSpace, reader.FieldsPerRecord = rune(header.separator[0]), header.separator != "\t", -1
	for {
		limited.N = maxLineBytes + int64(buffered.Size())
		// Joining files leaves a byte order mark before each one's header.
		if next, _ := buffered.Peek(len(textfile.ByteOrderMark)); string(next) == textfile.ByteOrderMark {
			_, _ = buffered.Discard(len(textfile.ByteOrderMark)) // These bytes are buffered.
		}
		cells, err := reader.Read()
		malformed, isMalformed := errors.AsType[*csv.ParseError](err)
		switch {
		case isMalformed && errors.Is(err, csv.ErrQuote):
			return fmt.Errorf("%s:%d: a quote is never closed, or text follows the closing one: %w", s.path, skipped+malformed.StartLine, errNotQuoted)
		case isMalformed:
			return fmt.Errorf("%s:%d: a field holds a quote, but does not start with one: %w", s.path, skipped+malformed.Line, errNotQuoted)
		case errors.Is(err, io.EOF) && limited.N > 0:
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", s.path, err)
		}
		line, _ := reader.FieldPos(0)
		if limited.N == 0 {
			err = fmt.Errorf("the row is over the limit of %d bytes: list one utterance a row", maxLineBytes)
		} else {
			err = header.checkCells(cells)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", s.path, skipped+line, err)
		}
		if err := each(skipped+line, trimmed(cells)); err != nil {
			return err
		}
	}
}

// checkCells refuses bytes that are not text, and a cell whose quotes have taken in the rows below it.
func (h *tableHeader) checkCells(cells []string) error {
	for _, cell := range cells {
		if err := textfile.Check(cell); err != nil {
			return err
		}
		_, below, _ := strings.Cut(cell, "\n")
		for line := range strings.Lines(below) {
			if strings.Contains(line, h.separator) && slices.ContainsFunc(looseCells(line, h.separator), isAudioName) {
				return fmt.Errorf("a quote is closed only in a later row: %w", errNotQuoted)
			}
		}
	}
	return nil
}

// doubledQuotes matches a cell such as """Hi"", he said", as some releases of Common Voice write them.
var doubledQuotes = regexp.MustCompile(`^"[^"]*(?:""[^"]*)+"$`)

// splitRows is quotedRows for a table whose quotes are text.
func (s *scan) splitRows(header tableHeader, each func(number int, cells []string) error) error {
	return s.lines(s.path, func(number int, line string) error {
		if number < header.number {
			return nil
		}
		cells := trimmed(strings.Split(line, header.separator))
		for i, cell := range cells {
			if strings.HasPrefix(cell, `"`) && doubledQuotes.MatchString(cell) {
				cells[i] = strings.TrimSpace(strings.ReplaceAll(cell[1:len(cell)-1], `""`, `"`))
			}
		}
		return each(number, cells)
	})
}
