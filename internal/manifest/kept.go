package manifest

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

var kindsByType = map[string]catalog.Kind{
	job.TextType: catalog.Text, job.NumberType: catalog.Number, job.IntegerType: catalog.Integer,
	job.FloatsType: catalog.Frames, job.IntegersType: catalog.Integers, job.AudioType: catalog.Audio,
	job.AudioListType: catalog.AudioList, job.SegmentsType: catalog.Segments, job.ChatType: catalog.Chat,
}

// A keptColumn is a column that the job asks an entry for: by keep, by set, or for its filter.
type keptColumn struct {
	job.KeptColumn
	kind catalog.Kind
	// constant and otherwise are the values of set and default, written as a record has them. Either may be nil.
	constant, otherwise *string
	// compared says that only the filter reads the column.
	compared bool
}

// keptColumnsOf lists them in the order in which rows get their cells, on which the catalog's digest depends.
func keptColumnsOf(data *job.Data) (columns []keptColumn) {
	add := func(column job.KeptColumn, compared bool) {
		columns = append(columns, keptColumn{
			KeptColumn: column, kind: kindsByType[column.Type], compared: compared,
			constant: asField(data.Set[column.Field()]), otherwise: asField(column.Default),
		})
	}
	for _, column := range data.Keep {
		add(column, false)
	}
	for _, column := range job.KeepAsText(slices.Sorted(maps.Keys(data.Set))...) {
		if data.Keep.Named(column.Name) == nil {
			add(column, false)
		}
	}
	for _, name := range data.Compared {
		add(job.KeptColumn{Name: job.ComparedColumn(name), Type: job.TextType, From: name}, true)
	}
	return columns
}

// asField writes a value of the job as a record would have it. It returns nil for nil.
func asField(value any) *string {
	if value == nil {
		return nil
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // A job holds only maps, lists and texts.
	}
	return new(unquoteJSON(string(encoded)))
}

// required reports whether the data must have the column's field.
func (c *keptColumn) required() bool {
	return c.constant == nil && c.otherwise == nil && !c.compared && !isLabel(c.Field())
}

// isLabel reports whether a column is one that formats find by themselves.
func isLabel(name string) bool { return name == textColumn || name == speakerColumn }

func (c *keptColumn) isArray() bool { return c.kind == catalog.Frames || c.kind == catalog.Integers }

func (c *keptColumn) isAudio() bool { return c.kind == catalog.Audio || c.kind == catalog.AudioList }

// An offer is what a reader has of the row that it is emitting, for the kept columns to take from.
type offer struct {
	fields record
	// folder is where the fields' relative paths start, if that is not the job's root.
	folder string
	// blankIsNull is for a format that cannot tell an empty text from a missing one.
	blankIsNull bool
	// optional, if set, reports whether a field's text identifies the data only for a job that loads it.
	optional func(field string) bool
	// stored is nil unless the format stores audio or arrays with its rows.
	stored storedFinder
	// recordingName is what the format calls the row's recording, if it has a name for it.
	recordingName string
	// recording is all of the audio of which the row may take a part. It is zero in data without audio.
	recording catalog.Source
	// span is that part. Only start, seconds and cut are set, and seconds is 0 where it is unknown.
	span part
}

// A storedFinder describes the audio or the array that a column's value stands for, if the row has one of that name.
type storedFinder func(c *keptColumn, value string) (source catalog.Source, found bool, err error)

// keepsAsAudio reports whether some kept column takes its audio from a field.
func (s *scan) keepsAsAudio(field string) bool {
	return slices.ContainsFunc(s.kept, func(c keptColumn) bool { return c.isAudio() && c.Field() == field })
}

// A wantedField is one that a format must read from a file or a member of its own.
type wantedField struct {
	// key is where the job names it.
	name, key string
	required  bool
}

// wantedFields lists each once: the fields that `columns` names, where empty names and none are passed over, and those of the kept columns.
func (s *scan) wantedFields(named ...string) (wanted []wantedField) {
	add := func(field wantedField) {
		if i := slices.IndexFunc(wanted, func(earlier wantedField) bool { return earlier.name == field.name }); i >= 0 {
			wanted[i].required = wanted[i].required || field.required
		} else {
			wanted = append(wanted, field)
		}
	}
	for _, name := range named {
		if name != "" && name != noColumn {
			add(wantedField{name, "columns", true})
		}
	}
	for _, c := range s.kept {
		if c.constant == nil {
			add(wantedField{c.Field(), "keep", c.required()})
		}
	}
	return wanted
}

