package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
)

const (
	// overhangSeconds is how far a supervision may pass either end of its cut. Lhotse allows as much when it trains.
	overhangSeconds = 0.002
	// maxTracks and maxCutDepth bound a mixed cut, and the cuts within cuts.
	maxTracks, maxCutDepth = 4096, 16

	mixedCut, paddingCut = "MixedCut", "PaddingCut"
)

// A lhotseCut is a cut of any type. What only some jobs read stays as it is written, so that it cannot fail the others.
type lhotseCut struct {
	Type         string           `json:"type"`
	ID           numberOrText     `json:"id"`
	Start        numberOrText     `json:"start"`
	Duration     numberOrText     `json:"duration"`
	Channel      any              `json:"channel"`
	Supervisions []record         `json:"supervisions"`
	Custom       record           `json:"custom"`
	Recording    *lhotseRecording `json:"recording"`
	Features     json.RawMessage  `json:"features"`

	// A MixedCut has these.
	Tracks     []lhotseTrack     `json:"tracks"`
	Transforms []lhotseTransform `json:"transforms"`

	// A PaddingCut has these.
	lhotseFraming
	FeatValue  float64 `json:"feat_value"`
	NumSamples *int    `json:"num_samples"`
	NumFrames  *uint32 `json:"num_frames"`

	// prepare sets the rest. channels are in the order of the recording's sources.
	span     part
	channels []int
	// chosen is what the cut's own field takes of those channels, or of a MixedCut's, as a [part] has it. It may be empty.
	chosen string
}

type lhotseTrack struct {
	Cut         lhotseCut `json:"cut"`
	Type        string    `json:"type"`
	Offset      float64   `json:"offset"`
	SNR         *float64  `json:"snr"`
	IsReference bool      `json:"is_snr_reference"`
	Mute        bool      `json:"mute"`
}

type lhotseRecording struct {
	ID         numberOrText      `json:"id"`
	Sources    []lhotseSource    `json:"sources"`
	Rate       any               `json:"sampling_rate"`
	Duration   numberOrText      `json:"duration"`
	Transforms []lhotseTransform `json:"transforms"`
}

type lhotseSource struct {
	Type     string `json:"type"`
	Source   string `json:"source"`
	Channels any    `json:"channels"`
}

func (s lhotseSource) isFile() bool { return s.Type == "file" || s.Type == "url" }

// held returns the ids of the channels of the source's file.
func (s lhotseSource) held() (channels []int, err error) {
	err = strict.At(strict.Decode(s.Channels, &channels), "channels")
	return channels, err
}

func (r *lhotseRecording) rate() (rate int, err error) {
	err = strict.At(strict.Decode(r.Rate, &rate), "sampling_rate")
	return rate, err
}

// seconds returns the recording's duration, or 0 if it gives none.
func (r *lhotseRecording) seconds() float64 {
	seconds, _ := parseNumber("duration", string(r.Duration))
	return seconds
}

// channels lists the ids of all channels, in the order of the sources.
func (r *lhotseRecording) channels() (ids []int) {
	for _, source := range r.Sources {
		held, _ := source.held() // Reading the audio reports it.
		ids = append(ids, held...)
	}
	return ids
}

// prepare checks a cut that lies within so many others, and reads its times and its channels, and those of its tracks.
func (c *lhotseCut) prepare(depth int) (err error) {
	switch {
	case c.Type == "":
		return errors.New("this is not a cut: make cuts with CutSet.from_manifests(recordings, supervisions)")
	case c.ID == "":
		return errors.New(`the cut has no "id": give each its own`)
	case depth > maxCutDepth:
		return fmt.Errorf("its cuts lie more than %d deep in each other: write it out with CutSet.save_audios()", maxCutDepth)
	case c.Type == mixedCut:
		return c.prepareTracks(depth)
	case !slices.Contains([]string{"MonoCut", "MultiCut", "Cut", paddingCut}, c.Type):
		return fmt.Errorf("a cut of the type %.40q is not read: write it out with CutSet.save_audios()", c.Type)
	}
	if c.span, err = (record{"start": string(c.Start), "duration": string(c.Duration)}).partOf("start", "", "duration", ""); err != nil {
		return err
	}
	if err := strict.Decode(c.Channel, &c.channels); err != nil {
		return strict.At(err, "channel")
	}
	if c.Recording != nil && len(c.channels) > 1 {
		listed := c.Recording.channels()
		slices.SortStableFunc(c.channels, func(a, b int) int { return cmp.Compare(slices.Index(listed, a), slices.Index(listed, b)) })
	}
	return nil
}

