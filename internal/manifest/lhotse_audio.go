package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// A cutBuilder describes the audio or the features of a prepared cut, and of the cuts within it.
type cutBuilder struct {
	*task
	// inShar is nil, or finds what a Shar's tar for a field holds for the cut.
	inShar func(field string) (catalog.Source, error)
	// choice is what chooses among the channels of the row's own cut.
	choice job.Channel
	// depth counts the cuts that lie around this one.
	depth int
}

// within returns the builder of a track or a response, for which a Shar holds nothing.
func (b cutBuilder) within() cutBuilder { return cutBuilder{task: b.task, depth: b.depth + 1} }

// unreadable leaves the cut out.
func (b cutBuilder) unreadable(source catalog.Source, format string, args ...any) error {
	path := source.Path
	if path == "" {
		path = b.scan.listing
	}
	return probe.Unreadable(path, fmt.Errorf(format, args...))
}

// samplesIn rounds a time as Lhotse does.
func samplesIn(seconds float64, rate int) int {
	return int(min(math.Floor(toEightDecimals(seconds*float64(rate))+0.5), probe.MaxSamples+1))
}

// setAudio gives the row a cut's audio. A plain cut is a part of one file, and any other a mix of tracks.
func (b cutBuilder) setAudio(row *catalog.Row, cut *lhotseCut, speech *cutSpeech) error {
	if cut.Recording != nil && len(cut.Recording.Transforms) == 0 {
		file, p, isPlain, err := cut.inOneFile(speech.channels, speech.jobChooses)
		if err != nil {
			return err
		}
		if isPlain {
			whole, err := b.file(file, p)
			if err != nil {
				return err
			}
			p.channel = cmp.Or(cut.chosen, p.channel)
			return b.setPart(row, whole, p)
		}
	}
	// Where no one channel holds all that is said, only their average is sure to match the text.
	channels := cut.channels
	if speech.jobChooses || len(speech.channels) == 1 {
		channels = speech.channels
	}
	source, err := b.audio(cut, channels)
	if err != nil {
		return err
	}
	// The job's channel is left to choose among those of a mixed cut, to keep them apart, or to find that the cut lacks it.
	isAveraged := cut.Type != mixedCut && !b.choice.Apart && (speech.jobChooses || b.choice.IsZero())
	if source.Channel == 0 && (isAveraged || source.Width == 1) {
		source.Channel = catalog.AllChannels
	}
	if channel := cmp.Or(cut.chosen, cut.spokenChannelOfMix(speech, b.choice)); channel != "" {
		source, err = onChannel(source, channel)
	}
	row.SetSource(audioColumn, catalog.Audio, source)
	return err
}

// inOneFile finds the file that holds the cut's channels, if one does. spoken are those that the job has chosen, or else those that each hold
// all that is said. If just one does, it is taken. If all do, the job's default applies. Otherwise only their average is sure to match the text.
func (c *lhotseCut) inOneFile(spoken []int, jobChooses bool) (source lhotseSource, p part, found bool, err error) {
	p = c.span
	if p.rate, err = c.Recording.rate(); err != nil {
		return source, p, false, err
	}
	for _, source := range c.Recording.Sources {
		held, err := source.held()
		if err != nil {
			return source, p, false, err
		}
		p.channels = len(held)
		switch {
		case jobChooses && slices.Equal(held, c.channels):
			return source, p, true, nil
		case len(spoken) == 1 && slices.Contains(held, spoken[0]):
			p.channel = strconv.Itoa(slices.Index(held, spoken[0]))
			return source, p, true, nil
		case len(held) > 1 && slices.Equal(held, c.channels):
			if len(spoken) < len(c.channels) {
				p.channel = averageChannel
			}
			return source, p, true, nil
		}
	}
	return source, p, false, nil
}

// file describes all of the file that p is a part of. It takes the manifest's word only if p has an end.
func (b cutBuilder) file(source lhotseSource, p part) (catalog.Source, error) {
	switch {
	case source.isFile():
		return b.describeFor(b.resolveKept(source.Source), p)
	case b.inShar != nil:
		return b.inShar(sharAudio)
	default:
		return catalog.Source{}, fmt.Errorf("its audio source is of type %q, and only files and URLs are read; no command is ever run: "+
			"write the audio out with CutSet.save_audios(), or give a Shar's folder", source.Type)
	}
}

