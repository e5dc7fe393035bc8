package dsp

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// Epsilon is Kaldi's floor under a logarithm.
const Epsilon = 0x1p-23

// FbankOptions mean what they do in Kaldi. The caller checks those that do not depend on the rate.
type FbankOptions struct {
	Rate int
	// FrameLength and FrameShift count samples.
	FrameLength, FrameShift int
	SnipEdges               bool
	RoundToPowerOfTwo       bool

	// Scale multiplies the samples first.
	Scale, Dither, Preemphasis float64
	RemoveDC                   bool
	Window                     string
	BlackmanCoefficient        float64

	Bins int
	// HighFreq and VTLNHigh count down from half the rate unless they are positive.
	LowFreq, HighFreq           float64
	VTLNWarp, VTLNLow, VTLNHigh float64
	UsePower, UseLog            bool
	LogFloor                    float64

	// Cepstra, if not 0, turns the bins into that many MFCCs.
	Cepstra int
	Lifter  float64

	UseEnergy, RawEnergy    bool
	EnergyFloor             float64
	HTKCompat, SubtractMean bool
}

// Fbank computes Kaldi's filter bank energies or MFCCs.
//
// Each lane takes one frame through these steps: scale, dither, subtract the mean, pre-emphasise,
// window, FFT, mel filters, logarithm and, for MFCCs, a cosine transform.
type Fbank struct {
	options  FbankOptions
	framing  framing
	fftSize  int
	window   []float32
	spectrum powerSpectrum
	// emphasized, if it is not nil, is a faster way to the same spectrum.
	emphasized *emphasizedSpectrum
	// dct is nil unless the output is MFCCs.
	mel, dct *filterBank
}

// NewFbank builds the tables. It fails if the options do not suit the rate.
func NewFbank(o FbankOptions) (*Fbank, error) {
	f := &Fbank{options: o, fftSize: o.FrameLength, framing: framing{length: o.FrameLength, hop: o.FrameShift, repeatEdge: true}}
	switch {
	case o.FrameLength < 2 || o.FrameLength > MaxFFT:
		return nil, fmt.Errorf("a frame has %d samples, but must have from 2 to %d", o.FrameLength, MaxFFT)
	case o.FrameShift < 1:
		return nil, fmt.Errorf("the frame shift is %d samples, but must be at least 1", o.FrameShift)
	case o.RoundToPowerOfTwo:
		f.fftSize = 1 << bits.Len(uint(o.FrameLength-1))
	case o.FrameLength%2 == 1:
		return nil, fmt.Errorf("a frame has %d samples, but must have an even number unless it is rounded to a power of two", o.FrameLength)
	}
	if !o.SnipEdges {
		f.framing.first = o.FrameShift/2 - o.FrameLength/2
	}
	high, err := highEdge(o.Rate, o.LowFreq, o.HighFreq)
	if err != nil {
		return nil, err
	}
	warp, err := o.vtlnWarp(high)
	if err != nil {
		return nil, err
	}
	gain := float32(1.0 / powerGain)
	if !o.UsePower {
		gain = float32(1 / math.Sqrt(powerGain))
	}
	f.mel = kaldiBank(o.Bins, f.fftSize, o.Rate, o.LowFreq, high, warp, gain)
	f.window = kaldiWindow(o.Window, o.FrameLength, o.BlackmanCoefficient)
	f.spectrum = newPowerSpectrum(f.fftSize, !o.UsePower)
	if !o.UseEnergy || o.RawEnergy {
		f.emphasized = newEmphasizedSpectrum(f.spectrum, f.window)
	}
	if o.Cepstra > 0 {
		f.dct = newFilterBank(o.Cepstra, o.Bins, o.cepstralWeight)
	}
	return f, nil
}

