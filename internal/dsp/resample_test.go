package dsp

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func sinc(t float64) float64 {
	if t == 0 {
		return 1
	}
	return math.Sin(math.Pi*t) / (math.Pi * t)
}

// exactSinc is the output at a position, for inputs that are step times as dense as outputs.
func exactSinc(x []float32, position, step float64) (y float64) {
	c := 0.99 * min(1, 1/step)
	for k := max(0, int(position-6/c)); k < min(len(x), int(position+6/c)+1); k++ {
		if t := c * (float64(k) - position); math.Abs(t) < 6 {
			y += float64(x[k]) * c * sinc(t) * math.Pow(math.Cos(math.Pi*t/12), 2)
		}
	}
	return y
}

func exactSoX(x []float32, position, step float64) (y float64) {
	r := min(1, 1/step)
	for k, v := range x {
		if u := r * (float64(k) - position); math.Abs(u) < 100 {
			y += float64(v) * r * 0.9568 * sinc(0.9568*u) * besselI0(12.8*math.Sqrt(1-u*u/1e4)) / 40803.436175406634
		}
	}
	return min(max(y, -1), 1)
}

func TestResampleFollowsTheFormula(t *testing.T) {
	for _, c := range []struct {
		in, out   int
		tolerance float64
	}{
		{441, 160, 2e-7}, {3, 1, 2e-7}, {1, 2, 2e-7}, {320, 441, 2e-7}, {147, 640, 2e-7}, {256, 1, 2e-7}, {2, 3, 2e-7},
		{44100, 16001, 1e-6}, {15999, 16000, 5e-6}, {4001, 48000, 5e-6},
	} {
		for _, n := range []int{1, 37, 15000} {
			t.Run(fmt.Sprint(c.in, "/", c.out, "/", n), func(t *testing.T) {
				x, want := testSignal(n), make([]float64, ResampledLength(n, c.in, c.out))
				for j := range want {
					phase := float32(float64(j%c.out) / float64(c.out))
					want[j] = exactSinc(x, float64(c.in)*(float64(j/c.out)+float64(phase)), float64(c.in)/float64(c.out))
				}
				got := sameOnAllPaths(t, len(want), func(dst []float32) { Resample(dst, x, 3*c.in, 3*c.out) })
				requireClose(t, got, want, c.tolerance, c.tolerance/4)
			})
		}
	}
}

func TestResampledLength(t *testing.T) {
	for _, c := range []struct{ n, from, to, want int }{
		{0, 44100, 16000, 0}, {1, 44100, 16000, 1}, {441, 44100, 16000, 160}, {442, 44100, 16000, 161},
		{1<<24 + 1, 8000, 8000, 1<<24 + 1},
		{3<<23 + 1, 48000, 16000, 1 << 23}, // float32 loses the last third of a sample.
	} {
		if got := ResampledLength(c.n, c.from, c.to); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestChangeSpeedFollowsTheFormulas(t *testing.T) {
	x := testSignal(2000)
	for i := 500; i < 600; i++ {
		x[i] = 1 // The filters ring past full scale here.
	}
	for filter, exact := range map[Filter]func([]float32, float64, float64) float64{Sinc: exactSinc, SoX: exactSoX} {
		for _, factor := range []float64{0.9, 1.1, 0.925, 0.905, 1.995, 0.5, 10, 0.93711, 1.0731} {
			t.Run(fmt.Sprint(filter, "/", factor), func(t *testing.T) {
				want := make([]float64, int(float64(len(x))/factor))
				for j := range want {
					want[j] = exact(x, float64(j)*factor, factor)
				}
				got := sameOnAllPaths(t, len(want), func(dst []float32) { ChangeSpeed(dst, x, factor, filter) })
				requireClose(t, got, want, 1e-5, 1e-6)
				if clipped := slices.Max(got) == 1; clipped != (filter == SoX) {
					t.Errorf("the peak is %v", slices.Max(got))
				}
			})
		}
	}
}
