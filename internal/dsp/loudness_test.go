package dsp

import (
	"fmt"
	"math"
	"testing"
)

// exactKWeighting runs pyloudnorm's two biquads in float64.
func exactKWeighting(x []float32, rate float64) []float64 {
	y := make([]float64, len(x))
	for i, v := range x {
		y[i] = float64(v)
	}
	biquad := func(b0, b1, b2, a0, a1, a2 float64) {
		var x1, x2, y1, y2 float64
		for i, v := range y {
			y[i] = (b0*v + b1*x1 + b2*x2 - a1*y1 - a2*y2) / a0
			x1, x2, y1, y2 = v, x1, y[i], y1
		}
	}
	a := math.Pow(10, 0.1)
	s, c := math.Sincos(2 * math.Pi * 1500 / rate)
	s *= math.Sqrt(2 * a)
	biquad(a*(a+1+(a-1)*c+s), -2*a*(a-1+(a+1)*c), a*(a+1+(a-1)*c-s), a+1-(a-1)*c+s, 2*(a-1-(a+1)*c), a+1-(a-1)*c-s)
	s, c = math.Sincos(2 * math.Pi * 38 / rate)
	biquad((1+c)/2, -(1 + c), (1+c)/2, 1+s, -2*c, 1-s)
	return y
}

func exactLoudness(channels [][]float32, rate float64) float64 {
	powers := make([]float64, int(math.RoundToEven((float64(len(channels[0]))/rate-0.4)/0.1))+1)
	for channel, x := range channels {
		y := exactKWeighting(x, rate)
		for j := range powers {
			for _, v := range y[int(0.4*(float64(j)/4)*rate):min(len(y), int(0.4*(float64(j)/4+1)*rate))] {
				powers[j] += []float64{1, 1, 1, 1.41, 1.41}[channel] * v * v / (0.4 * rate)
			}
		}
	}
	gated := func(gate float64) float64 {
		var sum, count float64
		for _, power := range powers {
			if -0.691+10*math.Log10(power) > gate {
				sum, count = sum+power, count+1
			}
		}
		return -0.691 + 10*math.Log10(sum/count)
	}
	return gated(max(-70, gated(-70)-10))
}

func TestLoudnessFollowsTheFormulas(t *testing.T) {
	steady := func(_ float64, v float32) float32 { return v }
	for _, c := range []struct {
		name                    string
		rate, samples, channels int
		shape                   func(seconds float64, v float32) float32
	}{
		{"one block", 16000, 6400, 1, steady},
		{"a last block that the audio ends in", 22050, 10300, 1, steady},
		{"samples behind the last block", 11025, 29100, 2, steady},
		{"five channels", 8000, 9000, 5, steady},
		{"a fade through both gates", 16000, 100000, 1, func(s float64, v float32) float32 { return v * float32(math.Pow(10, -0.7*s)) }},
		{"digital silence", 44100, 150000, 1, func(s float64, v float32) float32 { return v * float32(int(s)%2) }},
		{"a whisper on a large offset", 48000, 150000, 1, func(s float64, v float32) float32 { return v/100 + float32(min(s, 0.5)) }},
		{"hum at a high rate", 192000, 200000, 1, func(s float64, _ float32) float32 { return float32(math.Sin(2 * math.Pi * 30 * s)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			channels := make([][]float32, c.channels)
			for i := range channels {
				channels[i] = testSignal(c.samples + i)[:c.samples]
				for j, v := range channels[i] {
					channels[i][j] = c.shape(float64(j)/float64(c.rate), v) / float32(i+1)
				}
			}
			meter := NewLoudnessMeter(c.rate)
			got := sameOnAllPaths(t, 1, func(dst []float32) {
				lufs, ok := meter.Measure(channels...)
				if !ok {
					t.Fatal("there is no loudness")
				}
				dst[0] = float32(lufs)
			})
			requireClose(t, got, []float64{exactLoudness(channels, float64(c.rate))}, 2e-5, 2e-5)
		})
	}
}

func TestShortOrSilentAudioHasNoLoudness(t *testing.T) {
	faint := testSignal(16000)
	Scale(faint, 1e-4, 1)
	for name, channels := range map[string][][]float32{
		"no channel": nil, "one sample short": {testSignal(6399)}, "zeros": {make([]float32, 16000)}, "under the gate": {faint},
	} {
		if lufs, ok := NewLoudnessMeter(16000).Measure(channels...); ok {
			t.Errorf("%s: got %v LUFS", name, lufs)
		}
	}
}

func TestLoudnessIsSaneAtRatesBelowTheFilters(t *testing.T) {
	for _, rate := range []int{1, 76, 1000, 2000, 3000, 3001} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			// The signal's mean square is -16 dB.
			if lufs, ok := NewLoudnessMeter(rate).Measure(testSignal(5000)); !ok || lufs < -25 || lufs > -8 || math.IsNaN(lufs) {
				t.Errorf("got %v LUFS, %v", lufs, ok)
			}
		})
	}
}
