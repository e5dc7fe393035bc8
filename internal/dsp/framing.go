package dsp

import "math"

// A framing cuts a signal into frames, and mirrors the signal where they reach past it.
type framing struct {
	length, hop int
	// first is where frame 0 starts.
	first int
	// repeatEdge says that the mirror lies beyond the edge sample, and not on it.
	repeatEdge bool
	// zeros says that there is no mirror, and that the signal is zero outside itself.
	zeros bool
}

// rows returns the frames from index frame on, one for each lane, as rows that
// lie stride apart. Each can be read to the next multiple of four samples. The
// signal is x followed by zeros, n in all. Rows from count on hold anything.
func (f framing) rows(w *workspace, x []float32, n, frame, count int) (rows []float32, stride int) {
	start, padded := f.first+frame*f.hop, roundUp(f.length, 4)
	if end := start + (w.lanes-1)*f.hop + padded; start >= 0 && end <= len(x) {
		return x[start:end], f.hop
	}
	rows = w.vectors(&w.input, padded)
	clear(rows)
	for lane := range min(count, w.lanes) {
		f.copyFrame(rows[lane*padded:][:f.length], x, n, start+lane*f.hop)
	}
	return rows, padded
}

// ahead returns the samples that the next rows will add to those from index frame on.
func (f framing) ahead(w *workspace, x []float32, frame int) []float32 {
	start := min(max(f.first+(frame+w.lanes-1)*f.hop+f.length, 0), len(x))
	return x[start:min(start+w.lanes*f.hop, len(x))]
}

// copyFrame fills dst, which holds zeros, with the signal from start on.
func (f framing) copyFrame(dst, x []float32, n, start int) {
	before, inside := min(max(-start, 0), len(dst)), min(max(n-start, 0), len(dst))
	if start+before >= 0 && start+before < len(x) {
		copy(dst[before:], x[start+before:])
	}
	if f.zeros {
		return
	}
	for _, outside := range [2][2]int{{0, before}, {inside, len(dst)}} {
		for i := outside[0]; i < outside[1]; i++ {
			if at := f.mirror(start+i, n); at < len(x) {
				dst[i] = x[at]
			}
		}
	}
}

// mirror folds a position into [0, n).
func (f framing) mirror(at, n int) int {
	if n == 1 {
		return 0
	}
	gap := 0
	if f.repeatEdge {
		gap = 1
	}
	for at < 0 || at >= n {
		if at < 0 {
			at = -at - gap
		} else {
			at = 2*(n-1) + gap - at
		}
	}
	return at
}

// KaldiWindows names the windows that [FbankOptions] can have.
var KaldiWindows = []string{"povey", "hanning", "hamming", "blackman", "rectangular"}

// cosine32 is cos(2 pi i/period), with the angle rounded to float32 as torch rounds it.
func cosine32(i, period int) float32 {
	return float32(math.Cos(float64(float32(float32(2*math.Pi/float64(period)) * float32(i)))))
}

func hann32(i, period int) float32 { return 0.5 - float32(0.5*cosine32(i, period)) }

// kaldiWindow returns a window as torchaudio rounds it, filled with zeros to a multiple of four.
func kaldiWindow(name string, length int, blackman float64) []float32 {
	window, period := make([]float32, roundUp(length, 4)), length-1
	for i := range length {
		switch name {
		case "povey":
			if hann := hann32(i, period); hann > 0 {
				window[i] = float32(exp(float64(float32(0.85)) * math.Log(float64(hann))))
			}
		case "hanning":
			window[i] = hann32(i, period)
		case "hamming":
			window[i] = 0.54 - float32(0.46*cosine32(i, period))
		case "blackman":
			window[i] = float32(blackman) - float32(0.5*cosine32(i, period)) + float32(float32(0.5-blackman)*cosine32(2*i, period))
		default:
			window[i] = 1
		}
	}
	return window
}
