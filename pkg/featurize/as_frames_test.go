package featurize

import (
	"slices"
	"testing"
)

func TestAsFramesMakesAFrameOfEachSample(t *testing.T) {
	samples := noiseSamples(37)
	v := signalOutput(t, signalOptions("as_frames", nil, ""), "a", samples)
	if v.Shape != (Shape{Length: 37, Width: 1, FrameRate: 16000}) || !slices.Equal(v.Floats, samples) {
		t.Errorf("made %+v: %v", v.Shape, v.Floats)
	}
}
