package featurize

import (
	"slices"
	"testing"
)

func TestSubsampleKeepsTheFirstOfEachRun(t *testing.T) {
	for frames, want := range map[int][]float32{0: {}, 1: {1, 1}, 6: {1, 1, 4, 4}, 7: {1, 1, 4, 4, 7, 7}} {
		drawOnRamp(t, "subsample", map[string]any{"factor": 3}, frames, 2, func(v *Value) {
			if !slices.Equal(v.Floats, want) {
				t.Fatalf("%d frames became %v, want %v", frames, v.Floats, want)
			}
		})
	}
}
