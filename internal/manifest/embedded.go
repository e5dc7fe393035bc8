package manifest

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Parquet and Arrow files are tables with a schema, whose cells may hold whole audio files. Their readers turn each row
// into an [embeddingRow], whose fields are what a JSON line would have. From there on both go the same way.

// embeddedPrefix starts the text that stands in a row's fields for an embedded file. Its index among the row's follows.
const embeddedPrefix = "\x00embedded "

// A tableLeaf is a column of plain values, at any depth of a schema.
type tableLeaf struct {
	// steps has the names of the fields that lead to it, those within lists aside.
	steps []string
	// listed says that it lies in a list, and binary that it holds raw bytes or, as a list of such, one byte.
	listed, binary bool
}

// member describes what a struct holds under a name.
func (l tableLeaf) member(name string) tableLeaf {
	return tableLeaf{steps: append(slices.Clip(l.steps), name), listed: l.listed}
}

// An embeddingRow is a row without the bytes of the files that it embeds. Its fields are exported for the journal.
type embeddingRow struct {
	Fields record
	Files  []embeddedFile
}

// An embeddedFile is described audio.
type embeddedFile struct {
	Source catalog.Source
	// Fault says why it is unreadable.
	Fault string
	// Piece is the reader's own number for the column that it lies in.
	Piece int
}

// embed adds a file to the row, and returns the text that stands for it.
func (r *embeddingRow) embed(file embeddedFile) string {
	r.Files = append(r.Files, file)
	return embeddedPrefix + strconv.Itoa(len(r.Files)-1)
}

// describe takes what probing the file has given, and returns an error that must fail the index.
func (f *embeddedFile) describe(source catalog.Source, err error) error {
	f.Source = source
	if probe.LeavesOut(err) {
		f.Fault, err = errors.Unwrap(err).Error(), nil
	}
	return err
}

// file returns the embedded file that a text stands for. table is the path that messages name.
func (r *embeddingRow) file(text, table string) (source catalog.Source, found bool, err error) {
	digits, found := strings.CutPrefix(text, embeddedPrefix)
	index, err := strconv.Atoi(digits)
	if !found || err != nil || index < 0 || index >= len(r.Files) {
		return source, false, nil
	}
	switch f := &r.Files[index]; {
	case f.Fault == "":
		return f.Source, true, nil
	case f.Source.FFmpeg == 1:
		return f.Source, true, probe.Unreadable(table, &probe.FFmpegRefusal{Err: errors.New(f.Fault), Source: f.Source})
	default:
		return f.Source, true, probe.Unreadable(table, errors.New(f.Fault))
	}
}

// An embeddingScan is one pass over one such table.
type embeddingScan struct {
	*scan
	file   storage.File
	root   *audioRoot
	layout *layout
	// whole names the columns whose lists and structs are wanted, as JSON, and withFiles those of them whose bytes are audio.
	whole, withFiles []string
	// withRoles names the fields that have one.
	withRoles []string
	// rows counts those that have been queued, which numbers them in messages.
	rows int
}

// readEmbedding opens s.path for read. The Parquet library panics at some damage, which becomes an error.
func (s *scan) readEmbedding(audioRoot string, read func(*embeddingScan) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", s.path, err)
		}
	}()
	e := &embeddingScan{scan: s, root: s.newAudioRoot(audioRoot)}
	if e.file, err = s.open(s.path); err != nil {
		return err
	}
	defer e.file.Close()
	if err := read(e); err != nil {
		return err
	}
	return e.root.flush()
}

// findColumns sets the layout, and says which columns are wanted whole.
func (e *embeddingScan) findColumns(given format.Columns, leaves []tableLeaf) (err error) {
	var header, nestedTimes, embedded, binary []string
	for _, leaf := range leaves {
		column := leaf.steps[0]
		header = append(header, column)
		switch {
		case len(leaf.steps) == 1 && leaf.binary && meaningOf(column).role == audioRole:
			binary = append(binary, column)
		case len(leaf.steps) == 1 && leaf.listed && !leaf.binary && isSpanName(column):
			e.whole = append(e.whole, column)
		case len(leaf.steps) != 2 || leaf.listed:
		case isSpanName(column) && meaningOf(leaf.steps[1]).role.isTime():
			nestedTimes = append(nestedTimes, column+"."+leaf.steps[1])
		case leaf.steps[1] == "bytes":
			embedded = append(embedded, column)
		}
	}
	header = slices.Compact(header)
	if err := e.requireKept(header); err != nil {
		return err
	}
	if given.Start != "" || !slices.ContainsFunc(header, func(name string) bool { return meaningOf(name).role == startRole }) {
		header = append(header, nestedTimes...)
	}
	// The audio itself wins over the path that it was once read from, and a column that is not kept over one that is.
	if embedded == nil {
		embedded = binary
	}
	if len(embedded) > 1 {
		embedded = slices.DeleteFunc(embedded, e.keepsAsAudio)
	}
	if given.Audio == "" && len(embedded) == 1 && (!e.keepsAsAudio(embedded[0]) || meaningOf(embedded[0]).role == audioRole) {
		given.Audio = embedded[0]
	}
	if given.Key == "" && given.Audio == "audio_data" && slices.Contains(header, "utt") && !isParquetName(e.path) {
		given.Key = "utt" // The file is CosyVoice's.
	}
	if e.layout, err = newRoleFinder(given, &tableDialect).findInHeader(given, header); err != nil {
		return err
	}
	for r := range roleCount {
		e.withRoles = append(e.withRoles, e.layout.name(r))
	}
	for _, c := range e.kept {
		column := c.Field()
		if !slices.Contains(header, column) {
			column, _, _ = strings.Cut(column, ".")
		}
		e.whole = append(e.whole, column)
		if c.isAudio() {
			e.withFiles = append(e.withFiles, column)
		}
	}
	return e.findAudio(leaves)
}

