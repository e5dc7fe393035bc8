package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

const (
	// supervisionsField is the name under which a cut offers its supervisions as segments.
	supervisionsField = "supervisions"
	// firstSupervision stands, with a dot, before the name of a field that only a cut's first supervision may give.
	firstSupervision = "supervision"
)

var lhotseSupport = formatSupport{
	newReader: func(options any) reader { return lhotse{options.(*format.Lhotse)} },
	recognises: func(head fileHead) bool {
		return strings.HasSuffix(recordOf(head.firstLine)["type"], "Cut") || head.hasKey("sources") || head.hasKey("recording_id") && !head.hasKey("key") && !head.hasKey("audio_filepath")
	},
}

// lhotse reads [format.Lhotse].
type lhotse struct {
	*format.Lhotse
}

// A cutReader emits the rows of a file of cuts.
type cutReader struct {
	format.CutOptions
	// audioRoot and looksBeside say where relative paths start, as in [format.Lhotse].
	audioRoot   string
	looksBeside bool
	// beside has, by cut, the custom fields that are stored in other files.
	beside map[string]record
	// inTars lists the fields that lie in tars beside the cuts, and inTar, if set, finds what a cut has there.
	inTars []string
	inTar  func(field, id string) (catalog.Source, error)
}

func (r lhotse) read(s *scan) error {
	return cutReader{CutOptions: r.CutOptions, audioRoot: r.AudioRoot, looksBeside: r.LookBeside}.read(s)
}

func (r cutReader) read(s *scan) error {
	root := s.newAudioRoot(r.audioRoot)
	root.settled = root.settled || !r.looksBeside
	err := s.lines(s.path, func(number int, line string) error {
		if r.Use == "" {
			r.Use = r.defaultUse(s, line)
		}
		var listed string
		if !root.settled {
			listed = firstFileIn(line)
		}
		return root.enqueue(listed, nil, func(t *task, folder string) error {
			var cut lhotseCut
			if err := decodeJSON(line, &cut); err != nil {
				return fmt.Errorf("%s:%d: %w: each line must be one cut, as CutSet.to_file writes them to a .jsonl file", s.path, number, err)
			}
			t.emit(number, string(cut.ID), func(row *catalog.Row) error {
				t.offer.folder = folder
				return r.fill(t, row, &cut)
			})
			return nil
		})
	})
	return cmp.Or(root.flush(), err)
}

// firstFileIn returns the path of the audio that leads a line's cut, or "". A line that is no cut is reported when its turn comes.
func firstFileIn(line string) string {
	var cut lhotseCut
	if decodeJSON(line, &cut) != nil || cut.prepare(0) != nil {
		return ""
	}
	if recording := cut.leading().Recording; recording != nil && len(recording.Sources) > 0 && recording.Sources[0].isFile() {
		return recording.Sources[0].Source
	}
	return ""
}

// defaultUse tells from the first cut what is to be read of all. A line that is no cut is reported when its turn comes.
func (r cutReader) defaultUse(s *scan, firstLine string) string {
	var cut lhotseCut
	isCut := decodeJSON(firstLine, &cut) == nil && cut.prepare(0) == nil
	if r.Columns.Audio == "" && (s.entry.Data.WantsFeatures || isCut && cut.hasOnlyFeatures()) {
		return format.UseFeatures
	}
	return format.UseAudio
}

// fill gives the row a cut's audio or its features, and the text of the supervisions that can be heard in it. Where there
// is text that does not fit the audio, it is marked as unfit, so that only a job which wants text loses the row.
func (r cutReader) fill(t *task, row *catalog.Row, cut *lhotseCut) error {
	if err := cut.prepare(0); err != nil {
		return err
	}
	choice, err := r.chooseChannel(t, cut)
	if err != nil {
		return err
	}
	speech, err := cut.speech(choice, r.hasText)
	if err != nil {
		return err
	}
	t.offer.span = cut.span.spanWithoutAudio()
	builder := cutBuilder{task: t, choice: choice}
	if r.inTar != nil {
		builder.inShar = func(field string) (catalog.Source, error) { return r.inTar(field, string(cut.ID)) }
	}
	switch {
	case r.Use == format.UseFeatures:
		err = builder.setFeatures(row, cut)
	case r.Columns.Audio == "":
		err = builder.setAudio(row, cut, &speech)
	}
	if err != nil {
		return err
	}
	r.offerFields(t, cut, speech.labelled, speech.heard)
	if err := r.setCustomAudio(t, row); err != nil {
		return err
	}
	r.label(t, row, cut, speech.labelled, record{textColumn: speech.unfitText, speakerColumn: speech.unfitSpeaker})
	if reason := speech.whyNotOne(cut.span.seconds); r.Supervisions == format.OneSupervision && reason != "" {
		row.SetOptionalText(catalog.LeftOutColumn, reason)
	}
	return nil
}

// storedFinder finds the custom fields of a cut that lie in tars.
func (r cutReader) storedFinder(id string) storedFinder {
	return func(c *keptColumn, field string) (catalog.Source, bool, error) {
		if !slices.Contains(r.inTars, field) {
			return catalog.Source{}, false, nil
		}
		source, err := r.inTar(field, id)
		if err == nil && c.isArray() != (source.Encoding != 0) {
			err = badValue("is not of the type %s in %s", c.Type, path.Base(source.Path))
		}
		return source, true, err
	}
}