// requireKept refuses a header that lacks a field which every row would need.
func (s *scan) requireKept(header []string) error {
	for _, c := range s.kept {
		outer, _, _ := strings.Cut(c.Field(), ".")
		if c.required() && !slices.Contains(header, c.Field()) && !slices.Contains(header, outer) {
			return strict.At(strict.Unknown("column", c.Field(), header), "keep")
		}
	}
	return nil
}

// A valueError is the fault of one value of a row, which costs only that row. It completes the words "its NAME".
type valueError struct{ error }

func badValue(format string, args ...any) error { return valueError{fmt.Errorf(format, args...)} }

// errEmptyValue is that of an empty constant or default. An empty field counts as missing, and never gets so far.
var errEmptyValue = badValue("is empty: write [] for a list of nothing")

// addKept completes a row from the task's offer. A column that is bad is marked as unfit, so
// that the row is unreadable only for a job which loads that column and whose filter takes the row.
func (t *task) addKept(row *catalog.Row) error {
	for i := range t.scan.kept {
		c := &t.scan.kept[i]
		cell, present := t.textFor(row, c)
		if !present {
			continue
		}
		if c.kind != catalog.Text {
			if err := t.convert(row, c, &cell); err != nil {
				return fmt.Errorf("its %s: %w", c.Name, err)
			}
		}
		if earlier := row.Cell(c.Name); earlier != nil {
			*earlier = cell
		} else {
			row.Cells = append(row.Cells, cell)
		}
	}
	return nil
}

// textFor returns a cell that holds the column's value as it is written: a constant, a field, or the default. A text that the
// row already has under the field's name, such as its speaker, goes before the field. Where `from` names it, it comes after.
func (t *task) textFor(row *catalog.Row, c *keptColumn) (cell catalog.Cell, present bool) {
	field, given := c.Field(), row.Cell(c.Field())
	cell.Text, present = t.offer.fields.lookUp(field)
	switch {
	case c.constant != nil && !c.compared:
		return catalog.Cell{Column: catalog.Column{Name: c.Name, Kind: c.kind}, Text: *c.constant}, true
	case given != nil && given.Kind.IsText() && (c.compared || field == c.Name || !present && isLabel(field)):
		cell, present = *given, true
	default:
		cell.Optional = t.offer.optional != nil && t.offer.optional(field)
	}
	if !present || cell.Unfit == "" && c.takesForNull(cell.Text, t.offer.blankIsNull) {
		if c.otherwise == nil {
			return cell, false
		}
		cell.Text, cell.Optional = *c.otherwise, false
	}
	cell.Column = catalog.Column{Name: c.Name, Kind: c.kind}
	cell.Optional = c.compared || cell.Optional && c.kind == catalog.Text
	return cell, true
}

// takesForNull reports whether a field that is there counts as missing. An empty text does only where a default is waiting for it.
func (c *keptColumn) takesForNull(text string, blankIsNull bool) bool {
	if c.kind == catalog.Text {
		return text == "" && blankIsNull && c.otherwise != nil
	}
	return isMissing(strings.TrimSpace(text))
}

// lookUp returns a field, or a member of one that is an object, such as meta.score.
func (r record) lookUp(name string) (value string, present bool) {
	if value, present := r[name]; present {
		return value, true
	}
	outer, inner, dotted := strings.Cut(name, ".")
	if !dotted || r[outer] == "" {
		return "", false
	}
	return recordOf(r[outer]).lookUp(inner)
}

// convert gives a cell what its text stands for, or marks it as unfit. An error is the whole row's, or the index's.
func (t *task) convert(row *catalog.Row, c *keptColumn, cell *catalog.Cell) (err error) {
	value := strings.TrimSpace(cell.Text)
	cell.Text = ""
	switch c.kind {
	case catalog.Number:
		cell.Text, err = numberIn(value)
	case catalog.Integer:
		cell.Text, err = integerIn(value)
	case catalog.Chat:
		cell.Text, err = chatIn(value)
	case catalog.Segments:
		cell.Text, err = t.keptSegments(c, row.Key, value)
	case catalog.Audio:
		cell.Source, err = t.keptAudio(c, value)
	case catalog.AudioList:
		cell.Items, err = t.keptAudioList(c, value)
	default:
		cell.Source, err = t.keptArray(c, value)
		cell.Axes = array.Encoding(cell.Source.Encoding).Axes()
	}
	_, isBadValue := errors.AsType[valueError](err)
	// The indexer must see a refusal, to ask ffmpeg again later.
	_, isRefusal := errors.AsType[*probe.FFmpegRefusal](err)
	switch {
	case isBadValue:
		cell.Unfit = fmt.Sprintf("its %s %v", c.Name, err)
	case probe.LeavesOut(err) && !isRefusal:
		cell.Unfit = fmt.Sprintf("its %s: %v", c.Name, err)
	default:
		return err
	}
	cell.Text, cell.Source, cell.Items, cell.Axes = "", catalog.Source{}, nil, min(cell.Axes, 1)
	return nil
}

