package featurize

import (
	"errors"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/array/cmvn"
)

func TestStackJoinsNeighboursAndDropsTheRest(t *testing.T) {
	// cmvn subtracts 1 and 2, and pads with what zeros become.
	stats := cmvn.Stats{Frames: 1, Sums: []float64{1, 2}, Squares: []float64{2, 5}}
	options := framesOptions(StageSpec{Name: "cmvn", Options: map[string]any{"file": "stats", "pad_first": true}}, stats.JSON())
	options.Stages = append(options.Stages, StageSpec{Name: "stack", Options: map[string]any{"factor": 3}})
	p := signalPipeline(t, options)
	r := p.NewRow()
	v := &r.Values[0]
	v.Shape, v.Floats = Shape{Length: 7, Width: 2}, []float32{1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15}
	if err := p.Apply(r); err != nil || v.Length != 2 || v.Width != 6 || !slices.Equal(v.Floats, []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}) {
		t.Errorf("got %+v with %v, %v", v.Shape, v.Floats, err)
	}
	if !slices.Equal(v.padding, []float32{-1, -2, -1, -2, -1, -2}) {
		t.Errorf("the padding is %v", v.padding)
	}
	v.Shape = Shape{Length: 2, Width: 2}
	if _, leftOut := errors.AsType[*Unusable](p.Predict(r)); !leftOut {
		t.Error("a row without a whole stack must be left out")
	}
}
