package manifest

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	maxChannel = math.MaxUint8 - 2
	// averageChannel stands in a row for the average of its file's channels.
	averageChannel = "average"
	// durationSlack is how many seconds longer than its row says a file may be: some manifests cut off the fraction.
	durationSlack = 1
	// maxOverhang is how many seconds past its file a row may end. Audio that lacks more is not what its text describes.
	maxOverhang = 0.5
	// roundingSeconds is the most that rounding changes a duration by.
	roundingSeconds = 0.01
	// paddingSeconds is the most that a codec changes the length of a clip by.
	paddingSeconds = 0.1
)

// A part is what a row takes of its audio file.
type part struct {
	// start and seconds are rounded to the nearest sample. With cut unset, seconds is only what the manifest declares.
	start, seconds float64
	cut            bool
	// truncatedEnd, if set, is where the segment ends, and both of its ends are truncated to a sample.
	truncatedEnd float64
	// anyOverhang clips the segment to its file, however far past it that ends.
	anyOverhang bool
	// channel is a number from 0 or averageChannel; without one, the job's applies.
	channel string
	// rate and channels are the file's, or 0 where the manifest does not say.
	rate, channels int
	// layout names the fields that the part was read from, if `columns` can name others.
	layout *layout
}

// untilFileEnd is a part's seconds where the manifest gives none.
var untilFileEnd = math.Inf(1)

// partOf reads a part from the fields with these names. The row is a segment if it has a start or an end.
func (r record) partOf(start, end, duration, channel string) (p part, err error) {
	var last float64
	var errs [3]error
	p.start, errs[0] = r.number(start, 0)
	last, errs[1] = r.number(end, untilFileEnd)
	p.seconds, errs[2] = r.number(duration, untilFileEnd)
	p.channel = strings.TrimSpace(r[channel])
	p.cut = strings.TrimSpace(r[start]) != ""
	if last != untilFileEnd {
		p.seconds, p.cut = last-p.start, true
	}
	return p, cmp.Or(errs[:]...)
}

// overhang returns how many seconds past a file of this length the part ends.
func (p part) overhang(length float64) float64 {
	if p.seconds == untilFileEnd || p.anyOverhang {
		return 0
	}
	return p.start + p.seconds - length
}

// fitsAsClip reports whether a file of this length is much better explained as the segment, already cut, than as
// the recording that the segment lies in: it is as long as the segment, and the segment would end clearly past it.
func (p part) fitsAsClip(length float64) bool {
	misfit := math.Abs(p.seconds - length)
	return p.cut && misfit <= paddingSeconds && p.overhang(length) > max(roundingSeconds, 2*misfit)
}

// checkLength returns an error if a file of this length cannot hold what the row's text describes.
func (p part) checkLength(length float64) error {
	switch overhang := p.overhang(length); {
	case p.cut && p.seconds <= 0:
		return fmt.Errorf("the segment from %.10g s to %.10g s holds none of the file: its end must come after its start", p.start, p.start+p.seconds)
	case p.layout != nil && overhang > paddingSeconds && p.fitsAsClip(length):
		return fmt.Errorf("it is %.6g s long, like its segment from %.10g s to %.10g s, which ends past the end of it: if the clips were already cut, write columns: %s",
			length, p.start, p.start+p.seconds, p.layout.timesOff())
	case overhang > maxOverhang && p.cut:
		return fmt.Errorf("the segment from %.10g s to %.10g s ends %.6g s past the end of the file's %.6g s: %s", p.start, p.start+p.seconds, overhang, length, p.advice())
	case overhang > maxOverhang:
		return fmt.Errorf("it is %.6g s long, far shorter than the %.10g s that its row says: %s", length, p.seconds, p.advice())
	case !p.cut && p.seconds > 0 && length > p.seconds+durationSlack:
		return fmt.Errorf("it is %.6g s long, but its row says %g s: mend the duration, or add a start of 0 to take only that much", length, p.seconds)
	}
	return nil
}

// advice says what to do about a part that ends far past its file.
func (p part) advice() string {
	if p.layout == nil {
		return "mend the row's times, or copy the file again"
	}
	advice := fmt.Sprintf("mend the row's %q, or copy the file again", cmp.Or(p.layout.name(endRole), p.layout.name(durationRole)))
	if p.layout.finder.unit == inUnnamedUnit {
		advice += "; if the times are not seconds, say so as with columns: {unit: milliseconds}"
	}
	if p.start > 0 {
		advice += "; if the clips were already cut, write columns: " + p.layout.timesOff()
	}
	return advice
}