// truthAsNumber turns true and false into 1 and 0, and returns all else as it is.
func truthAsNumber(text string) string {
	switch text {
	case "true", "True", "TRUE":
		return "1"
	case "false", "False", "FALSE":
		return "0"
	default:
		return text
	}
}

func numberIn(value string) (string, error) {
	value = truthAsNumber(value)
	if _, err := strconv.ParseFloat(value, 64); err != nil {
		return "", badValue("is %.40q, but must be a number, such as 1.5", value)
	}
	return value, nil
}

func integerIn(value string) (string, error) {
	whole, ok := parseInteger(value)
	if !ok {
		return "", badValue("is %.40q, but must be a whole number of at most 64 bits", value)
	}
	return strconv.FormatInt(whole, 10), nil
}

// parseInteger also takes 3.0, which pandas writes in a column that has gaps.
func parseInteger(text string) (whole int64, ok bool) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole, true
	}
	number, err := strconv.ParseFloat(truthAsNumber(text), 64)
	return int64(number), err == nil && number == math.Trunc(number) && math.Abs(number) <= 1<<53
}

// chatIn checks that each message has a role, and returns the list as compact JSON. What else a message holds is the template's matter.
func chatIn(value string) (string, error) {
	var messages []record
	if err := json.Unmarshal([]byte(value), &messages); err != nil || len(messages) == 0 {
		return "", badValue(`is %.40q, but must be a list of messages, such as [{"role": "user", "content": "Hello"}]`, value)
	}
	for i, message := range messages {
		if _, hasContent := message["content"]; message["role"] == "" || !hasContent && len(message) == 1 {
			return "", badValue(`has the fields %.80q in message %d, but each needs a "role" and a "content"`, slices.Sorted(maps.Keys(message)), i+1)
		}
	}
	compact := jsontext.Value(value)
	err := compact.Compact(lenientJSON...)
	return string(compact), err
}

// listItems returns the items of a JSON list as a record would have them, with "" for a null.
func listItems(value string) (items []string, err error) {
	var raw []json.RawMessage
	err = decodeJSON(value, &raw)
	for _, item := range raw {
		if string(item) == "null" {
			item = json.RawMessage(`""`)
		}
		items = append(items, unquoteJSON(string(item)))
	}
	return items, err
}

// resolveKept makes a path absolute that a kept column of the row lists.
func (t *task) resolveKept(path string) string {
	return pathname.Resolve(cmp.Or(t.offer.folder, t.scan.root), path)
}

// mayListFiles reports whether the column's values can be paths.
func (c *keptColumn) mayListFiles() bool {
	return c.constant == nil && (c.isAudio() || c.isArray() || c.kind == catalog.Segments)
}

// pathToLookFor returns a path that shows where a row's relative paths start: that of
// its audio, which may be empty, or else the first relative one among its kept columns.
func (s *scan) pathToLookFor(listed string, fields record) string {
	for i := 0; i < len(s.kept) && !isRelative(listed); i++ {
		if c := &s.kept[i]; c.mayListFiles() {
			value, _ := fields.lookUp(c.Field())
			listed = cmp.Or(c.firstPathIn(strings.TrimSpace(value)), listed)
		}
	}
	return listed
}

// firstPathIn returns "" for a value that names no file.
func (c *keptColumn) firstPathIn(value string) string {
	switch {
	case isMissing(value), strings.HasPrefix(value, embeddedPrefix), c.isArray() && listsNumbers(value):
		return ""
	case c.isAudio() && isNested(value) && value[0] == '[':
		items, _ := listItems(value)
		return c.firstPathIn(cmp.Or(items...))
	case c.isAudio() && isNested(value):
		return c.firstPathIn(placeIn(recordOf(value)))
	case isNested(value):
		return ""
	case c.isArray():
		path, _ := splitArrayPlace(value)
		return path
	default:
		return value
	}
}
