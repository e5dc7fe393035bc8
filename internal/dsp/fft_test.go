package dsp

import (
	"fmt"
	"slices"
	"testing"
)

func TestPowerSpectrumOfAnySize(t *testing.T) {
	sizes := []int{250, 400, 401, 486, 512, 551, 600, 1024, 1031, 1102}
	for n := 2; n <= 64; n++ {
		sizes = append(sizes, n)
	}
	for _, n := range sizes {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			x, spectrum := testSignal(n), newPowerSpectrum(n, false)
			got := sameOnAllPaths(t, n/2+1, func(dst []float32) {
				w := borrowWorkspace()
				defer w.release()
				frame, power := w.vectors(&w.frame, n), w.vectors(&w.spectrum, len(dst))
				for i := range frame {
					frame[i] = x[i/w.lanes]
				}
				spectrum.compute(w, power, frame, x)
				for k := range dst {
					dst[k] = power[(k+1)*w.lanes-1] / powerGain
				}
			})
			want := exactPower(widen(x), n)
			requireClose(t, got, want, 1e-6*slices.Max(want), 3e-7*slices.Max(want))
		})
	}
}

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}
