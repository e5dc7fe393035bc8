package featurize

import (
	"slices"
	"testing"
)

func TestInt16RoundsDownAndClips(t *testing.T) {
	const step = 1.0 / 32768
	p := signalPipeline(t, signalOptions("int16", nil, ""))
	r := p.NewRow()
	v := &r.Values[0]
	v.Shape, v.Floats = Shape{Length: 5, Width: 1, Rate: 8000}, []float32{1.75 * step, -0.25 * step, 3 * step, 1.5, -1.5}
	if err, want := p.Apply(r), []float32{step, -step, 3 * step, 1 - step, -1}; err != nil || !slices.Equal(v.Floats, want) {
		t.Errorf("made %v, %v; want %v", v.Floats, err, want)
	}
}