// of cuts the part out of a whole file.
func (p part) of(whole catalog.Source) (source catalog.Source, err error) {
	if err := p.checkLength(whole.Seconds()); err != nil {
		return whole, probe.Unreadable(whole.Path, err)
	}
	switch rate := float64(whole.Rate); {
	case p.truncatedEnd > 0:
		source, err = segment(whole, p.start, p.truncatedEnd)
	case p.cut:
		// segment truncates, so aim at the middle of each sample.
		first := math.Round(p.start * rate)
		source, err = segment(whole, (first+0.5)/rate, (first+math.Round(p.seconds*rate)+0.5)/rate)
	default:
		source = whole
	}
	if err != nil || p.channel == "" {
		return source, err
	}
	return onChannel(source, p.channel)
}

var errNotAChannel = fmt.Errorf("must be a whole number from 0 to %d, or %s", maxChannel, averageChannel)

// onChannel makes the source one of its file's channels, or their average, whatever the job takes.
func onChannel(source catalog.Source, number string) (catalog.Source, error) {
	if strings.EqualFold(number, averageChannel) {
		source.Channel = catalog.AllChannels
		return source, nil
	}
	channel, err := parseNumber("channel", number)
	if err != nil || channel != math.Trunc(channel) || channel > maxChannel {
		return source, fmt.Errorf("its channel is %.40q, but %w", number, errNotAChannel)
	}
	source.Channel = uint8(channel) + 1
	if source.Declared() {
		source.Width = max(source.Width, uint32(source.Channel))
	}
	if uint32(source.Channel) > source.Width {
		return source, probe.Unreadable(source.Path, fmt.Errorf("it has %d channels, counted from 0, but the row names channel %g", source.Width, channel))
	}
	return source, nil
}

// setAudio gives the row a part of the file at path.
func (t *task) setAudio(row *catalog.Row, path string, p part) error {
	whole, err := t.describeFor(path, p)
	if err != nil {
		return err
	}
	return t.setPart(row, whole, p)
}

// setPart completes the row that is being emitted.
func (t *task) setPart(row *catalog.Row, whole catalog.Source, p part) error {
	t.lastResult().EndsEarly = p.overhang(whole.Seconds()) > roundingSeconds
	source, err := p.of(whole)
	row.SetSource(audioColumn, catalog.Audio, source)
	if t.scan.kept != nil {
		t.offer.recording, t.offer.span = whole, part{start: float64(source.Start) / float64(max(1, source.Rate)), seconds: source.Seconds(), cut: p.cut}
		t.offer.recording.Channel = source.Channel
	}
	return err
}

// spanWithoutAudio returns a part as an [offer] has it.
func (p part) spanWithoutAudio() part {
	if p.seconds == untilFileEnd {
		p.seconds = 0
	}
	return part{start: p.start, seconds: p.seconds, cut: p.cut}
}

// keyOf makes a key for a row that has none, from its file and where in it the row starts.
func (p part) keyOf(path string) string {
	key := keyOfPath(path)
	if p.start > 0 {
		key = fmt.Sprintf("%s@%g", key, p.start)
	}
	if p.channel != "" {
		key += "#" + p.channel
	}
	return key
}

// keyOfPath returns a path without its extension, and a URL without its secrets too.
func keyOfPath(path string) string {
	name := pathname.PublicName(path)
	extension := filepath.Ext(name)
	if name != path {
		// The digest of a query follows the extension, and tells files apart.
		if bare, digest, found := strings.Cut(extension, "~"); found {
			return strings.TrimSuffix(name, bare+"~"+digest) + "~" + digest
		}
	}
	return strings.TrimSuffix(name, extension)
}

// segment keeps the samples from start to end, in seconds. Both are truncated
// to a sample, as WeNet does, and the end is clipped to the file.
func segment(whole catalog.Source, start, end float64) (catalog.Source, error) {
	rate, length := float64(whole.Rate), float64(whole.Length)
	first, last := int64(min(start*rate, length)), int64(min(end*rate, length))
	if last <= first {
		return whole, probe.Unreadable(whole.Path, fmt.Errorf("the segment from %g s to %g s holds none of the file's %g s: mend its start and end",
			start, end, length/rate))
	}
	whole.Start, whole.Length = first, uint32(last-first)
	return whole, nil
}
