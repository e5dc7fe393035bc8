package dsp

import (
	"math"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// ditherNoise returns the noise of some frames, one after another.
func ditherNoise(t *testing.T, frames, length int, deviation float64) []float64 {
	return widen(sameOnAllPaths(t, frames*length, func(dst []float32) {
		w, noise := borrowWorkspace(), rng.New(7)
		defer w.release()
		for first := 0; first < frames; first += w.lanes {
			frame := w.vectors(&w.frame, length+ditherOverrun)
			clear(frame)
			w.addDither(frame, length, float32(deviation), &noise)
			w.storeRows(dst[first*length:], frame, length)
		}
	}))
}

func TestDitherIsIndependentAndNormal(t *testing.T) {
	const frames, length, deviation = 1024, 400, 0.5
	noise := ditherNoise(t, frames, length, deviation)
	n := float64(len(noise))
	for i := range noise {
		noise[i] /= deviation
	}
	// Each average must be within 4.5 standard errors of its expectation.
	check := func(name string, lag int, want, variance float64, term func(a, b float64) float64) {
		sum := 0.0
		for i, a := range noise {
			sum += term(a, noise[(i+lag)%len(noise)])
		}
		if within := math.Abs(sum/n-want) < 4.5*math.Sqrt(variance/n); !within {
			t.Errorf("%s at lag %d averages %g, want %g", name, lag, sum/n, want)
		}
	}
	check("x", 0, 0, 1, func(a, _ float64) float64 { return a })
	check("x^2", 0, 1, 2, func(a, _ float64) float64 { return a * a })
	check("x^4", 0, 3, 96, func(a, _ float64) float64 { return a * a * a * a })
	for _, lag := range []int{1, 2, 3, 4, 5, 6, length - 160, length, 8 * length} {
		check("xy", lag, 0, 1, func(a, b float64) float64 { return a * b })
		check("(x^2-1)(y^2-1)", lag, 0, 4, func(a, b float64) float64 { return (a*a - 1) * (b*b - 1) })
	}
	slices.Sort(noise)
	for i, v := range noise {
		if gap := math.Abs(math.Erfc(-v/math.Sqrt2)/2 - float64(i)/n); gap > 1.95/math.Sqrt(n) {
			t.Fatalf("the distribution is %g from the normal one at %g", gap, v)
		}
	}
	if noise[0] > -4 || noise[len(noise)-1] < 4 {
		t.Errorf("the tails end at %g and %g", noise[0], noise[len(noise)-1])
	}
}

func TestDitherFollowsItsKeyAndIsFreshInEachFrame(t *testing.T) {
	o, silence := kaldiOptions(), make([]float32, 8000)
	o.Dither, o.UseEnergy, o.RemoveDC = 2, true, false
	first := computeFbank(t, o, silence, 1)
	if !slices.Equal(first, computeFbank(t, o, silence, 1)) || slices.Equal(first, computeFbank(t, o, silence, 2)) {
		t.Error("the noise must depend on the key and on nothing else")
	}
	seen := map[float32]bool{}
	for row := range slices.Chunk(first, o.Bins+1) {
		if want := math.Log(400 * o.Dither * o.Dither); seen[row[0]] || math.Abs(float64(row[0])-want) > 0.3 {
			t.Errorf("a frame's log energy is %v, want a new value near %.2f", row[0], want)
		}
		seen[row[0]] = true
	}
}

func TestDitherAddsNoiseOfItsDeviationToEverySample(t *testing.T) {
	const deviation = 0.01
	x := testSignal(100_003)
	noise := sameOnAllPaths(t, len(x), func(dst []float32) { Dither(dst, x, deviation, 5) })
	AddScaled(noise, x, -1)
	for start := 0; start < len(x); start += 10_001 {
		part := noise[start:min(start+10_001, len(x))]
		if got := math.Sqrt(LevelOf(part).Energy / float64(len(part))); math.Abs(got/deviation-1) > 0.035 {
			t.Errorf("from sample %d on, the deviation is %g", start, got)
		}
	}
}
