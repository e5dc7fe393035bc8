package featurize

import (
	"math"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// resizeByDefinition weighs every input for every output.
func resizeByDefinition(in []float64, length int) []float64 {
	out, ratio := make([]float64, length), float64(len(in))/float64(length)
	for i := range out {
		total := 0.0
		for j, x := range in {
			weight, a := 0.0, math.Abs(float64(j)+0.5-(float64(i)+0.5)*ratio)/max(ratio, 1)
			if a < 1 {
				weight = 1.5*a*a*a - 2.5*a*a + 1
			} else if a < 2 {
				weight = -0.5*a*a*a + 2.5*a*a - 4*a + 2
			}
			out[i], total = out[i]+weight*x, total+weight
		}
		out[i] /= total
	}
	return out
}

func TestStretchIsABicubicResize(t *testing.T) {
	draw, taps := rng.New(1), new(cubicTaps)
	for range 300 {
		frames, length := draw.Between(1, 40), draw.Between(1, 40)
		in, second, out := make([]float32, 2*frames), make([]float64, frames), make([]float32, 2*length)
		for i := range in {
			in[i] = float32(draw.Float())
			second[i/2] = float64(in[i])
		}
		taps.stretch(out, in, 2, (*cubicTaps).centreAsPillow)
		for i, want := range resizeByDefinition(second, length) {
			if got := float64(out[2*i+1]); math.Abs(got-want) > 1e-6 {
				t.Fatalf("%d to %d frames: frame %d is %g, want %g", frames, length, i, got, want)
			}
		}
	}
}

func TestTimeWarpDrawsEachMoveEquallyOften(t *testing.T) {
	const frames, most = 9, 2
	ramp := []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}
	// The warped ramp tells the move, except that all moves by 0 leave it as it is.
	warped, want := map[[2]int][]float64{}, map[[2]int]float64{}
	for from := most; from < frames-most; from++ {
		for to := from - most + 1; to <= from+most; to++ {
			move := [2]int{from, to}
			if from == to {
				move = [2]int{}
			}
			warped[move] = append(resizeByDefinition(ramp[:from], to), resizeByDefinition(ramp[from:], frames-to)...)
			want[move] += 1.0 / (frames - 2*most) / (2 * most)
		}
	}
	counts := map[[2]int]int{}
	drawOnRamp(t, "time_warp", map[string]any{"max_frames": most}, frames, 1, func(v *Value) {
		for move, expected := range warped {
			distance := 0.0
			for i, x := range expected {
				distance += math.Abs(x - float64(v.Floats[i]))
			}
			if distance < 1e-4 {
				counts[move]++
				return
			}
		}
		t.Fatalf("no move gives %v", v.Floats)
	})
	requireShares(t, counts, want)
}

func TestTimeWarpLeavesShortUtterancesAlone(t *testing.T) {
	for _, most := range []int{0, 3} {
		drawOnRamp(t, "time_warp", map[string]any{"max_frames": most}, 6, 1, func(v *Value) {
			if [6]float32(v.Floats) != [6]float32{1, 2, 3, 4, 5, 6} {
				t.Fatalf("max_frames %d gave %v", most, v.Floats)
			}
		})
	}
}

// BenchmarkWarpMaskNormalise treats ten seconds of 80-bin frames.
func BenchmarkWarpMaskNormalise(b *testing.B) {
	for _, stage := range []StageSpec{
		{Name: "time_warp"}, {Name: "freq_mask", Options: map[string]any{"fill": "mean"}},
		{Name: "time_mask", Options: map[string]any{"fill": "mean"}}, {Name: "cmvn", Options: map[string]any{"file": "stats"}},
	} {
		b.Run(stage.Name, func(b *testing.B) {
			p, err := New(framesOptions(stage, unitStats(80)))
			if err != nil {
				b.Fatal(err)
			}
			r, values := p.NewRow(), noiseSamples(1000*80)
			for b.Loop() {
				r.Occurrence++
				r.Values[0].Shape = Shape{Length: 1000, Width: 80}
				copy(r.Values[0].SizeFloats(), values)
				if err := p.Apply(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
