package dsp

import "math"

// KaldiWindows names the windows that [FbankOptions] can have.
var KaldiWindows = []string{"povey", "hanning", "hamming", "blackman", "rectangular"}

// cosine32 is cos(2 pi i/period), with the angle rounded to float32 as torch rounds it.
func cosine32(i, period int) float32 {
	return float32(math.Cos(float64(float32(float32(2*math.Pi/float64(period)) * float32(i)))))
}

func hann32(i, period int) float32 { return 0.5 - float32(0.5*cosine32(i, period)) }

// kaldiWindow is filled with zeros to a multiple of four.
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