// highEdge returns the top of a mel bank, which counts down from half the rate unless it is positive.
func highEdge(rate int, low, high float64) (float64, error) {
	nyquist := float64(rate) / 2
	if high <= 0 {
		high += nyquist
	}
	if low < 0 || low >= high || high > nyquist {
		return 0, fmt.Errorf("the filters go from %g to %g Hz, but must rise and stay between 0 and %g", low, high, nyquist)
	}
	return high, nil
}

// vtlnWarp returns Kaldi's warp of the filters' corners, which has three straight pieces, or nil for none.
func (o *FbankOptions) vtlnWarp(high float64) (func(hz float64) float64, error) {
	if o.VTLNWarp == 1 {
		return nil, nil
	}
	low, top := o.LowFreq, o.VTLNHigh
	if top < 0 {
		top += float64(o.Rate) / 2
	}
	lowKnee, highKnee := o.VTLNLow*max(1, o.VTLNWarp), top*min(1, o.VTLNWarp)
	if o.VTLNLow <= low || top >= high || lowKnee >= highKnee {
		return nil, fmt.Errorf("the VTLN warp bends at %g and %g Hz, which must rise and lie inside the filters' %g to %g Hz",
			lowKnee, highKnee, low, high)
	}
	return func(hz float64) float64 {
		switch {
		case hz < lowKnee:
			return low + (hz-low)*(lowKnee/o.VTLNWarp-low)/(lowKnee-low)
		case hz < highKnee:
			return hz / o.VTLNWarp
		default:
			return high + (hz-high)*(high-highKnee/o.VTLNWarp)/(high-highKnee)
		}
	}, nil
}

// cepstralWeight is the orthonormal DCT with the lifter folded in.
func (o *FbankOptions) cepstralWeight(c, bin int) float32 {
	weight := math.Sqrt(2/float64(o.Bins)) * math.Cos(math.Pi*float64(c)*(float64(bin)+0.5)/float64(o.Bins))
	if c == 0 && !o.HTKCompat {
		weight /= math.Sqrt2
	}
	if o.Lifter != 0 {
		weight *= 1 + float64(o.Lifter/2*math.Sin(math.Pi*float64(c)/o.Lifter))
	}
	return float32(weight)
}

// EmptyFilters counts the mel filters that cover no bin of the FFT.
func (f *Fbank) EmptyFilters() int { return f.mel.empty }

// Hop counts the samples from one frame to the next.
func (f *Fbank) Hop() int { return f.framing.hop }

// Width is the number of values in a frame.
func (f *Fbank) Width() int {
	switch {
	case f.dct != nil:
		return f.dct.rows
	case f.options.UseEnergy:
		return f.mel.rows + 1
	default:
		return f.mel.rows
	}
}

// Frames is the number of frames in n samples: none if they do not fill one.
func (f *Fbank) Frames(n int) int {
	switch length, hop := f.framing.length, f.framing.hop; {
	case n < length:
		return 0
	case f.options.SnipEdges:
		return 1 + (n-length)/hop
	default:
		return (n + hop/2) / hop
	}
}

// Compute stores Frames(len(x)) rows of Width values in dst. The key decides the dither.
func (f *Fbank) Compute(dst, x []float32, key uint64) {
	w := borrowWorkspace()
	defer w.release()
	frames, width := f.Frames(len(x)), f.Width()
	dst = dst[:frames*width]
	noise := rng.New(key)
	for first := 0; first < frames; first += w.lanes {
		rows, stride := f.framing.rows(w, x, len(x), first, frames-first)
		frame := w.vectors(&w.frame, f.fftSize+ditherOverrun)
		f.loadFrames(w, frame, rows, stride)
		if f.options.Dither != 0 {
			w.addDither(frame, f.framing.length, float32(f.options.Dither), &noise)
		}
		spectrum, energy := f.spectrumAndEnergy(w, frame, f.framing.ahead(w, x, first))
		w.storeRows(dst[first*width:], f.placeEnergy(w, f.filter(w, spectrum), energy), width)
	}
	if f.options.SubtractMean {
		subtractColumnMeans(dst, width)
	}
}

