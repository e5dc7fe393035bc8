package dsp

import "math"

// MaxRateRatio is the most by which [Resample] changes a rate, either way.
const MaxRateRatio = 256

// Filter is a low-pass filter for changing speed.
type Filter uint8

const (
	// Sinc is torchaudio's: a Hann window over six zero crossings a side.
	Sinc Filter = iota
	// SoX follows SoX's default quality, with 200 taps, and clips its output to [-1, 1].
	SoX
	// smoothing interpolates a signal that fills only the lower half of its band.
	smoothing
)

// A conversion puts output j at input position j*in/out, or j*step if out is 0.
type conversion struct {
	in, out int
	step    float64
	filter  Filter
}

func newConversion(from, to int, filter Filter) conversion {
	common := gcd(from, to)
	return conversion{from / common, to / common, float64(from) / float64(to), filter}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// ResampledLength is torchaudio's length for n samples, which it rounds to float32 on the way.
func ResampledLength(n, from, to int) int {
	if from == to {
		return n
	}
	c := newConversion(from, to, Sinc)
	return int(math.Ceil(float64(float32(float64(c.out) * float64(n) / float64(c.in)))))
}

// Resample fills dst with src at another rate, as torchaudio's Resample does. src is zero outside itself.
func Resample(dst, src []float32, from, to int) {
	c := newConversion(from, to, Sinc)
	c.run(dst, src)
}

// ChangeSpeed fills dst with src played factor times as fast. src is zero outside itself.
// Multiples of 0.005 are several times faster than other factors.
func ChangeSpeed(dst, src []float32, factor float64, filter Filter) {
	const grid = 200
	c := conversion{step: factor, filter: filter}
	if steps := math.Round(factor * grid); steps/grid == factor {
		c = newConversion(int(steps), grid, filter)
	}
	c.run(dst, src)
}

// A table resamples by one fixed ratio.
type table interface {
	run(w *workspace, dst, src []float32)
}

var tables Cache[conversion, table]

func newTable(c conversion) table {
	if c.filter == SoX {
		if sharp := newSharpFilter(c); sharp != nil {
			return sharp
		}
	}
	return newPolyphase(c)
}

func (c *conversion) run(dst, src []float32) {
	w := borrowWorkspace()
	defer w.release()
	if c.suitsTable() {
		tables.Get(*c, newTable).run(w, dst, src)
	} else {
		c.interpolate(w, dst, src)
	}
	if c.filter == SoX {
		w.rescale(dst, 1, 0, -1, 1)
	}
}

// position returns where output j lies in the input.
func (c *conversion) position(j int) float64 {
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
func (c *conversion) reach() float64 {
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
func (c *conversion) tap(distance float64) float64 {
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

func besselI0(x float64) float64 {
	sum, term := 1.0, 1.0
	for k := 1.0; term > sum*1e-16; k++ {
		term = float64(term * (x * x / (4 * k * k)))
		sum += term
	}
	return sum
}
