package maker

import (
	"context"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// A trackMixer makes a span of a source that is a mix of tracks.
//
// It works backwards from that span, so it reads of each file only what the span is made from.
// Only a track with an SNR, the reference of such a track, and reverberation need all of their source.
type trackMixer struct {
	reader *sourceReader
	// fetched is nil, or a file that was requested for the source that lies where first does.
	fetched storage.File
	first   *catalog.Source
	scratch *scratchStack
}

// A sheet holds a span of some audio or frames: each channel in turn, with so many numbers at each step.
type sheet struct {
	numbers []float32
	example.Span
	channels, stride int
	areFrames        bool
}

// channel returns the numbers of one channel in a part of the sheet's span. A single channel stands for any.
func (s sheet) channel(number int, part example.Span) []float32 {
	return s.numbers[(number%s.channels*s.Length+part.Start-s.Start)*s.stride:][:part.Length*s.stride]
}

// movedBy returns the same numbers, so many steps later.
func (s sheet) movedBy(steps int) sheet {
	s.Start += steps
	return s
}

// sheetOf describes a span of a source. It has no numbers yet.
func sheetOf(extent catalog.Extent, span example.Span) sheet {
	if extent.Encoding != 0 {
		return sheet{Span: span, channels: 1, stride: int(extent.Width), areFrames: true}
	}
	return sheet{Span: span, channels: extent.Channels(), stride: 1}
}

// newSheet is sheetOf with room from the scratch stack.
func (m *trackMixer) newSheet(extent catalog.Extent, span example.Span) sheet {
	s := sheetOf(extent, span)
	s.numbers = m.scratch.take(s.channels * span.Length * s.stride)
	return s
}

// readMix fills into with all of a source that is a mix: with its frames, or its channels in turn, or the average of some of these.
func (r *sourceReader) readMix(ctx context.Context, source *catalog.Source, fetched storage.File, averaged []int, into []float32) error {
	m := trackMixer{reader: r, fetched: fetched, first: source, scratch: &r.scratch}
	m.scratch.release(0)
	return m.mixAndAverage(ctx, source, example.Span{Length: int(source.Length)}, averaged, into)
}

// mixAndAverage is readMix for a span.
func (m *trackMixer) mixAndAverage(ctx context.Context, source *catalog.Source, span example.Span, averaged []int, into []float32) error {
	defer m.scratch.release(m.scratch.taken)
	all := source.Extent
	all.Channel = 0
	span.Start += int(source.Start)
	if averaged == nil || all.Channels() == 1 {
		out := sheetOf(all, span)
		out.numbers = into
		return m.mix(ctx, source.Mix(), out)
	}
	out := m.newSheet(all, span)
	if err := m.mix(ctx, source.Mix(), out); err != nil {
		return err
	}
	clear(into)
	for _, number := range averaged {
		dsp.AddScaled(into, out.channel(number, span), 1)
	}
	for i := range into {
		into[i] /= float32(len(averaged))
	}
	return nil
}

// read fills a sheet with its span of a source.
func (m *trackMixer) read(ctx context.Context, source *catalog.Source, out sheet) error {
	if source.Tracks != "" {
		return m.mixAndAverage(ctx, source, out.Span, channelsToAverage(source), out.numbers)
	}
	var fetched storage.File
	if source.Path == m.first.Path && source.Offset == m.first.Offset {
		fetched, m.fetched = m.fetched, nil
	}
	part := *source
	part.Start, part.Length = source.Start+int64(out.Start), uint32(out.Length)
	switch {
	case out.areFrames:
		return m.reader.readFrames(ctx, &part, source, fetched, out.numbers)
	case out.channels > 1:
		return m.reader.readChannels(ctx, &part, fetched, out.numbers)
	default:
		return m.reader.readAudio(ctx, &part, fetched, job.Channel{}, out.numbers)
	}
}

func (m *trackMixer) mix(ctx context.Context, mix catalog.Mix, out sheet) error {
	if mix.Joining == example.Summed {
		return m.sum(ctx, mix.Tracks, out)
	}
	if len(mix.Tracks) == 1 && placeOf(&mix.Tracks[0]).Overlap(out.Span) == out.Span {
		track := &mix.Tracks[0]
		return m.play(ctx, &track.Source, track.Operations, out.movedBy(-track.Offset))
	}
	for i := range out.numbers {
		out.numbers[i] = mix.Fill
	}
	firstChannel := 0
	for i := range mix.Tracks {
		track, taken := &mix.Tracks[i], m.scratch.taken
		played, err := m.playPart(ctx, track, out.Span)
		if err != nil {
			return err
		}
		for c := 0; c < played.channels && played.Length > 0; c++ {
			copy(out.channel(firstChannel+c, played.Span), played.channel(c, played.Span))
		}
		if mix.Joining == example.Stacked {
			firstChannel += played.channels
		}
		m.scratch.release(taken)
	}
	return nil
}

// placeOf returns the steps of its mix that a track covers.
func placeOf(track *catalog.Track) example.Span {
	return example.Span{Start: track.Offset, Length: track.Length}
}

// playPart returns what a track holds of a span of its mix, in the steps of the mix.
func (m *trackMixer) playPart(ctx context.Context, track *catalog.Track, span example.Span) (sheet, error) {
	played := m.newSheet(track.Source.Extent, placeOf(track).Overlap(span))
	if played.Length == 0 {
		return played, nil
	}
	return played, m.play(ctx, &track.Source, track.Operations, played.movedBy(-track.Offset))
}

// playToAdd is playPart for a sum, which adds the energies of frames.
func (m *trackMixer) playToAdd(ctx context.Context, track *catalog.Track, span example.Span) (sheet, error) {
	played, err := m.playPart(ctx, track, span)
	if played.areFrames {
		dsp.Exp(played.numbers, played.numbers)
	}
	return played, err
}

// energy is the mean square of samples, or the sum of what playToAdd has made of frames.
func (s sheet) energy() float64 {
	if s.areFrames {
		return dsp.Sum(s.numbers)
	}
	return dsp.LevelOf(s.numbers).Energy / float64(max(1, len(s.numbers)))
}

// sum adds the tracks in their order, as Lhotse's mixers do.
func (m *trackMixer) sum(ctx context.Context, tracks []catalog.Track, out sheet) (err error) {
	isHeard := func(t catalog.Track) bool { return !t.Muted && placeOf(&t).Overlap(out.Span).Length > 0 }
	reference := slices.IndexFunc(tracks, func(t catalog.Track) bool { return t.IsReference })
	var ofReference sheet
	var referenceEnergy float64
	if reference >= 0 && slices.ContainsFunc(tracks, func(t catalog.Track) bool { return t.HasSNR && isHeard(t) }) {
		if ofReference, err = m.playToAdd(ctx, &tracks[reference], placeOf(&tracks[reference])); err != nil {
			return err
		}
		referenceEnergy = ofReference.energy()
	}
	clear(out.numbers)
	added := 0
	for i := range tracks {
		track, played, taken := &tracks[i], ofReference, m.scratch.taken
		switch {
		case !isHeard(*track), i == reference && played.Length > 0:
		case track.HasSNR:
			played, err = m.playToAdd(ctx, track, placeOf(track))
		default:
			played, err = m.playToAdd(ctx, track, out.Span)
		}
		if err != nil {
			return err
		}
		if isHeard(*track) {
			out.add(played, track.Gain, referenceEnergy)
		}
		if !track.Muted {
			added++
		}
		if out.areFrames && !track.Muted && added > 1 {
			dsp.RaiseTo(out.numbers, dsp.LeastEnergy)
		}
		m.scratch.release(taken)
	}
	if out.areFrames {
		dsp.Log(out.numbers, dsp.LeastEnergy)
	}
	return nil
}

// add adds what a played track has of the sheet's span. A track with an SNR must be whole.
func (s sheet) add(played sheet, gain example.Gain, referenceEnergy float64) {
	factor, part := 1.0, played.Overlap(s.Span)
	if gain.HasSNR {
		factor = dsp.EnergyGain(played.energy(), referenceEnergy, gain.SNR)
	}
	if !s.areFrames {
		factor = math.Sqrt(factor)
	}
	for c := range s.channels {
		dsp.AddScaled(s.channel(c, part), played.channel(c, part), float32(min(factor, math.MaxFloat32)))
	}
}
