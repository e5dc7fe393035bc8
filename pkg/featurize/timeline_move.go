package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// planes says how a value's numbers lie: in so many runs one after another, with so many numbers at each step of a run.
func (m member) planes(v *Value) (count, stride int) {
	if m.kind == Audio {
		return v.Width, 1
	}
	return 1, v.Width
}

// keep cuts the value to a span of its steps.
func (m member) keep(r *Row, span Span) {
	v := m.In(r)
	if m.narrows {
		v.needed = v.storedPart(span)
	}
	v.Length = span.Length
	if !r.applying {
		return
	}
	count, stride := m.planes(v)
	if m.kind == Integers {
		v.Ints = keepInEach(v.Ints, count, (span.Start-v.First)*stride, span.Length*stride)
	} else {
		v.Floats = keepInEach(v.Floats, count, (span.Start-v.First)*stride, span.Length*stride)
	}
	v.First = 0
}

// keepInEach keeps the same part of each of so many runs.
func keepInEach[T any](numbers []T, runs, start, length int) []T {
	if len(numbers) > runs*length {
		for run := range runs {
			copy(numbers[run*length:], channelOf(numbers, run, runs)[start:][:length])
		}
	}
	return numbers[:runs*length]
}

// changeSpeed resamples audio, interpolates floats and takes the nearest integers.
func (m member) changeSpeed(r *Row, speed float64, filter dsp.Filter, roundsSamples bool) {
	v := m.In(r)
	length := int(float64(v.Length)/speed + 0.5)
	if m.kind == Audio && !roundsSamples {
		length = int(math.Ceil(float64(v.Length) / speed))
	}
	// A step stands for the time from its start to the next one's, so it is the middles that correspond.
	last := v.Length - 1
	middle := func(step int) float64 { return float64((float64(step) + 0.5) * speed) }
	switch {
	case !r.applying:
		v.Length = length
	case m.kind == Audio:
		before, _ := v.Rewrite(length)
		for c := range v.Width {
			dsp.ChangeSpeed(v.Channel(c), channelOf(before, c, v.Width), speed, filter)
		}
	case m.kind == Integers:
		before, after := v.RewriteInts(length)
		for step := range length {
			copy(after[step*v.Width:][:v.Width], before[min(int(middle(step)), last)*v.Width:])
		}
	default:
		before, after := v.Rewrite(length)
		for step := range length {
			whole, share := math.Modf(min(max(middle(step)-0.5, 0), float64(last)))
			earlier, later := before[int(whole)*v.Width:], before[min(int(whole)+1, last)*v.Width:]
			for i := range v.Width {
				// The conversion forbids a fused operation, which some CPUs lack.
				after[step*v.Width+i] = earlier[i] + float32(float32(share)*(later[i]-earlier[i]))
			}
		}
	}
}

// pad takes the last step of a map.
func (m member) pad(r *Row, timeMap example.TimeMap) {
	v := m.In(r)
	rate := v.StepsPerSecond()
	length := max(1, example.Steps(timeMap.PadTo, rate))
	if !r.applying || length == v.Length && timeMap.Delay == 0 {
		v.Length = length
		return
	}
	count, stride := m.planes(v)
	if m.kind == Integers {
		before, after := v.RewriteInts(length)
		padRun(after, before, stride, rate, timeMap)
		return
	}
	before, after := v.Rewrite(length)
	for run := range count {
		padRun(channelOf(after, run, count), channelOf(before, run, count), stride, rate, timeMap)
	}
}

func padRun[T any](out, in []T, stride int, rate float64, m example.TimeMap) {
	clear(out)
	if !m.Wrap || len(in) == 0 {
		copy(out[min(len(out), example.Steps(m.Delay, rate)*stride):], in)
		return
	}
	// Each repeat starts at its own time, so that frames which do not divide the period keep up with the samples.
	period := m.Duration
	if m.Speed != 0 {
		period /= m.Speed
	}
	for repeat, from := 1, 0; from < len(out); repeat++ {
		to := min(len(out), example.Steps(float64(repeat)*period, rate)*stride)
		for from += copy(out[from:to], in); from < to; {
			from += copy(out[from:to], in[len(in)-stride:])
		}
	}
}

func (m member) moveSegments(v *Value, timeMap example.TimeMap) {
	if !v.unpacked && timeMap.Duration > 0 {
		start, end := timeMap.Start, timeMap.Start+timeMap.Duration
		v.segments, v.unpacked = example.Segments(v.Text).AppendBetween(v.segments[:0], start, end), true
		if m.narrows {
			v.needed = Span{Start: int(start), Length: int(end) + 1 - int(start)}
		}
	}
	v.segments = timeMap.Move(v.Segments())
}
