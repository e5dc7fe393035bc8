package dsp

import "math"

// MaxRateRatio is the most by which [Resample] changes a rate, either way.
const MaxRateRatio = 256

// Filter is a low-pass filter for changing the rate or the speed.
type Filter uint8

const (
	// Sinc is torchaudio's: a Hann window over six zero crossings a side.
	Sinc Filter = iota
	// SoX follows SoX's default quality, with 200 taps, and clips its output to [-1, 1].
	SoX
	// smoothing interpolates a signal that fills only the lower half of its band.
	smoothing
)

// A rateChange puts output j at input position j*in/out, or j*step if out is 0.
//
// Three methods apply one. A ratio of small numbers has few phases, whose taps a polyphase keeps in
// a table. An fftResampler does that for SoX's long filter. Any other ratio goes to interpolate.
type rateChange struct {
	in, out int     // the ratio in its lowest terms, or zeros if it has none that is small
	step    float64 // the inputs for each output
	filter  Filter
}

func newRateChange(from, to int, filter Filter) rateChange {
	common := gcd(from, to)
	return rateChange{from / common, to / common, float64(from) / float64(to), filter}
}

// ResampledLength is torchaudio's length for n samples, which it rounds to float32 on the way.
func ResampledLength(n, from, to int) int {
	if from == to {
		return n
	}
	c := newRateChange(from, to, Sinc)
	return int(math.Ceil(float64(float32(float64(c.out) * float64(n) / float64(c.in)))))
}

// Resample fills dst with src at another rate, as torchaudio's Resample does. src is zero outside itself.
func Resample(dst, src []float32, from, to int) { Sinc.Resample(dst, src, from, to) }

// ResampledLength is the length that n samples get from the filter's own resampler. SoX rounds to the nearest sample.
func (f Filter) ResampledLength(n, from, to int) int {
	if f == SoX {
		return (2*n*to + from) / (2 * from)
	}
	return ResampledLength(n, from, to)
}

// Resample is the function [Resample] with this filter.
func (f Filter) Resample(dst, src []float32, from, to int) {
	c := newRateChange(from, to, f)
	c.run(dst, src)
}

// ChangeSpeed fills dst with src played factor times as fast. src is zero outside itself.
// Multiples of 0.005 are several times faster than other factors.
func ChangeSpeed(dst, src []float32, factor float64, filter Filter) {
	const grid = 200
	c := rateChange{step: factor, filter: filter}
	if steps := math.Round(factor * grid); steps/grid == factor {
		c = newRateChange(int(steps), grid, filter)
	}
	c.run(dst, src)
}

// A resampler has the tables for one rateChange.
type resampler interface {
	run(w *workspace, dst, src []float32)
}

var resamplers Cache[rateChange, resampler]

func newResampler(c rateChange) resampler {
	if c.filter == SoX {
		if byFFT := newFFTResampler(c); byFFT != nil {
			return byFFT
		}
	}
	return newPolyphase(c)
}

func (c *rateChange) run(dst, src []float32) {
	w := borrowWorkspace()
	defer w.release()
	if c.suitsTable() {
		resamplers.Get(*c, newResampler).run(w, dst, src)
	} else {
		c.interpolate(w, dst, src)
	}
	if c.filter == SoX {
		w.rescale(dst, 1, 0, -1, 1)
	}
}

// position returns where output j lies in the input.
func (c *rateChange) position(j int) float64 {
	if c.out == 0 {
		return float64(float64(j) * c.step)
	}
	phase := float64(j%c.out) / float64(c.out)
	if c.filter == Sinc {
		// torchaudio rounds the phase, and models were trained on the result.
		phase = float64(float32(phase))
	}
	return float64(j/c.out*c.in) + float64(phase*float64(c.in))
}

const (
	sincCrossings, sincRolloff   = 6, 0.99
	soxReach, soxCutoff, soxBeta = 100, 0.9568, 12.8
	smoothReach, smoothBeta      = 7, 11
)

var soxWindowPeak, smoothWindowPeak = besselI0(soxBeta), besselI0(smoothBeta)

// reach is the distance, in input samples, from which on a tap is zero.
func (c *rateChange) reach() float64 {
	switch c.filter {
	case SoX:
		return soxReach * max(1, c.step)
	case smoothing:
		return smoothReach
	default:
		return sincCrossings / sincRolloff * max(1, c.step)
	}
}

// tap weighs the input sample at that distance from an output.
func (c *rateChange) tap(distance float64) float64 {
	edge := distance / c.reach()
	if math.Abs(edge) >= 1 {
		return 0
	}
	var cutoff, window float64
	switch arc := math.Sqrt(1 - float64(edge*edge)); c.filter {
	case SoX:
		cutoff, window = soxCutoff/max(1, c.step), besselI0(soxBeta*arc)/soxWindowPeak
	case smoothing:
		cutoff, window = 1, besselI0(smoothBeta*arc)/smoothWindowPeak
	default:
		cutoff, window = sincRolloff/max(1, c.step), (1+math.Cos(math.Pi*edge))/2
	}
	if distance == 0 {
		return cutoff
	}
	return window * math.Sin(math.Pi*cutoff*distance) / (math.Pi * distance)
}

// besselI0 sums the series of the function that shapes Kaiser's window.
func besselI0(x float64) float64 {
	sum, term := 1.0, 1.0
	for k := 1.0; term > sum*1e-16; k++ {
		term = float64(term * (x * x / (4 * k * k)))
		sum += term
	}
	return sum
}
