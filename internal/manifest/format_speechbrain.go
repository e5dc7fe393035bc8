package manifest

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job/format"
)

const (
	speechBrainFormat = "speechbrain"
	// maxDocumentBytes limits a JSON file that is one object, since that is held in memory.
	maxDocumentBytes = 1 << 30
)

var (
	speechBrainDialect      = dialect{native: speechBrainNames(), without: []role{keyRole}, stopCountsSamples: true}
	speechBrainTableDialect = dialect{native: tableDialect.native, stopCountsSamples: true}

	// placeholder stands for the corpus's folder, as in {data_root}/a.wav or $data_root/a.wav.
	placeholder = regexp.MustCompile(`^(?:\{\w+\}|\$\w+)/+`)
	// opensEntries matches the start of an object whose first value is an object too.
	opensEntries = regexp.MustCompile(`^\s*\{\s*"((?:[^"\\]|\\.)*)"\s*:\s*\{`)
)

func speechBrainNames() map[string]role {
	names := rolesByName("wav start stop duration length")
	names["words"] = textRole
	return names
}

var speechBrainSupport = formatSupport{newReader: func(options any) reader { return &speechBrain{SpeechBrain: options.(*format.SpeechBrain)} }}

func isSpeechBrainHeader(header []string) bool {
	return header[0] == "ID" && slices.Contains(header, "duration") && slices.Contains(header, "wav")
}

func withoutPlaceholder(path string) string { return placeholder.ReplaceAllString(path, "") }

// dropPlaceholders does the same to the paths of the kept columns.
func (s *scan) dropPlaceholders(fields record) {
	for _, c := range s.kept {
		if path, present := fields[c.Field()]; present && c.mayListFiles() {
			fields[c.Field()] = withoutPlaceholder(path)
		}
	}
}

// isSpeechBrainJSON reports whether a file that starts with this text is one object of utterances, not an object a line.
func isSpeechBrainJSON(start string) bool {
	if !opensEntries.MatchString(start) {
		return false
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(start), "\n")
	for name, value := range recordOf(firstLine) {
		if meaningOf(name).role == audioRole || !isNested(value) {
			return false
		}
	}
	return true
}

// speechBrain reads [format.SpeechBrain].
type speechBrain struct {
	*format.SpeechBrain
}

func (r *speechBrain) read(s *scan) error {
	document, err := s.wholeText(s.path)
	if err != nil {
		return err
	}
	finder, root, namedFields := newRoleFinder(r.Columns, &speechBrainDialect), s.newAudioRoot(r.AudioRoot), newNamedFieldCheck(r.Columns)
	err = eachEntry(s.path, document, func(line int, key, entry string) error {
		namedFields.add(entry)
		row, err := finder.parseRow(line, entry, record{})
		if err != nil {
			return fmt.Errorf("%s:%d: utterance %q: %w", s.path, line, key, err)
		}
		row.key, row.listed = key, withoutPlaceholder(row.listed)
		for i, path := range row.paths {
			row.paths[i] = withoutPlaceholder(path)
		}
		row.dropLengthInSamples()
		s.dropPlaceholders(row.fields)
		return root.enqueue(row.listed, row.fields, row.emitListed)
	})
	return cmp.Or(root.flush(), err, namedFields.check(s.path))
}

// dropLengthInSamples forgets a "length" that is a whole number: recipes give seconds or samples there, and only sort by it.
func (r *jsonRow) dropLengthInSamples() {
	if length := r.of[durationRole]; length != nil && length.word == "length" && !strings.Contains(r.fields[length.name], ".") {
		r.layout = r.with(durationRole, nil)
	}
}

// eachEntry calls each for the entries of a JSON object in their order, with the line on which each starts.
func eachEntry(path, document string, each func(line int, key, entry string) error) error {
	if strings.Contains(document, "NaN") || strings.Contains(document, "Infinity") {
		document = pythonNumber.ReplaceAllStringFunc(document, standardJSON)
	}
	d := jsontext.NewDecoder(strings.NewReader(document), lenientJSON...)
	line, counted := 1, 0
	lineAt := func(offset int64) int {
		line += strings.Count(document[counted:max(counted, int(offset))], "\n")
		counted = max(counted, int(offset))
		return line
	}
	opening, err := d.ReadToken()
	if err == nil && opening.Kind() != '{' {
		return fmt.Errorf(`%s must be one JSON object, such as {"a": {"wav": "a.wav"}}`, path)
	}
	for err == nil && d.PeekKind() == '"' {
		var key, entry string
		if key, err = nextJSON(d, document); err != nil {
			break
		}
		number := lineAt(d.InputOffset())
		if entry, err = nextJSON(d, document); err != nil {
			break
		}
		if err := each(number, unquoteJSON(key), entry); err != nil {
			return err
		}
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	if malformed, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%s:%d: it is not valid JSON (%w)", path, lineAt(malformed.ByteOffset), malformed.Err)
	}
	if err != nil {
		return fmt.Errorf("%s: it is not valid JSON (%w)", path, err)
	}
	if strings.TrimSpace(document[d.InputOffset():]) != "" {
		return fmt.Errorf("%s:%d: more follows the JSON object: list each file under data, or give JSON lines the format %s", path, lineAt(d.InputOffset()), jsonlFormat)
	}
	return nil
}
