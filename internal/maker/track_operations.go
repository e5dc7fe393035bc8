package maker

import (
	"context"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// responseScale is the factor that [example.Reverberate] gives a response.
const responseScale = 0x1p-15

// channelsToAverage returns those that a source within a mix names, or nil if it gives all of them apart.
func channelsToAverage(source *catalog.Source) []int {
	if source.Channel == 0 {
		return nil
	}
	return order.AppendChannels(nil, source.Extent, job.Channel{})
}

// play fills a sheet with its span of what some operations make of a source.
func (m *trackMixer) play(ctx context.Context, source *catalog.Source, operations []catalog.Operation, out sheet) error {
	if len(operations) == 0 {
		return m.read(ctx, source, out)
	}
	defer m.scratch.release(m.scratch.taken)
	earlier, last, inputLength := operations[:len(operations)-1], &operations[len(operations)-1], int(source.Length)
	if len(earlier) > 0 {
		inputLength = earlier[len(earlier)-1].Length
	}
	in, needed := out, last.Needs(out.Span, inputLength)
	worksInPlace := last.Kind == example.Scale || last.Kind == example.Fit && out.End() <= inputLength
	if !worksInPlace {
		in = m.newSheet(source.Extent, needed)
	}
	if err := m.play(ctx, source, earlier, in); err != nil {
		return err
	}
	switch last.Kind {
	case example.Scale:
		dsp.Scale(out.numbers, float32(last.Factor), math.MaxFloat32)
	case example.Resample:
		m.resample(out, in, last.From, last.To)
	case example.Reverberate:
		return m.reverberate(ctx, out, in, last)
	case example.Fit:
		if !worksInPlace {
			extend(out, in)
		}
	}
	return nil
}

// resample needs an input that starts where the samples of both rates coincide.
func (m *trackMixer) resample(out, in sheet, from, to int) {
	skipped := out.Start - in.Start*to/from
	for c := range out.channels {
		if skipped == 0 {
			dsp.Resample(out.channel(c, out.Span), in.channel(c, in.Span), from, to)
			continue
		}
		longer := m.scratch.take(skipped + out.Length)
		dsp.Resample(longer, in.channel(c, in.Span), from, to)
		copy(out.channel(c, out.Span), longer[skipped:])
	}
}

// reverberate needs all of its input.
func (m *trackMixer) reverberate(ctx context.Context, out, in sheet, operation *catalog.Operation) error {
	response := m.newSheet(operation.Response.Extent, example.Span{Length: int(operation.Response.Length)})
	if err := m.read(ctx, &operation.Response, response); err != nil {
		return err
	}
	taps, wet := response.numbers, m.scratch.take(in.Length)
	direct := max(0, slices.Index(taps, slices.Max(taps)))
	for c := range out.channels {
		dry, factor := in.channel(c, in.Span), responseScale
		dsp.Convolve(wet, dry, taps, direct)
		if energy := dsp.LevelOf(wet).Energy; operation.KeepsEnergy && energy > 0 {
			factor = math.Sqrt(dsp.LevelOf(dry).Energy / energy)
		}
		kept := out.channel(c, out.Span)
		copy(kept, wet[out.Start:])
		dsp.Scale(kept, float32(factor), math.MaxFloat32)
	}
	return nil
}

// extend fills a sheet that reaches past the end of its input, which must run to that end.
func extend(out, in sheet) {
	shared := out.Overlap(in.Span)
	for c := range out.channels {
		if shared.Length > 0 {
			copy(out.channel(c, shared), in.channel(c, shared))
		}
		for step := max(out.Start, in.End()); step < out.End(); step++ {
			from := in.End() - 1
			if !in.areFrames {
				from = example.Mirrored(step, in.End())
			}
			copy(out.channel(c, example.Span{Start: step, Length: 1}), in.channel(c, example.Span{Start: from, Length: 1}))
		}
	}
}
