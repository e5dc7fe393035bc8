package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
)

const (
	maxChannel = math.MaxUint8 - 1
	// durationSlack is how many seconds longer than its row says a file may be: some manifests cut off the fraction.
	durationSlack = 1
	// roundingSeconds is the most that rounding changes a duration by.
	roundingSeconds = 0.01
)

// A record is a manifest's row by column, with every value as text. A null is absent.
type record map[string]string

// UnmarshalJSON keeps lists and objects as their JSON.
func (r *record) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	*r = make(record, len(raw))
	for name, value := range raw {
		text := string(value)
		if json.Unmarshal(value, &text) != nil || value[0] == '"' {
			(*r)[name] = text
		}
	}
	return nil
}

// give puts the value of the record's field, if it has one, in a column of the row.
func (r record) give(row *catalog.Row, column, field string) {
	if text, present := r[field]; present {
		row.SetText(column, text)
	}
}

// number reads a field that may be absent or blank, and then is otherwise.
func (r record) number(field string, otherwise float64) (float64, error) {
	if strings.TrimSpace(r[field]) == "" {
		return otherwise, nil
	}
	return parseNumber(field, r[field])
}

// passOn gives the row the fields that the job's "keep" names.
func (s *scan) passOn(row *catalog.Row, fields record) {
	for _, name := range s.keep {
		fields.give(row, name, name)
	}
}

// A part is what a row takes of its audio file.
type part struct {
	// start and seconds are rounded to the nearest sample. With cut unset, seconds is only what the manifest declares.
	start, seconds float64
	cut            bool
	// channel is a number from 0; without one, the job's applies.
	channel string
	// rate and channels are the file's, or 0 where the manifest does not say.
	rate, channels int
}

// toTheEnd is a part's seconds where the manifest gives none.
var toTheEnd = math.Inf(1)

// partOf reads a part from the fields with these names. The row is a segment if it has a start or an end.
func (r record) partOf(start, end, duration, channel string) (p part, err error) {
	var last float64
	var errs [3]error
	p.start, errs[0] = r.number(start, 0)
	last, errs[1] = r.number(end, toTheEnd)
	p.seconds, errs[2] = r.number(duration, toTheEnd)
	p.channel = strings.TrimSpace(r[channel])
	if p.cut = strings.TrimSpace(r[start]) != ""; last != toTheEnd {
		p.seconds, p.cut = last-p.start, true
	}
	return p, cmp.Or(errs[:]...)
}

// of cuts the part out of a whole file.
func (p part) of(whole catalog.Source) (source catalog.Source, err error) {
	rate := float64(whole.Rate)
	switch first, seconds := math.Round(p.start*rate), float64(whole.Length)/rate; {
	case p.cut:
		// segment truncates, so aim at the middle of each sample.
		source, err = segment(whole, (first+0.5)/rate, (first+math.Round(p.seconds*rate)+0.5)/rate)
	case p.seconds > 0 && seconds > p.seconds+durationSlack:
		err = unreadable(whole.Path, fmt.Errorf("it is %.6g s long, but its row says %g s: mend the duration, or add a start of 0 to take only that much", seconds, p.seconds))
	default:
		source = whole
	}
	if err != nil || p.channel == "" {
		return source, err
	}
	return onChannel(source, p.channel)
}

var errNotAChannel = fmt.Errorf("must be a whole number from 0 to %d", maxChannel)

// onChannel makes the source one of its file's channels, whatever the job takes.
func onChannel(source catalog.Source, number string) (catalog.Source, error) {
	channel, err := parseNumber("channel", number)
	if err != nil || channel != math.Trunc(channel) || channel > maxChannel {
		return source, fmt.Errorf("its channel is %.40q, but %w", number, errNotAChannel)
	}
	if source.Channel = uint8(channel) + 1; source.Declared() {
		source.Width = max(source.Width, uint32(source.Channel))
	}
	if uint32(source.Channel) > source.Width {
		return source, unreadable(source.Path, fmt.Errorf("it has %d channels, counted from 0, but the row names channel %g", source.Width, channel))
	}
	return source, nil
}

// setAudio gives the row a part of the file at path.
func (t *task) setAudio(row *catalog.Row, path string, p part) error {
	describe, end := t.declaredAudio, p.start+p.seconds
	if p.cut {
		describe = t.declaredUpTo
	}
	if end == toTheEnd {
		end = 0
	}
	whole, err := describe(path, end, p.rate, p.channels)
	if err != nil {
		return err
	}
	return t.setPart(row, whole, p)
}

// setPart completes the row that is being emitted.
func (t *task) setPart(row *catalog.Row, whole catalog.Source, p part) error {
	overhang := p.start + p.seconds - float64(whole.Length)/float64(whole.Rate)
	t.results[len(t.results)-1].endsEarly = p.seconds != toTheEnd && overhang > roundingSeconds
	source, err := p.of(whole)
	row.SetSource(audioColumn, catalog.Audio, source)
	return err
}

// keyOf makes a key for a row that has none, from its file and where in it the row starts.
func (p part) keyOf(path string) string {
	key := strings.TrimSuffix(path, filepath.Ext(path))
	if p.start > 0 {
		key = fmt.Sprintf("%s@%g", key, p.start)
	}
	if p.channel != "" {
		key += "#" + p.channel
	}
	return key
}
