package featurize

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// maskedRun returns the first step and the number of steps, each of stride values, at which a square of that size holds fill.
func maskedRun(v *Value, size, stride int, fill float32) [2]int {
	start, filled := size, 0
	for i, value := range v.Floats {
		if value == fill {
			start, filled = min(start, i/stride%size), filled+1
		}
	}
	return [2]int{start, filled / size}
}

func TestNeMoDrawsAWidthAndThenAStartInside(t *testing.T) {
	const size = 8
	for _, c := range []struct {
		name    string
		options map[string]any
		stride  int
		limit   float64
	}{
		{"frames", map[string]any{"time_masks": 1, "time_width": 4}, size, 4},
		{"a share of the frames", map[string]any{"time_masks": 1, "time_width": 0.3}, size, 2.4},
		{"bins", map[string]any{"freq_masks": 1, "freq_width": 3}, 1, 3},
		{"wider than the features", map[string]any{"freq_masks": 1}, 1, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := map[[2]int]float64{{size, 0}: 1 / c.limit}
			for width := 1; float64(width) < c.limit; width++ {
				share, starts := min(1, c.limit-float64(width))/c.limit, max(1, size-width)
				for start := range starts {
					want[[2]int{start, min(width, size)}] += share / float64(starts)
				}
			}
			c.options["preset"], c.options["mask_value"] = "nemo", -7
			counts := map[[2]int]int{}
			drawOnRamp(t, "spec_aug", c.options, size, size, func(v *Value) { counts[maskedRun(v, size, c.stride, -7)]++ })
			requireShares(t, counts, want)
		})
	}
}

func TestLhotseMasksAtMostItsShareOfTheFrames(t *testing.T) {
	width := 100.0
	s := &specAug{TimeMasks: 10, TimeWidth: &width, MaxTimeShare: 0.15}
	for frames, want := range map[int]maskRuns{
		1: {count: 1}, 6: {count: 1}, 7: {count: 1, limit: 1}, 666: {count: 1, limit: 99}, 667: {count: 2, limit: 50},
		1500: {count: 3, limit: 75}, 6001: {count: 10, limit: 90}, 50_000: {count: 10, limit: 100},
	} {
		if got := s.frameRuns(frames); got != want {
			t.Errorf("%d frames: got %+v, want %+v", frames, got, want)
		}
	}
}

func TestLhotseWarpsAndMasksByTwoChances(t *testing.T) {
	const frames, most = 8, 2
	ramp := []float32{1, 2, 3, 4, 5, 6, 7, 8}
	// The frames tell the move, except that all moves by 0 leave them as they are.
	type outcome struct {
		frames [frames]float32
		masked bool
	}
	want, taps := map[outcome]float64{}, new(cubicTaps)
	add := func(moved [frames]float32, share float64) {
		want[outcome{moved, true}] += share * 0.9 / 2
		want[outcome{moved, false}] += share * (0.1 + 0.9/2)
	}
	add([frames]float32(ramp), 0.1)
	for from := most + 1; from < frames-most; from++ {
		for to := from - most; to <= from+most; to++ {
			var moved [frames]float32
			taps.stretch(moved[:to], ramp[:from], 1, (*cubicTaps).centreAsTorch)
			taps.stretch(moved[to:], ramp[from:], 1, (*cubicTaps).centreAsTorch)
			add(moved, 0.9/(frames-2*most-1)/(2*most+1))
		}
	}
	// Half of the runs are empty, and the others cover the first of two bins.
	options := map[string]any{"preset": "lhotse", "time_warp": most, "time_masks": 0, "freq_masks": 1, "freq_width": 2}
	counts := map[outcome]int{}
	drawOnRamp(t, "spec_aug", options, frames, 2, func(v *Value) {
		got, mean := outcome{masked: v.Floats[0] != v.Floats[1]}, 0.0
		for i := range frames {
			got.frames[i] = v.Floats[2*i+1]
			mean += float64(got.frames[i]) / frames
		}
		if got.masked && math.Abs(float64(v.Floats[0])-mean) > 1e-6 {
			t.Fatalf("the mask is %v, but the warped frames' mean is %v", v.Floats[0], mean)
		}
		counts[got]++
	})
	requireShares(t, counts, want)

	drawOnRamp(t, "spec_aug", map[string]any{"preset": "lhotse", "time_warp": most, "mask_probability": 0}, 2*most+1, 1, func(v *Value) {
		if !slices.Equal(v.Floats, ramp[:2*most+1]) {
			t.Fatalf("too few frames to warp became %v", v.Floats)
		}
	})
}

func TestSpecAugRefusesOptionsThatWouldNotCount(t *testing.T) {
	for want, options := range map[string]map[string]any{
		"max_frames: draws runs in another way": {"preset": "lhotse", "max_frames": 30},
		"with max_bins: 0":                      {"freq_width": 27},
		"max_time_share: needs time_width":      {"max_time_share": 0.2},
		"time_width: 1 could mean":              {"preset": "nemo", "time_width": 1},
	} {
		_, err := New(Options{AnyInputs: true, Stages: []StageSpec{{Name: "spec_aug", Options: options}}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error with %q", options, err, want)
		}
	}
}
