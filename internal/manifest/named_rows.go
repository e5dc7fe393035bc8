package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A namedRow is a row whose fields have been given their roles.
type namedRow struct {
	*layout
	fields record
	// line is where the row is listed.
	line int
	// key is the row's name where that stands outside its fields.
	key string
	// listed is the audio's path as the row gives it, which makes the key of a row that has none.
	listed string
	// embedded says that the audio is stored with the row, so that no other row can share it.
	embedded bool
	// blankIsNull and stored are as in an [offer].
	blankIsNull bool
	stored      storedFinder
}

// emitFile adds the row, whose audio is the file that it lists. Its relative paths start at folder.
func (r *namedRow) emitFile(t *task, folder, listed string) {
	r.emit(t, folder, func(times *rowTimes) (catalog.Source, error) {
		return r.describeFile(t, pathname.Resolve(folder, listed), times)
	})
}

// emit adds the row. describe gives all of the audio of which the row may take a part.
func (r *namedRow) emit(t *task, folder string, describe func(times *rowTimes) (catalog.Source, error)) {
	if !r.finder.hasAudio() {
		key := cmp.Or(r.value(r.fields, keyRole), r.key, keyOfPath(numberedName(t.scan.path, r.line)))
		t.emit(r.line, key, func(row *catalog.Row) error { return r.fillWithoutAudio(t, row, folder) })
		return
	}
	var whole catalog.Source
	times, err := r.times(t.scan.trust.Lengths)
	if err == nil {
		whole, err = describe(&times)
	}
	p := times.statedPart(max(1, int(whole.Rate)))
	if err == nil {
		p, err = times.partOf(whole)
	}
	key := cmp.Or(r.value(r.fields, keyRole), r.key)
	if key == "" {
		key = p.keyOf(r.listed)
	}
	t.emit(r.line, key, func(row *catalog.Row) error {
		if err != nil {
			return err
		}
		return r.fill(t, row, folder, whole, p)
	})
	if err == nil && times.inferred() && !r.embedded {
		stated := times.statedPart(int(whole.Rate))
		t.lastResult().claim = clipClaim{reading: readingOf(stated, whole.Seconds()), path: whole.Path, start: stated.start, layout: r.layout}
	}
}

// fillFrom completes a row that is being emitted, from audio that is stored together with its fields. Without audio, whole is zero.
func (f *roleFinder) fillFrom(t *task, row *catalog.Row, whole catalog.Source, fields record) error {
	l, err := f.layoutOf(fields)
	if err != nil {
		return err
	}
	r := &namedRow{layout: l, fields: fields, embedded: true}
	if !f.hasAudio() {
		return r.fillWithoutAudio(t, row, "")
	}
	times, err := r.times(false)
	if err != nil {
		return err
	}
	p, err := times.partOf(whole)
	if err != nil {
		return err
	}
	return r.fill(t, row, "", whole, p)
}

// describeFile takes the row's word for its file where lengths are trusted, unless only the file can tell what the row means.
func (r *namedRow) describeFile(t *task, path string, times *rowTimes) (catalog.Source, error) {
	if !t.scan.trust.Lengths || times.needFile() {
		return t.audio(path)
	}
	rate, err := r.fields.number(r.name(rateRole), 0)
	if err != nil {
		return catalog.Source{}, err
	}
	declared := cmp.Or(int(min(rate, math.MaxInt32)), t.scan.trust.SampleRate)
	p := times.statedPart(max(1, declared))
	p.rate = declared
	return t.describeFor(path, p)
}

func (r *namedRow) fill(t *task, row *catalog.Row, folder string, whole catalog.Source, p part) error {
	row.Cells = slices.Grow(row.Cells, 3+len(t.scan.kept))
	err := t.setPart(row, whole, p)
	if errors.Is(err, errNotAChannel) && !r.finder.asWeNet {
		return fmt.Errorf("%w: if the field %q means something else, write columns: {channel: %s}", err, r.name(channelRole), noColumn)
	}
	r.offerFields(t, row, folder)
	return err
}

// fillWithoutAudio reads the row's times only if some kept column follows them.
func (r *namedRow) fillWithoutAudio(t *task, row *catalog.Row, folder string) error {
	r.offerFields(t, row, folder)
	if !slices.ContainsFunc(t.scan.kept, func(c keptColumn) bool { return c.OnTimeline() }) {
		return nil
	}
	times, err := r.times(false)
	if err := cmp.Or(err, times.checkMeaning()); err != nil {
		return err
	}
	if times.segmentField() != nil && slices.Contains([]unit{times.start.unit, times.end.unit, times.duration.unit}, inSamples) {
		return fmt.Errorf("its times count samples, but there is no audio to give their rate: name it under columns, or write columns: %s", r.timesOff())
	}
	if times.segmentField() != nil {
		t.offer.span = times.statedPart(1).spanWithoutAudio()
	}
	return nil
}

// offerFields gives the row its text and its speaker, and leaves the other fields to the kept columns.
func (r *namedRow) offerFields(t *task, row *catalog.Row, folder string) {
	r.label(t.scan, row, textColumn, r.of[textRole])
	r.label(t.scan, row, speakerColumn, r.of[speakerRole])
	t.offer.fields, t.offer.folder, t.offer.blankIsNull, t.offer.stored = r.fields, folder, r.blankIsNull, r.stored
}

// label gives the row a text. One that was found by its usual name alone does not
// identify the data for a job that never loads it, and yields to a kept field.
func (r *namedRow) label(s *scan, row *catalog.Row, column string, from *field) {
	if from == nil {
		return
	}
	text, present := r.fields[from.name]
	_, hasNamesake := r.fields[column]
	switch {
	case !present:
	case from.native || slices.Contains(r.finder.identifying, strings.ToLower(from.name)):
		row.SetText(column, text)
	case hasNamesake && s.entry.Data.Keep.Named(column) != nil, isNested(text):
	default:
		row.SetOptionalText(column, text)
	}
}
