package dsp

import "math"

// A logMel is the logarithm of a mel spectrogram, which Whisper and Mel then scale.
type logMel struct {
	framing  framing
	fftSize  int
	window   []float32
	spectrum powerSpectrum
	bank     *filterBank
	// rootOffset, if it is not 0, is added to the spectrum, of which the square root is then taken.
	rootOffset float32
	// The logarithm is that of a filter's sum plus logOffset, or of floor if that is more.
	logOffset, floor float32
}

// EmptyFilters counts the mel filters that cover no bin of the FFT.
func (m *logMel) EmptyFilters() int { return m.bank.empty }

// Width is the number of values in a frame.
func (m *logMel) Width() int { return m.bank.rows }

// Hop counts the samples from one frame to the next.
func (m *logMel) Hop() int { return m.framing.hop }

// compute fills dst with frames of x followed by zeros, n samples in all.
func (m *logMel) compute(w *workspace, dst, x []float32, n int) {
	width, bins := m.Width(), m.fftSize/2+1
	frames := len(dst) / width
	frame, spectrum := w.vectors(&w.frame, roundUp(m.fftSize, 4)), w.vectors(&w.spectrum, bins)
	for first := 0; first < frames; first += w.lanes {
		rows, stride := m.framing.rows(w, x, n, first, frames-first)
		w.windowRows(frame, rows, m.window, stride, len(m.window)/4)
		clear(frame[m.framing.length*w.lanes:])
		m.spectrum.compute(w, spectrum, frame, m.framing.ahead(w, x, first))
		if m.rootOffset != 0 {
			w.addToAll(spectrum, m.rootOffset)
			w.squareRoot(spectrum, bins)
		}
		bands := m.bank.apply(w, &w.bands, spectrum)
		if m.logOffset != 0 {
			w.addToAll(bands[:width*w.lanes], m.logOffset)
		}
		w.takeLogarithms(bands, m.bank.rows, m.floor)
		w.storeRows(dst[first*width:], bands, width)
	}
}

// MelOptions describe a mel spectrogram. Where they are zero, it is the one that librosa makes from magnitudes.
// The caller checks those that do not depend on the rate.
type MelOptions struct {
	Rate, FFTSize, WindowLength, Hop, Bins int
	// Preemphasis is the share of the sample before that is first subtracted from each.
	Preemphasis float64
	// Center puts the middle of frame t, and not its start, at sample t*Hop. Without it,
	// PadOverlap puts that middle halfway between t*Hop and (t+1)*Hop.
	Center, PadOverlap bool
	// PadWithZeros has zeros beyond the ends of the signal, and not its mirror image.
	PadWithZeros  bool
	DropLastFrame bool
	// SymmetricWindow makes the Hann window end at 0, and not one sample short of it.
	SymmetricWindow bool
	// UsePower filters squared magnitudes. Without it, MagnitudeOffset is added under each magnitude's root.
	UsePower        bool
	MagnitudeOffset float64
	// HighFreq counts down from half the rate unless it is positive.
	LowFreq, HighFreq float64
	// HTKScale spaces the filters on HTK's scale and not on Slaney's. UnitPeaks gives them equal peaks and not equal areas.
	HTKScale, UnitPeaks bool
	// The logarithm is that of max(v + LogOffset, LogFloor). One of the two must be a normal float32.
	LogOffset, LogFloor float64
	// Decibels gives (20 log10 v + 80)/100, clipped to [0, 1], in place of ln v.
	Decibels bool
}

// padding is the number of samples that are added at each end. It is negative if frames leave gaps.
func (o *MelOptions) padding() int {
	switch {
	case o.Center:
		return o.FFTSize / 2
	case o.PadOverlap:
		return (o.FFTSize - o.Hop) / 2
	default:
		return 0
	}
}

// Mel computes the log-mel spectrograms of speech synthesis, and of NeMo.
type Mel struct {
	logMel
	options MelOptions
}

// NewMel builds the tables. It fails if the options do not suit the rate.
func NewMel(o MelOptions) (*Mel, error) {
	high, err := highEdge(o.Rate, o.LowFreq, min(o.HighFreq, float64(o.Rate)/2))
	if err != nil {
		return nil, err
	}
	// As in librosa, filters may reach past half the rate, where they are empty.
	filters := melFilters{bins: o.Bins, low: o.LowFreq, high: max(high, o.HighFreq), htkScale: o.HTKScale, unitPeaks: o.UnitPeaks}
	window, period := make([]float32, roundUp(o.WindowLength, 4)), o.WindowLength
	if o.SymmetricWindow {
		period--
	}
	for i := range o.WindowLength {
		window[i] = float32((1 - math.Cos(2*math.Pi*float64(i)/float64(period))) / 2)
	}
	gain, rootOffset := 1.0/powerGain, float32(0)
	if !o.UsePower {
		gain, rootOffset = math.Sqrt(gain), float32(powerGain*o.MagnitudeOffset)
	}
	// The zeros in front of a short window only turn phases, so they go behind it.
	first := (o.FFTSize-o.WindowLength)/2 - o.padding()
	return &Mel{options: o, logMel: logMel{
		framing:    framing{length: o.WindowLength, hop: o.Hop, first: first, zeros: o.PadWithZeros},
		fftSize:    o.FFTSize,
		window:     window,
		spectrum:   newPowerSpectrum(o.FFTSize, !o.UsePower && rootOffset == 0),
		bank:       filters.bank(o.FFTSize, o.Rate, gain),
		rootOffset: rootOffset,
		logOffset:  float32(o.LogOffset),
		floor:      float32(o.LogFloor),
	}}, nil
}

// Frames is the number of frames in n samples.
func (m *Mel) Frames(n int) int {
	padded := n + 2*m.options.padding()
	if n == 0 || padded < m.fftSize {
		return 0
	}
	hops := (padded - m.fftSize) / m.framing.hop
	if m.options.DropLastFrame {
		return hops
	}
	return hops + 1
}

// Compute stores Frames(len(x)) rows of Width values in dst.
func (m *Mel) Compute(dst, x []float32) {
	w := borrowWorkspace()
	defer w.release()
	dst = dst[:m.Frames(len(x))*m.Width()]
	if m.options.Preemphasis != 0 && len(x) > 0 {
		emphasized := w.sources[0].floats(len(x))
		copy(emphasized, x)
		AddScaled(emphasized[1:], x[:len(x)-1], float32(-m.options.Preemphasis))
		x = emphasized
	}
	m.compute(w, dst, x, len(x))
	if m.options.Decibels {
		w.rescale(dst, 0.2/math.Ln10, 0.8, 0, 1)
	}
}
