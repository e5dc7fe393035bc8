package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	jsonlFormat = "jsonl"
	// textFileField holds the path of a file with the transcript, as in NeMo.
	textFileField = "text_filepath"
)

var jsonlDialect = dialect{native: rolesByName("key wav txt speaker start end duration channel sample_rate"), truncates: true}

var jsonlSupport = formatSupport{newReader: func(options any) reader { return &jsonl{JSONL: options.(*format.JSONL)} }}

// jsonl reads [format.JSONL].
type jsonl struct {
	*format.JSONL
}

func (r *jsonl) read(s *scan) error {
	return readJSONLines(s, r.ListOptions, &jsonlDialect, (*jsonRow).emitListed)
}

// readJSONLines parses the lines side by side. Each has its own layout, since rows may differ in their fields.
func readJSONLines(s *scan, options format.ListOptions, d *dialect, emit func(row *jsonRow, t *task, folder string) error) error {
	finder, root, namedFields := newRoleFinder(options.Columns, d), s.newAudioRoot(options.AudioRoot), newNamedFieldCheck(options.Columns)
	constants := namedFields.takeConstants(s.entry.Data.Set)
	err := s.lines(s.path, func(number int, line string) error {
		namedFields.add(line)
		var listed string
		var fields record
		// Until the folder is known, the row's path is needed here. Afterwards only the task parses the line.
		if !root.settled || s.onlyUnder != "" {
			// A bad line is reported below, in its turn.
			if row, err := finder.parseRow(number, line, record{}); err == nil {
				listed, fields = row.pathToLookFor(), row.fields
				// The paths of WeNet's list start where its tools are run, never beside the list.
				root.settled = root.settled || root.rows == 0 && d == &jsonlDialect && finder.hasAudio() && row.of[audioRole].native && !row.of[audioRole].named
			}
		}
		return root.enqueue(listed, fields, func(t *task, folder string) error {
			row, err := finder.parseRow(number, line, t.spareFields)
			if err == nil {
				maps.Copy(row.fields, constants)
				err = emit(row, t, folder)
			}
			if err != nil {
				return fmt.Errorf("%s:%d: %w", s.path, number, err)
			}
			return nil
		})
	})
	return cmp.Or(root.flush(), err, namedFields.check(s.path))
}

// A namedFieldCheck makes sure that each field that the user has named is in some row, lest a misspelt one be ignored.
type namedFieldCheck struct {
	unseen []string
	// first is the first row, whose names are offered in place of an unseen one.
	first record
}

func newNamedFieldCheck(columns format.Columns) *namedFieldCheck {
	named := namesByRole(columns)
	return &namedFieldCheck{unseen: slices.DeleteFunc(named[:], func(name string) bool { return name == "" || name == noColumn })}
}

// takeConstants returns the named fields that the entry sets for all rows. No row need have those.
func (c *namedFieldCheck) takeConstants(set map[string]any) record {
	constants := record{}
	c.unseen = slices.DeleteFunc(c.unseen, func(name string) bool {
		value := asField(set[name])
		if value != nil {
			constants[name] = *value
		}
		return value != nil
	})
	return constants
}

func (c *namedFieldCheck) add(object string) {
	if len(c.unseen) == 0 {
		return
	}
	fields := recordOf(object)
	fields.addNestedTimes(spansAmong(slices.Collect(maps.Keys(fields))))
	if c.first == nil {
		c.first = fields
	}
	c.unseen = slices.DeleteFunc(c.unseen, func(name string) bool {
		_, present := fields[name]
		return present
	})
}

func (c *namedFieldCheck) check(path string) error {
	if len(c.unseen) == 0 || c.first == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, strict.Unknown("field", c.unseen[0], slices.Collect(maps.Keys(c.first))))
}

// A jsonRow is a row that was a JSON object.
type jsonRow struct {
	namedRow
	// paths has the audio's files where there are several, one for each channel. The first is also listed.
	paths []string
}

// parseRow reads one object. The row keeps its fields in room, which is emptied first.
func (f *roleFinder) parseRow(line int, object string, room record) (*jsonRow, error) {
	fields, err := parseRecordIn(room, object)
	if err == nil && fields == nil {
		err = errors.New("it is null")
	}
	if err != nil {
		return nil, fmt.Errorf(`%w: each row must be one JSON object, such as {"key": "a", "wav": "a.wav", "txt": "hello"}`, err)
	}
	r := &jsonRow{namedRow: namedRow{fields: fields, line: line}}
	if r.layout, err = f.layoutOf(fields); err != nil {
		return nil, err
	}
	return r, cmp.Or(r.requireScalars(object), r.findAudio())
}

// requireScalars refuses a key or a text that is a list or an object.
func (r *jsonRow) requireScalars(object string) error {
	for _, of := range [...]role{keyRole, textRole} {
		if f := r.of[of]; f != nil && (f.native || of == keyRole) && isNested(r.fields[f.name]) {
			var values map[string]any
			err := decodeJSON(object, &values)
			if _, isString := values[f.name].(string); err == nil && !isString {
				return fmt.Errorf("its field %q is %.40s, but must be a string or a number", f.name, r.fields[f.name])
			}
		}
	}
	return nil
}