// setCustomAudio gives the row the custom recording that `columns` names as its audio, if it names one.
func (r cutReader) setCustomAudio(t *task, row *catalog.Row) error {
	name := r.Columns.Audio
	if name == "" || name == noColumn {
		return nil
	}
	value, present := t.offer.fields[name]
	if !present {
		return probe.Unreadable(t.scan.path, fmt.Errorf("the cut has no custom field %q, which columns names as the audio", name))
	}
	source, err := t.keptAudio(&keptColumn{KeptColumn: job.KeptColumn{Name: name, Type: job.AudioType}, kind: catalog.Audio}, value)
	if _, isBadValue := errors.AsType[valueError](err); isBadValue {
		err = probe.Unreadable(t.scan.path, fmt.Errorf("its %s %w", name, err))
	}
	row.SetSource(audioColumn, catalog.Audio, source)
	return err
}

// offerFields offers the fields of the first supervision, over those the cut's custom ones, and over all those that lie beside the cut.
// The field supervisions lists those that can be heard.
func (r cutReader) offerFields(t *task, cut *lhotseCut, supervisions, heard []supervision) {
	fields, beside := record{}, r.beside[string(cut.ID)]
	if len(supervisions) > 0 {
		maps.Copy(fields, supervisions[0].fields)
		maps.Copy(fields, recordOf(supervisions[0].fields["custom"]))
	}
	if leading := cut.leading(); leading != cut {
		// Its arrays and recordings describe that one track, and not the mixture.
		for name, value := range leading.Custom {
			if !isNested(value) {
				fields[name] = value
			}
		}
	}
	maps.Copy(fields, cut.Custom)
	if slices.ContainsFunc(t.scan.kept, func(c keptColumn) bool { return c.Field() == supervisionsField }) {
		turns := make([]record, len(heard))
		for i, s := range heard {
			text, _ := r.textOf(s)
			turns[i] = record{"start": fmt.Sprint(s.start), "end": fmt.Sprint(s.end), speakerColumn: s.fields[r.speakerField()], textColumn: text}
		}
		fields[supervisionsField] = *asField(turns)
	}
	for _, name := range r.inTars {
		isWanted := name == r.Columns.Audio || slices.ContainsFunc(t.scan.kept, func(c keptColumn) bool { return c.mayListFiles() && c.Field() == name })
		if _, described := fields[name]; isWanted && !described {
			fields[name] = name // It was added to the Shar later.
		}
	}
	offerSupervision(fields, t.scan.kept, supervisions)
	t.offer.fields = fields
	if cut.Recording != nil {
		t.offer.recordingName = string(cut.Recording.ID)
	}
	if r.inTar != nil {
		t.offer.stored = r.storedFinder(string(cut.ID))
	}
	if beside != nil {
		// If the cut itself lacks a field, that identifies the data only for a job that loads it.
		t.offer.fields = maps.Clone(fields)
		maps.Copy(t.offer.fields, beside)
		t.offer.optional = func(field string) bool {
			_, inCut := fields[field]
			return !inCut
		}
	}
}

// offerSupervision gives a name such as supervision.language the first supervision's own field, or nothing, whatever custom fields there are.
func offerSupervision(fields record, kept []keptColumn, supervisions []supervision) {
	for i := range kept {
		name := kept[i].Field()
		inner, isOwn := strings.CutPrefix(name, firstSupervision+".")
		if !isOwn {
			continue
		}
		delete(fields, name)
		delete(fields, firstSupervision)
		if len(supervisions) == 0 {
			continue
		}
		if value, present := supervisions[0].fields.lookUp(inner); present {
			fields[name] = value
		}
	}
}

func (r cutReader) textField() string { return cmp.Or(r.Columns.Text, textColumn) }

func (r cutReader) speakerField() string { return cmp.Or(r.Columns.Speaker, speakerColumn) }

// textOf returns a supervision's text. A field that `columns` names may be a custom one.
func (r cutReader) textOf(s supervision) (text string, present bool) {
	text, present = s.fields[r.textField()]
	if !present && r.Columns.Text != "" {
		text, present = recordOf(s.fields["custom"])[r.textField()]
	}
	return text, present
}

// hasText reports whether a supervision has a transcript, or the text that `columns` names in its place.
func (r cutReader) hasText(s supervision) bool {
	_, transcribed := s.fields[textColumn]
	_, named := r.textOf(s)
	return transcribed || named
}

// label gives the row its text and its speaker. unfit says, for each, why a job that wants it must leave the row out.
func (r cutReader) label(t *task, row *catalog.Row, cut *lhotseCut, supervisions []supervision, unfit record) {
	var texts []string
	for _, s := range supervisions {
		if text, present := r.textOf(s); present {
			texts = append(texts, text)
		}
	}
	for _, role := range [...]struct{ column, field string }{{textColumn, r.textField()}, {speakerColumn, r.speakerField()}} {
		text, present := t.offer.fields[role.field]
		_, isBeside := r.beside[string(cut.ID)][role.field]
		if role.column == textColumn && texts != nil {
			text, present, isBeside = strings.Join(texts, " "), true, false
		}
		switch {
		case !present:
		case isBeside && t.offer.optional(role.field):
			row.SetOptionalText(role.column, text)
		case !isBeside && unfit[role.column] != "":
			row.SetUnfitText(role.column, text, unfit[role.column])
		default:
			row.SetText(role.column, text)
		}
		// A kept column that names the text must get that of all supervisions, and not the first one's.
		if role.field == role.column && present {
			delete(t.offer.fields, role.field)
		}
	}
}
