package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/example"
)

const (
	// rememberedSegmentFiles bounds the files of one recording that are held. Its rows are mostly listed together.
	rememberedSegmentFiles = 256
	rttmTurn               = "SPEAKER"
)

// rttmTypes are the words that a line of an RTTM file may start with. Only [rttmTurn] says who speaks when.
var rttmTypes = strings.Fields(rttmTurn + " SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P")

// keptSegments returns the row's segments, packed. Those that the row lists count from its start, and those of a file from its recording's.
func (t *task) keptSegments(c *keptColumn, key, value string) (string, error) {
	if value == "" {
		return "", errEmptyValue
	}
	span, origin := t.offer.span, t.offer.span.start
	var found recordingSegments
	var err error
	if listsSegments(value) {
		found, err = parseSegments(value)
		if value[0] == '[' {
			origin = 0
		}
	} else {
		found, err = t.scan.segmentFiles.read(t.scan, t.resolveKept(value))
	}
	if err != nil {
		return "", err
	}
	file := stemOf(path.Base(withoutQuery(t.offer.recording.Path)))
	names := []string{t.offer.recordingName, t.offer.fields["recording_id"], file, key, t.offer.fields["uniq_id"], path.Base(key)}
	if other := t.otherRecordingOf(found, names); other != "" {
		return "", badValue("lists only the segments of %.80q, which is another file beside this row's: name this recording in them too, or give the row segments of its own", other)
	}
	all, err := found.of(names...)
	if err != nil || !c.OnTimeline() {
		return string(all), err
	}
	// Times in another unit, or from another start, would otherwise give a row in which nobody speaks.
	end := t.offer.recording.Seconds()
	if value[0] == '[' {
		end = span.seconds
	}
	isKnown := end > 0 && (value[0] == '[' || !t.offer.recording.Declared())
	if first := all.AppendBetween(nil, 0, end+maxOverhang); isKnown && len(first) == 0 && len(all.AppendBetween(nil, end, math.Inf(1))) > 0 {
		return "", badValue("has only segments past the end of its %.6g s: give seconds, which a list counts from the row's start and a file from the recording's", end)
	}
	return string(segmentsBetween(all, origin, cmp.Or(span.seconds, untilFileEnd))), nil
}

// otherRecordingOf returns the name of the only recording that segments are about, if that is a file beside the row's own and not one of
// its names. A row whose name goes on from that one, as meeting.mic1 does from meeting, is another microphone of it.
func (t *task) otherRecordingOf(found recordingSegments, names []string) string {
	if len(found) != 1 {
		return ""
	}
	name, own := slices.Collect(maps.Keys(found))[0], t.offer.recording.Path
	isOwn := func(candidate string) bool {
		rest, begins := strings.CutPrefix(candidate, name)
		return begins && (rest == "" || strings.ContainsAny(rest[:1], "._-"))
	}
	if name == "" || name != path.Base(name) || pathname.IsURL(own) || slices.ContainsFunc(names, isOwn) {
		return ""
	}
	if !t.scan.exists(path.Join(path.Dir(own), name+path.Ext(own))) {
		return ""
	}
	return name
}

// segmentsBetween returns what lies within so many seconds from start, counted from there.
func segmentsBetween(all example.Segments, start, seconds float64) example.Segments {
	var kept []example.Segment
	for _, s := range all.AppendBetween(nil, start, start+seconds) {
		isInstant := s.Start == s.End
		s.Start, s.End = max(0, s.Start-start), min(seconds, s.End-start)
		// Rounding leaves a sliver of a turn that ends just where the row starts.
		if s.End-s.Start > 1e-9 || isInstant && s.Start <= s.End {
			kept = append(kept, s)
		}
	}
	return example.PackSegments(kept)
}

// listsSegments tells the text of a JSON list or an RTTM file from a path.
func listsSegments(value string) bool {
	first, rest := splitKaldiLine(value)
	return value[0] == '[' || strings.HasPrefix(value, ";;") || slices.Contains(rttmTypes, first) && len(strings.Fields(rest)) > 3
}

// recordingSegments has the segments of one text by the names of their recordings. Those that name none are under "".
type recordingSegments map[string]example.Segments

// of returns those of the first of the named recordings that there is. A text about one recording may call it anything.
func (r recordingSegments) of(names ...string) (example.Segments, error) {
	if len(r) <= 1 {
		return cmp.Or(slices.Collect(maps.Values(r))...), nil
	}
	for _, name := range names {
		if segments, found := r[name]; found && name != "" {
			return segments, nil
		}
	}
	names = slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." }))
	return "", badValue("lists the segments of %d recordings, but none is called any of %.80q: name a recording as its file, without the extension, or as its row's key", len(r), names)
}