// findAudio adds the audio's column to the wanted ones. It refuses one that holds samples.
func (e *embeddingScan) findAudio(leaves []tableLeaf) error {
	audio := e.layout.name(audioRole)
	if audio == "" {
		return nil
	}
	e.whole, e.withFiles = append(e.whole, audio), append(e.withFiles, audio)
	holds := func(inner ...string) bool {
		return slices.ContainsFunc(leaves, func(leaf tableLeaf) bool {
			return leaf.steps[0] == audio && slices.Equal(leaf.steps[1:], inner) && (!leaf.listed || leaf.binary && inner == nil)
		})
	}
	if holds() || holds("bytes") || holds("path") && !holds("sampling_rate") {
		return nil
	}
	return fmt.Errorf("the column %q holds neither encoded audio nor paths: cast it to datasets.Audio() and save it again", audio)
}

// fieldOf returns the field that a leaf has by itself, such as segment.start. It is "" for one that lies in a list or holds audio.
func (e *embeddingScan) fieldOf(leaf tableLeaf) string {
	name := leaf.steps[len(leaf.steps)-1]
	if leaf.listed || leaf.binary && (slices.Contains(e.withFiles, leaf.steps[0]) || name == "bytes" || meaningOf(name).role == audioRole) {
		return ""
	}
	return strings.Join(leaf.steps, ".")
}

// setJSON gives a record a field from its JSON.
func (r record) setJSON(name, value string) {
	if value != "null" {
		r[name] = unquoteJSON(value)
	}
}

// appendJSONComma parts what comes next from an earlier item or member, if there is one.
func appendJSONComma(text []byte) []byte {
	if last := text[len(text)-1]; last != '[' && last != '{' {
		return append(text, ',')
	}
	return text
}

func appendJSONString(text []byte, value string) []byte {
	text, _ = jsontext.AppendQuote(text, value) // Bytes that are not UTF-8 are replaced.
	return text
}

// appendJSONNumber appends a number or a truth value. JSON has NaN and the infinities only as strings.
func appendJSONNumber(text []byte, value string) []byte {
	if value == "NaN" || strings.HasSuffix(value, "Inf") {
		return appendJSONString(text, value)
	}
	return append(text, value...)
}

// rememberedRows returns what describe makes of one part of the file, since finding its audio means reading all of it.
func (e *embeddingScan) rememberedRows(part int, describe func() ([]embeddingRow, error)) (rows []embeddingRow, err error) {
	answer, err := e.indexer.Remember(e.file, e.path, fmt.Sprintf("rows %d %q %q %q", part, e.whole, e.withFiles, e.withRoles), func() (found Finding, err error) {
		described, err := describe()
		if err != nil {
			return found, err
		}
		for _, row := range described {
			for _, file := range row.Files {
				if file.Source.FFmpeg == 1 {
					found.ByFFmpeg, found.Doubtful = true, found.Doubtful || file.Fault != ""
				}
			}
		}
		var encoded bytes.Buffer
		err = gob.NewEncoder(&encoded).Encode(described)
		found.Answer = encoded.Bytes()
		return found, err
	})
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(answer)).Decode(&rows)
	}
	return rows, err
}

func (e *embeddingScan) queueRows(rows []embeddingRow) error {
	for i := range rows {
		e.rows++
		if err := e.queueRow(e.rows, &rows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (e *embeddingScan) queueRow(number int, stored *embeddingRow) error {
	l, err := e.layout.withNestedTimes(stored.Fields)
	if err != nil {
		return fmt.Errorf("row %d: %w", number, err)
	}
	// place is the audio itself or its path, and name is its path in either case, if the row has one.
	place := l.value(stored.Fields, audioRole)
	name := place
	if isNested(place) {
		name = stored.Fields[l.name(audioRole)+".path"]
		place = cmp.Or(recordOf(place)["bytes"], name)
	}
	row := &namedRow{layout: l, fields: stored.Fields, line: number, listed: name, embedded: strings.HasPrefix(place, embeddedPrefix)}
	if name == "" || strings.HasPrefix(name, embeddedPrefix) {
		row.listed = numberedName(e.path, number)
	}
	row.stored = func(_ *keptColumn, value string) (catalog.Source, bool, error) { return stored.file(value, e.path) }
	listed := place
	if row.embedded {
		listed = ""
	}
	return e.root.enqueue(listed, row.fields, func(t *task, folder string) error {
		row.emit(t, folder, func(times *rowTimes) (catalog.Source, error) {
			if source, found, err := stored.file(place, e.path); found {
				return source, err
			}
			if place == "" {
				return catalog.Source{}, probe.Unreadable(e.path, fmt.Errorf("its column %q is null", l.name(audioRole)))
			}
			return row.describeFile(t, pathname.Resolve(folder, place), times)
		})
		return nil
	})
}

// numberedName stands for the path of a row that has none, and makes a key such as train.parquet/7.
func numberedName(manifest string, number int) string {
	return fmt.Sprintf("%s/%d.", path.Base(withoutQuery(manifest)), number)
}
