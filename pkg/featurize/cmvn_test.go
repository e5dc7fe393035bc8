package featurize

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/array/cmvn"
)

// framesOptions describes one stage over frames. Every side file holds sideFile.
func framesOptions(stage StageSpec, sideFile []byte) Options {
	return Options{
		Inputs: []Column{{Name: featuresValue, Kind: Frames}}, Stages: []StageSpec{stage}, Train: true,
		ReadFile: func(string) ([]byte, error) { return sideFile, nil },
	}
}

func unitStats(width int) []byte {
	return cmvn.Stats{Frames: 1, Sums: make([]float64, width), Squares: slices.Repeat([]float64{1}, width)}.JSON()
}

func TestCMVNNormalisesAlikeFromEveryForm(t *testing.T) {
	// The means are 1 and -2, and the deviations 2 and 0.5.
	stats := cmvn.Stats{Frames: 4, Sums: []float64{4, -8}, Squares: []float64{20, 17}}
	for _, tt := range []struct {
		option        string
		value         any
		want, padding []float32
	}{
		{"pad_first", false, []float32{1, 4, 2, 6}, nil},
		{"pad_first", true, []float32{1, 4, 2, 6}, []float32{-0.5, 4}},
		{"means", false, []float32{1.5, 0, 2.5, 2}, nil},
		{"variances", false, []float32{2, 2, 4, 3}, nil},
		{"std_floor", 1, []float32{1, 2, 2, 3}, nil},
	} {
		for _, file := range [][]byte{stats.JSON(), stats.KaldiText(), stats.KaldiBinary()} {
			p := signalPipeline(t, framesOptions(StageSpec{Name: "cmvn", Options: map[string]any{"file": "stats", tt.option: tt.value}}, file))
			r := p.NewRow()
			v := &r.Values[0]
			v.Shape, v.Floats = Shape{Length: 2, Width: 2}, []float32{3, 0, 5, 1}
			if err := p.Apply(r); err != nil || !slices.Equal(v.Floats, tt.want) || !slices.Equal(v.padding, tt.padding) {
				t.Errorf("%s: %v gave %v padded with %v, %v; want %v, %v", tt.option, tt.value, v.Floats, v.padding, err, tt.want, tt.padding)
			}
		}
	}
}

func TestCMVNRefusesAnotherDimensionWhenPredicting(t *testing.T) {
	p := signalPipeline(t, framesOptions(StageSpec{Name: "cmvn", Options: map[string]any{"file": "stats"}}, unitStats(40)))
	r := p.NewRow()
	r.Values[0].Shape = Shape{Length: 2, Width: 80}
	if err := p.Predict(r); err == nil || !strings.Contains(err.Error(), "stats has statistics of dimension 40, but the frames have dimension 80") {
		t.Errorf("Predict() = %v", err)
	}
}

func TestCMVNRefusesAFeatureThatDoesNotVary(t *testing.T) {
	// Rounding leaves the second feature's variance a little below or above 0.
	for _, squares := range []string{"1.9999999", "2", "2.0000001"} {
		stats := []byte("[ 0 2 2\n 2 " + squares + " 0 ]")
		open := func(option string, value any) error {
			_, err := New(framesOptions(StageSpec{Name: "cmvn", Options: map[string]any{"file": "stats", option: value}}, stats))
			return err
		}
		if err := open("means", true); err == nil || !strings.Contains(err.Error(), "feature 1 does not vary in stats") {
			t.Errorf("with squares of %s: error = %v", squares, err)
		}
		if err := errors.Join(open("variances", false), open("std_floor", 0.01)); err != nil {
			t.Errorf("a job that does not divide by 0 is refused: %v", err)
		}
	}
}

func TestAnItemDoesNotKeepThePaddingOfAnEarlierRow(t *testing.T) {
	options := framesOptions(specsOf(t, "one_of: {stages: [cmvn: {file: stats, pad_first: true}, time_mask]}")[0], unitStats(2))
	options.Inputs[0].List = true
	p := signalPipeline(t, options)
	r, normalized, seen := p.NewRow(), false, map[bool]bool{}
	r.Drew = func(_, choice string) { normalized = normalized || choice == "runs cmvn" }
	for r.Occurrence = range 20 {
		item := &r.Values[0].SizeItems(1)[0]
		item.Shape, item.Floats, normalized = Shape{Length: 1, Width: 2}, []float32{1, 2}, false
		if err := p.Apply(r); err != nil || (item.padding != nil) != normalized {
			t.Fatalf("normalized = %t, but the padding is %v: %v", normalized, item.padding, err)
		}
		seen[normalized] = true
	}
	if len(seen) != 2 {
		t.Error("one of the stages never ran")
	}
}