// parseSegments reads a JSON list, or the lines of an RTTM file.
func parseSegments(text string) (recordingSegments, error) {
	lists := map[string][]example.Segment{}
	add := func(recording string, fields record) error {
		segment, err := segmentIn(fields)
		lists[recording] = append(lists[recording], segment)
		return err
	}
	parse := parseRTTM
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		parse = parseSegmentList
	}
	if err := parse(text, add); err != nil {
		return nil, valueError{err}
	}
	packed := recordingSegments{}
	for recording, list := range lists {
		packed[strings.Clone(recording)] = example.PackSegments(list)
	}
	return packed, nil
}

func parseSegmentList(text string, add func(recording string, fields record) error) error {
	var list []record
	if decodeJSON(text, &list) != nil {
		return fmt.Errorf(`is %.40q, but must be a JSON list such as [{"start": 0.5, "end": 2, "speaker": "a"}]`, text)
	}
	for i, fields := range list {
		if err := add(cmp.Or(fields["recording_id"], fields["session_id"]), fields); err != nil {
			return fmt.Errorf("is bad in segment %d: %w", i+1, err)
		}
	}
	return nil
}

func parseRTTM(text string, add func(recording string, fields record) error) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		var err error
		switch words := strings.Fields(line); {
		case len(words) == 0 || strings.HasPrefix(words[0], ";") || strings.HasPrefix(words[0], "#"):
		case strings.EqualFold(words[0], rttmTurn) && len(words) >= 8:
			err = add(words[1], record{"start": words[3], "duration": words[4], speakerColumn: words[7]})
		case words[0] == rttmTurn || !slices.Contains(rttmTypes, words[0]):
			err = errors.New("a turn must be such as SPEAKER recording 1 START DURATION <NA> <NA> name <NA> <NA>")
		}
		if err != nil {
			return fmt.Errorf("is bad on line %d: %w", number, err)
		}
	}
	return nil
}

// segmentIn reads one segment. Its start is negative where the speech began before the row.
func segmentIn(fields record) (s example.Segment, err error) {
	time := func(names ...string) (seconds float64, ok bool) {
		text := strings.TrimSpace(fields[fields.firstOf(names...)])
		if seconds, isClock := parseClock(text); isClock {
			return seconds, true
		}
		seconds, err := strconv.ParseFloat(text, 64)
		return seconds, err == nil && !math.IsNaN(seconds) && !math.IsInf(seconds, 0)
	}
	start, hasStart := time("start", "start_time", "begin", "offset")
	end, hasEnd := time("end", "end_time", "stop")
	if !hasEnd {
		end, hasEnd = time("duration")
		end += start
	}
	switch {
	case !hasStart || !hasEnd:
		return s, errors.New("it needs a start, and an end or a duration, as numbers of seconds")
	case end < start:
		return s, fmt.Errorf("it ends at %g s, before its start at %g s", end, start)
	}
	speaker, text := fields.firstOf(speakerColumn, "speaker_id", "label"), fields.firstOf(textColumn, "word", "words")
	return example.Segment{Start: start, End: end, Speaker: fields[speaker], Text: fields[text]}, nil
}

// segmentFiles reads a file of segments once for all the rows that name it. It is safe for concurrent use.
type segmentFiles struct {
	mu sync.Mutex
	// recent is emptied when it is full. shared holds the files of several recordings, which any later row may name.
	recent map[string]func() (recordingSegments, error)
	shared sync.Map
}

func newSegmentFiles() *segmentFiles {
	return &segmentFiles{recent: map[string]func() (recordingSegments, error){}}
}

func (f *segmentFiles) read(s *scan, path string) (recordingSegments, error) {
	if known, isShared := f.shared.Load(path); isShared {
		return known.(recordingSegments), nil
	}
	f.mu.Lock()
	if len(f.recent) > rememberedSegmentFiles {
		clear(f.recent)
	}
	f.mu.Unlock()
	return openOnce(&f.mu, f.recent, path, func() (recordingSegments, error) {
		text, err := s.wholeText(path)
		if err != nil {
			return nil, probe.Unreadable(path, err)
		}
		found, err := parseSegments(text)
		if err != nil {
			return nil, badValue("in %s %w", pathname.Redact(path), err)
		}
		if len(found) > 1 {
			f.shared.Store(path, found)
		}
		return found, nil
	})
}
