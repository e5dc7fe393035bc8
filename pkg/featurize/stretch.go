package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// cubicTaps are the weights of one stretched frame. Converting each product
// that goes into them keeps compilers from fusing it, so all CPUs give the same bits.
type cubicTaps []float64

// A centring sets the taps of output frame i, where so many inputs become so many outputs, and returns the frame of the first tap.
type centring func(t *cubicTaps, i, inputs, outputs int) (first int)

// moveFrame stretches the frames on each side of the frame from, so that it comes to lie at to.
func moveFrame(r *Row, v *Value, from, to int, centre centring) {
	r.NoteCount("frame", from)
	r.NoteCount("moved to", to)
	taps := ScratchOf[cubicTaps](r)
	before, after := v.Rewrite(v.Length)
	taps.stretch(after[:to*v.Width], before[:from*v.Width], v.Width, centre)
	taps.stretch(after[to*v.Width:], before[from*v.Width:len(after)], v.Width, centre)
}

// stretch resizes the frames of in to those of out.
func (t *cubicTaps) stretch(out, in []float32, width int, centre centring) {
	inputs, outputs := len(in)/width, len(out)/width
	for i := range outputs {
		first := centre(t, i, inputs, outputs)
		t.blend(out[i*width:][:width], in[first*width:])
	}
}

// centreAsPillow widens the kernel where frames are dropped, and scales up the taps that are left at an edge.
func (t *cubicTaps) centreAsPillow(i, inputs, outputs int) (first int) {
	ratio := float64(inputs) / float64(outputs)
	centre, spread := float64((float64(i)+0.5)*ratio), max(ratio, 1)
	reach := float64(2 * spread)
	first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), inputs)
	*t = resize(*t, end-first)
	taps, total, narrowing := *t, 0.0, 1/spread
	for j := range taps {
		taps[j] = cubic(float64(math.Abs(float64(first+j)+0.5-centre) * narrowing))
		total += taps[j]
	}
	gain := 1 / total
	for j := range taps {
		taps[j] *= gain
	}
	return first
}

// centreAsTorch always has four taps, of Keys' kernel with a = -0.75, and repeats the frames at the edges. Positions are float32.
func (t *cubicTaps) centreAsTorch(i, inputs, outputs int) (first int) {
	const a = -0.75
	position := float64(float32(float64(float32(inputs)/float32(outputs))*(float64(i)+0.5) - 0.5))
	left := math.Floor(position)
	past, before := position-left, left+1-position
	near := func(x float64) float64 { return float64((float64((a+2)*x)-(a+3))*x*x) + 1 }
	weights := [4]float64{float64(a * past * before * before), near(past), near(before), float64(a * before * past * past)}

	frame := func(tap int) int { return min(max(int(left)-1+tap, 0), inputs-1) }
	first = frame(0)
	*t = resize(*t, frame(3)-first+1)
	clear(*t)
	for tap, weight := range weights {
		(*t)[frame(tap)-first] += weight
	}
	return first
}

// cubic is Keys' kernel with a = -0.5.
func cubic(x float64) float64 {
	switch {
	case x < 1:
		return float64((float64(1.5*x)-2.5)*x*x) + 1
	case x < 2:
		return float64((float64((2.5-float64(0.5*x))*x)-4)*x) + 2
	default:
		return 0
	}
}

// blend stores the weighted sum of the first frames of in. Nearly every frame
// has four taps, which take one pass.
func (t cubicTaps) blend(out, in []float32) {
	width := len(out)
	frame := func(j int) []float32 { return in[j*width:][:width] }
	done := 0
	if len(t) >= 4 {
		dsp.Blend(out, in, [4]float32{float32(t[0]), float32(t[1]), float32(t[2]), float32(t[3])})
		done = 4
	} else {
		clear(out)
	}
	for j := done; j < len(t); j++ {
		weight := float32(t[j])
		for i, x := range frame(j) {
			out[i] += float32(weight * x)
		}
	}
}
