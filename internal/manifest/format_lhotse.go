package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

// overhangSeconds is how far a supervision may pass either end of its cut. Lhotse allows as much when it trains.
const overhangSeconds = 0.002

// supervisionsField is the name under which a cut offers its supervisions as segments.
const supervisionsField = "supervisions"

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

type lhotseCut struct {
	Type         string       `json:"type"`
	ID           numberOrText `json:"id"`
	Start        numberOrText `json:"start"`
	Duration     numberOrText `json:"duration"`
	Channel      any          `json:"channel"`
	Supervisions []record     `json:"supervisions"`
	Custom       record       `json:"custom"`
	Recording    *struct {
		ID         numberOrText   `json:"id"`
		Sources    []lhotseSource `json:"sources"`
		Rate       any            `json:"sampling_rate"`
		Transforms []struct {
			Name string `json:"name"`
		} `json:"transforms"`
	} `json:"recording"`
}

type lhotseSource struct {
	Type     string `json:"type"`
	Source   string `json:"source"`
	Channels any    `json:"channels"`
}

// A supervision is what one speaker said in a cut.
type supervision struct {
	fields record
	// start and end are seconds from the cut's start. Without a duration, end is start.
	start, end float64
	// channels are those of the cut's on which it lies.
	channels []int
}

// A cutReader emits the rows of a file of cuts.
type cutReader struct {
	columns format.Labels
	// setAudio gives the row its part of the source.
	setAudio func(t *task, row *catalog.Row, id string, source lhotseSource, p part) error
	// beside has, by cut, the custom fields that are stored in other files.
	beside map[string]record
	// inTars lists the fields that lie in tars beside the cuts, and stored, if set, finds them there by the fields' names.
	inTars []string
	stored func(id string) storedFinder
}

func (r lhotse) read(s *scan) error {
	return cutReader{columns: r.Columns, setAudio: func(t *task, row *catalog.Row, _ string, source lhotseSource, p part) error {
		if !source.isFile() {
			return fmt.Errorf("its audio source is of type %q, and only files and URLs are read; no command is ever run: "+
				"write the audio out with CutSet.save_audios(), or give a Shar's folder", source.Type)
		}
		return t.setAudio(row, s.resolve(source.Source), p)
	}}.read(s)
}

func (s lhotseSource) isFile() bool { return s.Type == "file" || s.Type == "url" }

func (r cutReader) read(s *scan) error {
	return s.parseLines(s.path, func(t *task, number int, line string) error {
		var cut lhotseCut
		if err := decodeJSON(line, &cut); err != nil {
			return fmt.Errorf("%w: each line must be one cut, as CutSet.to_file writes them to a .jsonl file", err)
		}
		t.emit(number, string(cut.ID), func(row *catalog.Row) error { return r.fill(t, row, &cut) })
		return nil
	})
}

// fill gives the row a cut's audio, and the text of the supervisions that can be heard in it. Where there is
// text that does not fit the audio, it is marked as unfit, so that only a job which wants text loses the row.
func (r cutReader) fill(t *task, row *catalog.Row, cut *lhotseCut) error {
	if err := cut.check(r.columns.Audio == ""); err != nil {
		return err
	}
	var channels []int
	if err := strict.Decode(cut.Channel, &channels); err != nil {
		return strict.At(err, "channel")
	}
	// Where the job names a channel, it chooses among a MultiCut's, and the cut is then read as one of only those.
	taken, jobChooses := chosenBy(t.scan.entry.Channel, channels)
	all, err := cut.supervisions(taken)
	if err != nil {
		return err
	}
	onItsChannels := slices.DeleteFunc(slices.Clone(all), func(s supervision) bool { return len(s.channels) == 0 })
	if !jobChooses {
		taken = channelsWithAll(onItsChannels, channels)
	}
	p, err := record{"start": string(cut.Start), "duration": string(cut.Duration)}.partOf("start", "", "duration", "")
	if err != nil {
		return err
	}
	t.offer.span = p.spanWithoutAudio()
	if r.columns.Audio == "" {
		source, p, err := cut.audio(p, channels, taken, jobChooses)
		if err != nil {
			return err
		}
		if err := r.setAudio(t, row, string(cut.ID), source, p); err != nil {
			return err
		}
	}
	heard := onItsChannels
	unfit := record{textColumn: overhang(onItsChannels, p.seconds)}
	if len(onItsChannels) == 0 && len(all) > 0 {
		reason := fmt.Sprintf("its supervisions lie on another channel than its own, %v: mend their channel, or the cut's", channels)
		if jobChooses {
			reason = fmt.Sprintf("its supervisions lie on another channel than %v, which the job's channel takes: remove that key to take theirs", taken)
		}
		onItsChannels, unfit = all, record{textColumn: reason, speakerColumn: reason}
	}
	r.offerFields(t, cut, onItsChannels, heard)
	if err := r.setCustomAudio(t, row); err != nil {
		return err
	}
	r.label(t, row, cut, onItsChannels, unfit)
	return nil
}

