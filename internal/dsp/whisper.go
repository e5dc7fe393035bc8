package dsp

import (
	"math"
	"slices"
)

// Whisper computes Whisper's log-mel spectrogram.
type Whisper struct{ logMel }

// NewWhisper builds the tables for an FFT of 2 to MaxFFT samples and 1 to MaxBins bins.
func NewWhisper(rate, fftSize, hop, bins int) *Whisper {
	window := make([]float32, roundUp(fftSize, 4))
	for i := range fftSize {
		window[i] = hann32(i, fftSize)
	}
	return &Whisper{logMel{
		framing:  framing{length: fftSize, hop: hop, first: -(fftSize / 2)},
		fftSize:  fftSize,
		window:   window,
		spectrum: newPowerSpectrum(fftSize, false),
		bank:     melFilters{bins: bins, high: float64(rate) / 2}.bank(fftSize, rate, 1.0/powerGain),
		floor:    1e-10,
	}}
}

// Frames is the number of frames in n samples: none if they are too few to mirror.
func (m *Whisper) Frames(n int) int {
	if n <= m.fftSize/2 {
		return 0
	}
	return (n - m.fftSize%2) / m.framing.hop
}

// Compute cuts x, or fills it with zeros, to n samples, and stores Frames(n) rows of Width values in dst.
func (m *Whisper) Compute(dst, x []float32, n int) {
	w := borrowWorkspace()
	defer w.release()
	x, frames, width := x[:min(n, len(x))], m.Frames(n), m.Width()
	// Frames that see only the fill are all alike, so one of them is enough.
	distinct := frames
	if n-len(x) > m.fftSize {
		distinct = min(frames, ceilDiv(len(x)+m.fftSize/2, m.framing.hop)+1)
	}
	dst, rest := dst[:distinct*width], dst[distinct*width:frames*width]
	m.compute(w, dst, x, n)

	// The output is (log10 + 4)/4, and reaches 8 decades below the peak.
	const factor = float32(0.25 / math.Ln10)
	peak := float32(w.largest(dst)*factor) + 1
	w.rescale(dst, factor, 1, peak-2, math.MaxFloat32)
	for len(rest) > 0 {
		rest = rest[copy(rest, dst[len(dst)-width:]):]
	}
}

// largest returns the largest value of x that is not NaN.
func (w *workspace) largest(x []float32) float32 {
	peaks := w.vectors(&w.means, 1)
	for i := range peaks {
		peaks[i] = -math.MaxFloat32
	}
	n := len(x) / w.lanes
	w.maximum(peaks, x, n)
	maximumGo(peaks, x[n*w.lanes:], len(x)-n*w.lanes)
	return slices.Max(peaks)
}