// prepareTracks also marks the track that is the reference for the others' SNR, and no other.
func (c *lhotseCut) prepareTracks(depth int) error {
	if len(c.Tracks) == 0 || len(c.Tracks) > maxTracks {
		return fmt.Errorf("it has %d tracks, but a MixedCut must have from 1 to %d", len(c.Tracks), maxTracks)
	}
	reference := slices.IndexFunc(c.Tracks, func(t lhotseTrack) bool { return t.IsReference })
	// Lhotse plays a cut whose tracks are all muted as if none were.
	mutes := slices.ContainsFunc(c.Tracks, func(t lhotseTrack) bool { return !t.Mute })
	for i := range c.Tracks {
		track := &c.Tracks[i]
		track.Cut.Type, track.Mute = cmp.Or(track.Cut.Type, track.Type), track.Mute && mutes
		if err := track.Cut.prepare(depth + 1); err != nil {
			return fmt.Errorf("its track %d: %w", i, err)
		}
		if track.Offset < 0 || track.Cut.span.seconds == untilFileEnd {
			return fmt.Errorf("its track %d needs a duration, and an offset that is not negative", i)
		}
		if reference < 0 && track.SNR == nil && track.Cut.Type != paddingCut {
			reference = i
		}
		track.IsReference = i == reference
		if !track.Mute {
			c.span.seconds = max(c.span.seconds, toEightDecimals(track.Offset+track.Cut.span.seconds))
		}
	}
	if reference < 0 && slices.ContainsFunc(c.Tracks, hasSNR) {
		return errors.New("all of its tracks have an snr or are padding, so none is their reference: give one is_snr_reference")
	}
	if first := c.firstHeard(); first.IsReference {
		first.SNR = nil // Lhotse scales every track but this one.
	}
	return nil
}

// firstHeard returns the first track of a prepared MixedCut that is not muted.
func (c *lhotseCut) firstHeard() *lhotseTrack {
	return &c.Tracks[slices.IndexFunc(c.Tracks, func(t lhotseTrack) bool { return !t.Mute })]
}

// leading returns a cut itself or, of a MixedCut, the first cut within it that is heard and is no padding, if there is one.
func (c *lhotseCut) leading() *lhotseCut {
	leading := c
	for i := range c.Tracks {
		if track := &c.Tracks[i]; !track.Mute && (leading == c || leading.Type == paddingCut) {
			leading = track.Cut.leading()
		}
	}
	return leading
}

// hasOnlyFeatures reports whether a prepared cut has stored features and no audio.
func (c *lhotseCut) hasOnlyFeatures() bool {
	leading := c.leading()
	if leading.Type == paddingCut {
		return leading.NumSamples == nil && leading.NumFeatures > 0
	}
	return leading.Recording == nil && leading.hasFeatures()
}

func (c *lhotseCut) hasFeatures() bool { return len(c.Features) > 0 && string(c.Features) != "null" }

func toEightDecimals(number float64) float64 { return math.Round(number*1e8) / 1e8 }

// A supervision is what one speaker said in a cut.
type supervision struct {
	fields record
	// start and end are seconds from the cut's start. Without a duration, end is start.
	start, end float64
	// channels are those of the cut's on which it lies.
	channels []int
}