// audio describes a cut of any type, with its channels apart. Of a cut that has a recording, it takes those channels.
func (b cutBuilder) audio(cut *lhotseCut, channels []int) (catalog.Source, error) {
	switch {
	case cut.Type == mixedCut:
		return b.mixedAudio(cut)
	case cut.Type == paddingCut:
		if err := checkRate(cut.Rate); err != nil {
			return catalog.Source{}, err
		}
		return b.mixed(catalog.Mix{Length: samplesIn(cut.span.seconds, cut.Rate)}, catalog.Extent{Width: 1, Rate: uint32(cut.Rate)})
	case cut.Recording == nil && cut.hasFeatures():
		return catalog.Source{}, errors.New("the cut has no recording: to read its stored features, write format: lhotse and use: features beside the path")
	case cut.Recording == nil:
		return catalog.Source{}, errors.New("the cut has no recording: use cuts with their recordings, or with stored features")
	default:
		return b.recorded(cut.Recording, cut.span, channels)
	}
}

func checkRate(rate int) error {
	if rate < 1 || rate > job.MaxDeclaredRate {
		return fmt.Errorf("it has a sampling rate of %d, which must be from 1 to %d", rate, job.MaxDeclaredRate)
	}
	return nil
}

// mixed is [catalog.Mixed] for a mix that may be too long, or lie in no file.
func (b cutBuilder) mixed(mix catalog.Mix, like catalog.Extent) (catalog.Source, error) {
	source := catalog.Mixed(mix, like)
	if mix.Length > probe.MaxSamples {
		return source, b.unreadable(source, "the cut is over the limit of %d samples: mend its times", int64(probe.MaxSamples))
	}
	return source, nil
}

// recorded describes some channels of a span of a recording, after its transforms.
func (b cutBuilder) recorded(recording *lhotseRecording, span part, channels []int) (source catalog.Source, err error) {
	rate, err := recording.rate()
	if err == nil {
		err = checkRate(rate)
	}
	if err != nil {
		return source, err
	}
	transforms, err := readTransforms(recording.Transforms, rate)
	if err != nil {
		return source, err
	}
	stored := part{start: span.start, seconds: span.seconds}
	if whole := recording.seconds(); whole > 0 && math.Abs(span.seconds-whole) <= sameSeconds {
		stored.seconds = untilFileEnd
	}
	stored.start, stored.seconds = transforms.before(stored.start), transforms.before(stored.seconds)
	if source, err = b.microphones(recording, stored, channels); err != nil {
		return source, err
	}
	track := trackOf(source)
	// A file may decode at another rate than Lhotse gave it, as Opus does.
	if err := addResampling(&track, int(source.Rate), transforms.storedRate()); err != nil {
		return source, b.unreadable(source, "%w", err)
	}
	if err := b.transform(&track, transforms); err != nil {
		return source, err
	}
	// A cut that is only some files' channels stays clipped to them, as one of one file does.
	isPlain := b.depth == 0 && len(recording.Transforms) == 0
	if length := samplesIn(span.seconds, rate); span.seconds != untilFileEnd && (!isPlain || track.Length > length) {
		err = b.fit(&track, length, int(maxOverhang*float64(rate)))
	}
	if err != nil {
		return source, err
	}
	return b.played(track, rate)
}

// sameSeconds is how far two of Lhotse's times may lie apart and still be the same.
const sameSeconds = 1e-3

// microphones describes a span of some of a recording's channels as they are stored, in the order of its sources.
func (b cutBuilder) microphones(recording *lhotseRecording, span part, channels []int) (catalog.Source, error) {
	var sources []catalog.Source
	missing := slices.Clone(channels)
	for _, listed := range recording.Sources {
		held, err := listed.held()
		if err != nil {
			return catalog.Source{}, err
		}
		for place, id := range held {
			if !slices.Contains(missing, id) {
				continue
			}
			missing = slices.DeleteFunc(missing, func(other int) bool { return other == id })
			source, err := b.microphone(listed, place, span)
			if err != nil {
				return source, err
			}
			sources = append(sources, source)
		}
	}
	if len(missing) > 0 || len(sources) == 0 {
		return catalog.Source{}, fmt.Errorf("it has the channels %v, but its recording's sources do not list all of them: mend the cut's channel", channels)
	}
	return sideBySide(sources, maxOverhang)
}

// microphone describes a span of one channel of a file.
func (b cutBuilder) microphone(listed lhotseSource, channel int, span part) (catalog.Source, error) {
	source, err := b.file(listed, part{seconds: untilFileEnd})
	if err != nil {
		return source, err
	}
	span.cut = true
	if err := span.checkLength(source.Seconds()); err != nil {
		return source, probe.Unreadable(source.Path, err)
	}
	first := samplesIn(span.start, int(source.Rate))
	length := min(int(source.Length)-first, samplesIn(span.seconds, int(source.Rate)))
	if length < 1 {
		return source, b.unreadable(source, "the cut from %g s holds none of the file's %g s: mend its start and duration", span.start, source.Seconds())
	}
	source.Start, source.Length = int64(first), uint32(length)
	return onChannel(source, strconv.Itoa(channel))
}