// setCustomAudio gives the row the custom recording that `columns` names as its audio, if it names one.
func (r cutReader) setCustomAudio(t *task, row *catalog.Row) error {
	name := r.columns.Audio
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

// chosenBy returns those of a cut's channels that the job takes, or all of them and false if it makes no choice among them.
func chosenBy(choice job.Channel, channels []int) (taken []int, chooses bool) {
	for _, place := range choice.AppendFor(nil, len(channels)) {
		taken = append(taken, channels[place])
	}
	if choice.IsZero() || len(channels) < 2 || taken == nil {
		return channels, false
	}
	return taken, true
}

// offerFields offers the fields of the first supervision, over those the cut's custom ones, and over all those that lie beside the cut.
// The field supervisions lists those that can be heard.
func (r cutReader) offerFields(t *task, cut *lhotseCut, supervisions, heard []supervision) {
	fields, beside := record{}, r.beside[string(cut.ID)]
	if len(supervisions) > 0 {
		maps.Copy(fields, supervisions[0].fields)
		maps.Copy(fields, recordOf(supervisions[0].fields["custom"]))
	}
	maps.Copy(fields, cut.Custom)
	if slices.ContainsFunc(t.scan.kept, func(c keptColumn) bool { return c.Field() == supervisionsField }) {
		turns := make([]record, len(heard))
		for i, s := range heard {
			turns[i] = record{"start": fmt.Sprint(s.start), "end": fmt.Sprint(s.end), speakerColumn: s.fields[r.speakerField()], textColumn: s.fields[r.textField()]}
		}
		fields[supervisionsField] = *asField(turns)
	}
	for _, name := range r.inTars {
		isWanted := name == r.columns.Audio || slices.ContainsFunc(t.scan.kept, func(c keptColumn) bool { return c.mayListFiles() && c.Field() == name })
		if _, described := fields[name]; isWanted && !described {
			fields[name] = name // It was added to the Shar later.
		}
	}
	t.offer.fields = fields
	if cut.Recording != nil {
		t.offer.recordingName = string(cut.Recording.ID)
	}
	if r.stored != nil {
		t.offer.stored = r.stored(string(cut.ID))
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

func (r cutReader) textField() string { return cmp.Or(r.columns.Text, textColumn) }

func (r cutReader) speakerField() string { return cmp.Or(r.columns.Speaker, speakerColumn) }

// label gives the row its text and its speaker. unfit says, for each, why a job that wants it must leave the row out.
func (r cutReader) label(t *task, row *catalog.Row, cut *lhotseCut, supervisions []supervision, unfit record) {
	var texts []string
	for _, s := range supervisions {
		text, present := s.fields[r.textField()]
		if !present && r.columns.Text != "" {
			text, present = recordOf(s.fields["custom"])[r.textField()]
		}
		if present {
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

func (c *lhotseCut) check(needsRecording bool) error {
	switch {
	case c.Type == "":
		return errors.New("this is not a cut: make cuts with CutSet.from_manifests(recordings, supervisions)")
	case c.Type != "MonoCut" && c.Type != "MultiCut" && c.Type != "Cut":
		return fmt.Errorf("a %s cannot be read in place: list the cuts as they were before mixing or padding, or write them out with CutSet.save_audios()", c.Type)
	case c.ID == "":
		return errors.New(`the cut has no "id": give each its own`)
	case !needsRecording:
	case c.Recording == nil:
		return errors.New("the cut has no recording, and stored Lhotse features are not read: use cuts with their recordings")
	case len(c.Recording.Transforms) > 0:
		return fmt.Errorf("its recording has the transform %s: list the cuts without it and add the job's stage (resample or speed), "+
			"or write them out with CutSet.save_audios()", c.Recording.Transforms[0].Name)
	}
	return nil
}

// supervisions returns the cut's in order of time. One that names no channel lies on all the cut's channels.
func (c *lhotseCut) supervisions(channels []int) ([]supervision, error) {
	all := make([]supervision, len(c.Supervisions))
	for i, fields := range c.Supervisions {
		// Unlike other times, this one is negative where the speech began before the cut.
		start, err := strconv.ParseFloat(cmp.Or(strings.TrimSpace(fields["start"]), "0"), 64)
		if err != nil || math.IsNaN(start) {
			return nil, fmt.Errorf("a supervision's start is %.40q, but must be a number, such as 1.5", fields["start"])
		}
		seconds, err := fields.number("duration", 0)
		if err != nil {
			return nil, fmt.Errorf("a supervision's %w", err)
		}
		all[i] = supervision{fields: fields, start: start, end: start + seconds, channels: channels}
		if named, present := fields["channel"]; present {
			if all[i].channels, err = channelsAmong(named, channels); err != nil {
				return nil, err
			}
		}
	}
	slices.SortStableFunc(all, func(a, b supervision) int { return cmp.Compare(a.start, b.start) })
	return all, nil
}

// channelsAmong returns those of the channels that a field names, which is a number or a JSON list of them.
func channelsAmong(field string, channels []int) (among []int, err error) {
	for word := range strings.FieldsFuncSeq(field, func(r rune) bool { return strings.ContainsRune(`[], "`, r) }) {
		number, err := parseNumber("a supervision's channel", word)
		if err != nil {
			return nil, err
		}
		if slices.Contains(channels, int(number)) {
			among = append(among, int(number))
		}
	}
	return among, nil
}

// channelsWithAll returns those of the channels on which all of the supervisions lie.
func channelsWithAll(supervisions []supervision, channels []int) []int {
	return slices.DeleteFunc(slices.Clone(channels), func(channel int) bool {
		return slices.ContainsFunc(supervisions, func(s supervision) bool { return !slices.Contains(s.channels, channel) })
	})
}

// overhang describes the first transcript that is not wholly inside a cut of so many seconds, or returns "".
func overhang(supervisions []supervision, seconds float64) string {
	const slack = overhangSeconds + 1e-9
	for _, s := range supervisions {
		if _, transcribed := s.fields[textColumn]; transcribed && (s.start < -slack || s.end > seconds+slack) {
			return fmt.Sprintf("its supervision %q overhangs the cut, so its text is not that of the audio: it runs from %.6g s to %.6g s of %.6g s; "+
				"cut with trim_to_supervisions(keep_overlapping=False), or with keep_excessive_supervisions=False", s.fields["id"], s.start, s.end, seconds)
		}
	}
	return ""
}

// audio finds the file that holds the cut's channels. spoken are those that the job has chosen, or else those that each hold
// all that is said. If just one does, it is taken. If all do, the job's default applies. Otherwise only their average is sure to match the text.
func (c *lhotseCut) audio(p part, channels, spoken []int, jobChooses bool) (source lhotseSource, _ part, err error) {
	if err := strict.Decode(c.Recording.Rate, &p.rate); err != nil {
		return source, p, strict.At(err, "sampling_rate")
	}
	for _, source := range c.Recording.Sources {
		var held []int
		if err := strict.Decode(source.Channels, &held); err != nil {
			return source, p, strict.At(err, "channels")
		}
		p.channels = len(held)
		switch {
		case jobChooses && slices.Equal(held, channels):
			return source, p, nil
		case len(spoken) == 1 && slices.Contains(held, spoken[0]):
			p.channel = strconv.Itoa(slices.Index(held, spoken[0]))
			return source, p, nil
		case len(held) > 1 && slices.Equal(held, channels):
			if len(spoken) < len(channels) {
				p.channel = averageChannel
			}
			return source, p, nil
		}
	}
	return source, p, fmt.Errorf("its channels %v are neither one channel nor all of one file: split it with cut.to_mono()", channels)
}