// A cutSpeech is what is said in a cut, on the channels that a job takes.
type cutSpeech struct {
	// heard are the supervisions on those channels. labelled are the same or, if there are none, those on others.
	heard, labelled []supervision
	// channels are those that the job has chosen, if jobChooses, and else those that each hold all that is said.
	channels   []int
	jobChooses bool
	// lacking has the places, among the cut's channels, of those that lack some of what is said. It is empty if jobChooses.
	lacking []int
	// unfitText and unfitSpeaker say why a job that wants these must leave the cut out.
	unfitText, unfitSpeaker string
}

// speech returns that of a prepared cut. Where the job names a channel, it chooses among a MultiCut's,
// and the cut is then read as one of only those. The speech of a MixedCut is in the order of its tracks.
func (c *lhotseCut) speech(choice job.Channel, hasText func(supervision) bool) (s cutSpeech, err error) {
	if c.Type == mixedCut {
		return c.speechOfTracks(choice, hasText)
	}
	s.channels, s.jobChooses = chosenBy(choice, c.channels)
	all, err := c.supervisions(s.channels)
	if err != nil {
		return s, err
	}
	s.heard = slices.DeleteFunc(slices.Clone(all), func(s supervision) bool { return len(s.channels) == 0 })
	s.labelled, s.unfitText = s.heard, overhang(s.heard, c.span.seconds, hasText)
	if !s.jobChooses {
		s.channels = channelsWithAll(s.heard, c.channels)
		for place, channel := range c.channels {
			if !slices.Contains(s.channels, channel) {
				s.lacking = append(s.lacking, place)
			}
		}
	}
	if len(s.heard) == 0 && len(all) > 0 {
		reason := fmt.Sprintf("its supervisions lie on another channel than its own, %v: mend their channel, or the cut's", c.channels)
		if s.jobChooses {
			reason = fmt.Sprintf("its supervisions lie on another channel than %v, which the job's channel takes: remove that key to take theirs", s.channels)
		}
		s.labelled, s.unfitText, s.unfitSpeaker = all, reason, reason
	}
	return s, nil
}

func (c *lhotseCut) speechOfTracks(choice job.Channel, hasText func(supervision) bool) (s cutSpeech, err error) {
	for i := range c.Tracks {
		track := &c.Tracks[i]
		if track.Mute {
			continue
		}
		own, err := track.Cut.speech(choice, hasText)
		if err != nil {
			return s, err
		}
		s.heard, s.labelled = appendMoved(s.heard, own.heard, track.Offset), appendMoved(s.labelled, own.labelled, track.Offset)
		s.lacking = append(s.lacking, own.lacking...)
		s.unfitText, s.unfitSpeaker = cmp.Or(s.unfitText, own.unfitText), cmp.Or(s.unfitSpeaker, own.unfitSpeaker)
	}
	return s, nil
}

func appendMoved(to, supervisions []supervision, seconds float64) []supervision {
	for _, s := range supervisions {
		s.start, s.end = s.start+seconds, s.end+seconds
		to = append(to, s)
	}
	return to
}

// whyNotOne says why the speech is not one supervision that spans a cut of so many seconds, or returns "".
func (s *cutSpeech) whyNotOne(seconds float64) string {
	const slack = 0.02 + 1e-9
	switch {
	case len(s.heard) != 1:
		return "without exactly one supervision, by supervisions: one"
	case s.heard[0].start > slack || s.heard[0].end < seconds-slack:
		return "with a supervision that does not span the cut, by supervisions: one"
	case s.unfitText != "":
		return "with a supervision that overhangs the cut, by supervisions: one"
	default:
		return ""
	}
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
func overhang(supervisions []supervision, seconds float64, hasText func(supervision) bool) string {
	const slack = overhangSeconds + 1e-9
	for _, s := range supervisions {
		if (s.start < -slack || s.end > seconds+slack) && hasText(s) {
			return fmt.Sprintf("its supervision %q overhangs the cut, so its text is not that of the audio: it runs from %.6g s to %.6g s of %.6g s; "+
				"cut with trim_to_supervisions(keep_overlapping=False), or with keep_excessive_supervisions=False", s.fields["id"], s.start, s.end, seconds)
		}
	}
	return ""
}