// mixedAudio describes a MixedCut.
func (b cutBuilder) mixedAudio(cut *lhotseCut) (source catalog.Source, err error) {
	var like catalog.Extent
	sum, err := b.sumOf(cut, func(listed *lhotseTrack) (catalog.Track, error) {
		source, err := b.within().audio(&listed.Cut, listed.Cut.channels)
		channels := uint32(source.Channels())
		switch {
		case err != nil:
		case like.Rate != 0 && source.Rate != like.Rate:
			err = fmt.Errorf("it is at %d Hz, and an earlier one at %d Hz: resample the cuts before mixing them", source.Rate, like.Rate)
		case listed.Mute:
		case min(channels, like.Width) > 1 && channels != like.Width:
			err = fmt.Errorf("it has %d channels, and an earlier one %d: only a track of one channel is added to several", channels, like.Width)
		default:
			like.Width = max(like.Width, channels)
		}
		track := trackOf(source)
		like.Rate, track.Offset = source.Rate, samplesIn(listed.Offset, int(source.Rate))
		return track, err
	})
	if err == nil {
		source, err = b.mixed(sum, like)
	}
	if err != nil {
		return source, err
	}
	track, rate := trackOf(source), int(like.Rate)
	if err := b.fit(&track, samplesIn(cut.span.seconds, rate), int(maxOverhang*float64(rate))); err != nil {
		return source, err
	}
	transforms, err := readTransforms(cut.Transforms, rate)
	if err == nil {
		err = b.transform(&track, transforms)
	}
	if err != nil {
		return source, err
	}
	return b.played(track, transforms.rateAfter())
}

// sumOf returns the sum of a MixedCut's tracks, which describe places. A muted one is left out, unless it is the reference.
func (b cutBuilder) sumOf(cut *lhotseCut, describe func(*lhotseTrack) (catalog.Track, error)) (catalog.Mix, error) {
	sum := catalog.Mix{Joining: example.Summed}
	for i := range cut.Tracks {
		listed := &cut.Tracks[i]
		if listed.Mute && !listed.IsReference {
			continue
		}
		track, err := describe(listed)
		if err == nil && (listed.SNR != nil || listed.IsReference && slices.ContainsFunc(cut.Tracks, hasSNR)) {
			err = b.checkWhole(&track)
		}
		if err != nil {
			return sum, fmt.Errorf("its track %d: %w", i, err)
		}
		track.Gain = example.Gain{HasSNR: listed.SNR != nil, IsReference: listed.IsReference, Muted: listed.Mute}
		if track.HasSNR {
			track.SNR = *listed.SNR
		}
		if !track.Muted {
			sum.Length = max(sum.Length, track.Offset+track.Length)
		}
		sum.Tracks = append(sum.Tracks, track)
	}
	return sum, nil
}

func hasSNR(track lhotseTrack) bool { return track.SNR != nil }

// maxWholeValues bounds a track that must be made whole, however little of it a row takes.
const maxWholeValues = 1 << 28

// checkWhole refuses a track that is too large for an SNR or for reverberation.
func (b cutBuilder) checkWhole(track *catalog.Track) error {
	width := track.Source.Channels()
	if track.Source.Encoding != 0 {
		width = int(track.Source.Width)
	}
	if track.Length*width > maxWholeValues {
		return b.unreadable(track.Source, "it is over the limit of %d values in a track with an snr or reverberation: cut it shorter", maxWholeValues)
	}
	return nil
}

// fit gives a track a length that differs from its own by no more than slack.
func (b cutBuilder) fit(track *catalog.Track, length, slack int) error {
	switch {
	case track.Length == length:
		return nil
	case track.Length == 0 || max(length-track.Length, track.Length-length) > slack:
		unit := "samples"
		if track.Source.Encoding != 0 {
			unit = "frames"
		}
		return b.unreadable(track.Source, "it gives the cut %d %s, but the cut's duration makes %d: mend the cut's times, or copy the file again", track.Length, unit, length)
	}
	addOperation(track, catalog.Operation{Kind: example.Fit, Length: length})
	return nil
}

// played returns what a track's operations make of its source, which is then at that rate.
func (b cutBuilder) played(track catalog.Track, rate int) (catalog.Source, error) {
	if len(track.Operations) == 0 {
		return track.Source, nil
	}
	like := track.Source.Extent
	if like.Encoding == 0 {
		like.Width, like.Rate = uint32(like.Channels()), uint32(rate)
	}
	return b.mixed(catalog.Mix{Length: track.Length, Tracks: []catalog.Track{track}}, like)
}
