package featurize

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func standardized(t *testing.T, x []float32, width int) []float32 {
	t.Helper()
	options := signalOptions("standardize", nil, "")
	if width > 1 {
		options = framesOptions(StageSpec{Name: "standardize", Options: map[string]any{"value": featuresValue}}, nil)
	}
	p := signalPipeline(t, options)
	r := p.NewRow()
	v := &r.Values[0]
	v.Shape, v.Floats = Shape{Length: len(x) / width, Width: width}, slices.Clone(x)
	if err := p.Apply(r); err != nil {
		t.Fatal(err)
	}
	return v.Floats
}

func TestStandardizeEqualsTheFormula(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tt := range []struct {
		name          string
		length, width int
		offset, level float64
	}{
		{"speech", 48001, 1, 0, 0.1},
		{"a whisper on a large offset", 16000, 1, 0.5, 0.002},
		{"quieter than epsilon", 999, 1, 0, 1e-5},
		{"silence", 100, 1, 0, 0},
		{"one sample", 1, 1, 0.3, 0.1},
		{"no samples", 0, 1, 0, 0},
		{"features", 301, 23, -12, 3},
		{"constant features", 7, 80, -23, 0},
	} {
		x := make([]float32, tt.length*tt.width)
		for i := range x {
			x[i] = float32((tt.offset + tt.level*random.NormFloat64()) * float64(1+i%tt.width))
		}
		got := standardized(t, x, tt.width)
		for bin := range tt.width {
			var mean, variance float64
			for i := bin; i < len(x); i += tt.width {
				mean += float64(x[i]) / float64(tt.length)
			}
			for i := bin; i < len(x); i += tt.width {
				variance += (float64(x[i]) - mean) * (float64(x[i]) - mean) / float64(tt.length)
			}
			for i := bin; i < len(x); i += tt.width {
				if want := (float64(x[i]) - mean) / math.Sqrt(variance+1e-7); !(math.Abs(float64(got[i])-want) < 2e-5) {
					t.Fatalf("%s: number %d is %g, want %g", tt.name, i, got[i], want)
				}
			}
		}
	}
}