// loadFrames puts one scaled row into each lane of frame, and leaves their means in the workspace.
func (f *Fbank) loadFrames(w *workspace, frame, rows []float32, stride int) {
	quads, overlapQuads := ceilDiv(f.framing.length, 4), 0
	if stride%4 == 0 && stride/4 < quads {
		quads, overlapQuads = stride/4, quads-stride/4
	}
	w.framesToLanes(frame, rows, stride, quads, overlapQuads, float32(f.options.Scale), w.vectors(&w.means, 1), float32(f.framing.length))
}

// spectrumAndEnergy uses the frames up. It returns their spectra, and their log energy if that is wanted.
func (f *Fbank) spectrumAndEnergy(w *workspace, frame, ahead []float32) (spectrum, energy []float32) {
	o, length := &f.options, f.framing.length
	padding := frame[length*w.lanes:]
	if f.emphasized != nil {
		padding = padding[:(f.emphasized.reach()-length)*w.lanes]
	}
	clear(padding)
	mean := w.vectors(&w.means, 1)
	if !o.RemoveDC {
		clear(mean)
	} else if o.Dither != 0 || length%4 != 0 { // Or else framesToLanes has left it there.
		w.mean(mean, frame, ceilDiv(length, 4), float32(length))
	}
	if o.UseEnergy && o.RawEnergy {
		energy = f.logEnergy(w, frame, mean)
	}
	spectrum = w.vectors(&w.spectrum, f.fftSize/2+1)
	if f.emphasized != nil {
		f.emphasized.compute(w, spectrum, frame, mean, ahead, float32(o.Preemphasis))
		return spectrum, energy
	}
	w.emphasize(frame, mean, f.window, len(f.window)/4, float32(o.Preemphasis))
	if o.UseEnergy && !o.RawEnergy {
		clear(mean)
		energy = f.logEnergy(w, frame, mean)
	}
	f.spectrum.compute(w, spectrum, frame, ahead)
	return spectrum, energy
}

// logEnergy returns one vector: the logarithm of the sum of (frame - mean)^2.
func (f *Fbank) logEnergy(w *workspace, frame, mean []float32) []float32 {
	energy := w.vectors(&w.energies, logGroup)
	w.energy(energy, frame, mean, f.framing.length)
	w.takeLogarithms(energy, 1, float32(max(Epsilon, f.options.EnergyFloor)))
	return energy[:w.lanes]
}

// filter turns spectra into mel bands, or into cepstra.
func (f *Fbank) filter(w *workspace, spectrum []float32) []float32 {
	bands := f.mel.apply(w, &w.bands, spectrum)
	if f.options.UseLog {
		w.takeLogarithms(bands, f.mel.rows, float32(f.options.LogFloor))
	}
	if f.dct != nil {
		return f.dct.apply(w, &w.cepstra, bands)
	}
	return bands
}

// placeEnergy puts the energy, if there is one, in the first column, which HTK has last.
func (f *Fbank) placeEnergy(w *workspace, columns, energy []float32) []float32 {
	last := (f.Width() - 1) * w.lanes
	switch {
	case f.dct != nil:
		copy(columns, energy)
		if f.options.HTKCompat {
			copy(columns[last+w.lanes:], columns[:w.lanes])
			return columns[w.lanes:]
		}
	case f.options.HTKCompat:
		copy(columns[last:], energy)
	case energy != nil:
		copy(columns[w.lanes:], columns[:last])
		copy(columns, energy)
	}
	return columns
}

func subtractColumnMeans(rows []float32, width int) {
	var room [MaxBins + 1]float64
	means, count := room[:width], float64(len(rows)/width)
	for rest := rows; len(rest) > 0; rest = rest[width:] {
		for i, v := range rest[:width] {
			means[i] += float64(v)
		}
	}
	for i := range means {
		means[i] /= count
	}
	for rest := rows; len(rest) > 0; rest = rest[width:] {
		for i, mean := range means {
			rest[i] -= float32(mean)
		}
	}
}