// findAudio reads the audio's field, which is a path, a list of paths, or an object with a path and perhaps times.
func (r *jsonRow) findAudio() error {
	name := r.name(audioRole)
	r.listed = r.value(r.fields, audioRole)
	switch {
	case !r.finder.hasAudio():
		return nil
	case name == "" && r.finder.asWeNet:
		return errWeNetLine
	case name == "":
		return errNoAudioAmong(slices.Sorted(maps.Keys(r.fields)))
	case !isNested(r.listed):
	case r.listed[0] == '{':
		if err := r.takeAudioObject(); err != nil {
			return err
		}
	case decodeJSON(r.listed, &r.paths) != nil || len(r.paths) == 0 || slices.Contains(r.paths, ""):
		return fmt.Errorf("its field %q is %.40s, but must be a path or a list of paths", name, r.listed)
	default:
		r.listed = r.paths[0]
	}
	if r.listed == "" {
		return fmt.Errorf("its field %q is missing or empty, but must name an audio file", name)
	}
	return nil
}

// takeAudioObject makes the fields of an object such as {"path": "a.wav", "start": 1} the row's own.
func (r *jsonRow) takeAudioObject() (err error) {
	inner, path := recordOf(r.listed), ""
	for _, name := range slices.Sorted(maps.Keys(inner)) {
		switch of := meaningOf(name).role; {
		case of == audioRole && path == "":
			path = inner[name]
		case of.isTime(), of == channelRole, of == rateRole:
			r.fields[name] = inner[name]
		}
	}
	if path == "" {
		return fmt.Errorf(`its field %q is an object without a "path": save the audio as files, and list their paths`, r.name(audioRole))
	}
	r.listed = path
	r.layout, err = r.finder.layoutOf(r.fields)
	return err
}

// pathToLookFor returns the path that shows where the manifest's paths start, or "" for a row that lies in a tar.
func (r *jsonRow) pathToLookFor() string {
	if _, tarred := r.fields[nemoShard]; tarred && r.finder.hasShards {
		return ""
	}
	return r.listed
}

// emitListed adds a row whose relative paths start at folder.
func (r *jsonRow) emitListed(t *task, folder string) error {
	r.emitWith(t, folder, func(times *rowTimes) (catalog.Source, error) {
		if len(r.paths) > 1 {
			return r.describeChannels(t, folder, times)
		}
		return r.describeFile(t, pathname.Resolve(folder, r.listed), times)
	})
	return nil
}

// emitWith is emit for a row whose transcript may lie in a file of its own.
func (r *jsonRow) emitWith(t *task, folder string, describe func(times *rowTimes) (catalog.Source, error)) {
	textErr := r.readTextFile(t.scan, folder)
	if textErr != nil && !r.finder.hasAudio() {
		delete(r.fields, textColumn)
	}
	r.emit(t, folder, func(times *rowTimes) (catalog.Source, error) {
		if textErr != nil {
			return catalog.Source{}, textErr
		}
		return describe(times)
	})
}

// readTextFile takes the transcript from the file that the row names, unless the row has a text of the best kind or the user has named one.
func (r *jsonRow) readTextFile(s *scan, folder string) error {
	listed, text := r.fields[textFileField], r.of[textRole]
	if listed == "" || r.finder.asWeNet || r.finder.given[textRole] != "" || text != nil && text.rank <= 0 {
		return nil
	}
	var lines []string
	path := pathname.Resolve(folder, listed)
	err := s.lines(path, func(_ int, line string) error {
		lines = append(lines, strings.TrimSpace(line))
		return nil
	})
	r.layout, r.fields[textColumn] = r.with(textRole, &field{name: textColumn}), strings.Join(lines, " ")
	return probe.Unreadable(path, err)
}

// describeChannels takes files that are the channels of one recording: the one that the
// row names, or else their average, unless the job keeps channels apart.
func (r *jsonRow) describeChannels(t *task, folder string, times *rowTimes) (catalog.Source, error) {
	paths := r.paths
	if times.channel != "" && !strings.EqualFold(times.channel, averageChannel) {
		picked, err := onChannel(catalog.Source{Path: r.listed, Extent: catalog.Extent{Width: uint32(len(paths))}}, times.channel)
		if err != nil {
			return picked, err
		}
		r.listed, times.channel = paths[picked.Channel-1], ""
		return t.audio(pathname.Resolve(folder, r.listed))
	}
	sources := make([]catalog.Source, len(paths))
	for i, path := range paths {
		var err error
		if sources[i], err = t.audio(pathname.Resolve(folder, path)); err != nil {
			return sources[i], err
		}
	}
	source, err := sideBySide(sources, paddingSeconds)
	if !t.scan.entry.Channel.Apart {
		source.Channel = catalog.AllChannels
	}
	return source, err
}
