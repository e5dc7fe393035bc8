package featurize

import (
	"math"
	"testing"
)

const specDraws = 20_000

// drawOnRamp runs a stage many times on frames whose values count from 1, frame by frame.
func drawOnRamp(t *testing.T, name string, options map[string]any, length, width int, each func(v *Value)) {
	t.Helper()
	p, err := New(Options{Inputs: []Column{{Name: featuresValue, Kind: Frames}}, Stages: []StageSpec{{Name: name, Options: options}}, Train: true})
	if err != nil {
		t.Fatal(err)
	}
	r := p.NewRow()
	v := &r.Values[0]
	for r.Occurrence = range specDraws {
		v.Shape = Shape{Length: length, Width: width}
		if err := p.Predict(r); err != nil {
			t.Fatal(err)
		}
		predicted := v.Length
		v.Length = length
		for i := range v.SizeFloats() {
			v.Floats[i] = float32(1 + i/width)
		}
		if err := p.Apply(r); err != nil || v.Length != predicted || len(v.Floats) != predicted*width {
			t.Fatalf("made %d frames, predicted %d: %v", v.Length, predicted, err)
		}
		each(v)
	}
}

// requireShares allows each outcome 4.5 standard deviations, and no outcome beside those wanted.
func requireShares[K comparable](t *testing.T, counts map[K]int, want map[K]float64) {
	t.Helper()
	draws := 0.0
	for outcome, count := range counts {
		draws += float64(count)
		if want[outcome] == 0 {
			t.Errorf("%v was drawn, but is out of range", outcome)
		}
	}
	if draws < 1000 {
		t.Fatalf("%g draws are too few to tell their shares", draws)
	}
	for outcome, share := range want {
		if mean := draws * share; math.Abs(float64(counts[outcome])-mean) > 4.5*math.Sqrt(mean)+1e-6 {
			t.Errorf("%v was drawn %d times, want about %.0f", outcome, counts[outcome], mean)
		}
	}
}

func TestSpecAugMasksStartAnywhereAndAreCutAtTheEdge(t *testing.T) {
	const size, widest = 8, 3
	want := map[[2]int]float64{}
	for start := range size {
		for width := 1; width <= widest; width++ {
			want[[2]int{start, min(width, size-start)}] += 1.0 / size / widest
		}
	}
	for stride, options := range map[int]map[string]any{
		size: {"time_masks": 1, "freq_masks": 0, "max_frames": widest},
		1:    {"time_masks": 0, "freq_masks": 1, "max_bins": widest},
	} {
		counts := map[[2]int]int{}
		drawOnRamp(t, "spec_aug", options, size, size, func(v *Value) {
			start, zeros := size, 0
			for i, value := range v.Floats {
				if value == 0 {
					start, zeros = min(start, i/stride%size), zeros+1
				}
			}
			counts[[2]int{start, zeros / size}]++
		})
		requireShares(t, counts, want)
	}
}

func TestSpecSubCopiesEarlierFramesAsTheyWere(t *testing.T) {
	const length, widest = 4, 2
	want := map[[length]float32]float64{}
	var spread func(frames [length]float32, share float64, left int)
	spread = func(frames [length]float32, share float64, left int) {
		if left == 0 {
			want[frames] += share
			return
		}
		for choice := range length * widest {
			start, width := choice/widest, 1+choice%widest
			for back := range start + 1 {
				next := frames
				for frame := start; frame < min(start+width, length); frame++ {
					next[frame] = float32(1 + frame - back)
				}
				spread(next, share/length/widest/float64(start+1), left-1)
			}
		}
	}
	spread([length]float32{1, 2, 3, 4}, 1, 2)
	counts := map[[length]float32]int{}
	drawOnRamp(t, "spec_sub", map[string]any{"count": 2, "max_frames": widest}, length, 1, func(v *Value) {
		counts[[length]float32(v.Floats)]++
	})
	requireShares(t, counts, want)
}

func TestSpecTrimNeverDropsHalf(t *testing.T) {
	counts := map[float32]int{}
	drawOnRamp(t, "spec_trim", map[string]any{"max_frames": 5}, 8, 2, func(v *Value) { counts[v.Floats[len(v.Floats)-1]]++ })
	requireShares(t, counts, map[float32]float64{7: 0.2, 6: 0.2, 5: 0.2, 8: 0.4})
}
