package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// timeWarp moves a random frame, and stretches the frames on each side of it to fit, as Pillow's bicubic resize does.
type timeWarp struct {
	KeepsShape
	// Value names the features.
	Value string `yaml:"value"`
	// MaxFrames is the furthest that the frame moves.
	MaxFrames int `yaml:"max_frames"`

	features Slot
}

func defaultTimeWarp() Stage { return &timeWarp{Value: featuresValue, MaxFrames: 5} }

// cubicTaps are the weights of one stretched frame.
type cubicTaps []float64

func (s *timeWarp) Setup(b *Binder) {
	b.augments()
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "max_frames", s.MaxFrames, 0, maxHop)
}

func (s *timeWarp) Skips(r *Row, _ Draws) bool {
	return s.MaxFrames == 0 || s.features.In(r).Length <= 2*s.MaxFrames
}

func (s *timeWarp) Apply(r *Row, draw Draws) error {
	v, taps := s.features.In(r), ScratchOf[cubicTaps](r)
	from, to := s.drawMove(draw, v.Length)
	r.drewCount("frame", from)
	r.drewCount("moved to", to)
	before, after := v.Rewrite(v.Length)
	taps.stretch(after[:to*v.Width], before[:from*v.Width], v.Width)
	taps.stretch(after[to*v.Width:], before[from*v.Width:len(after)], v.Width)
	return nil
}

func (s *timeWarp) drawMove(draw Draws, frames int) (from, to int) {
	from = draw.Between(s.MaxFrames, frames-s.MaxFrames-1)
	return from, draw.Between(from-s.MaxFrames+1, from+s.MaxFrames)
}

// stretch resizes the frames of in to those of out. Here and below, converting
// each product keeps compilers from fusing it, so all CPUs give the same bits.
func (t *cubicTaps) stretch(out, in []float32, width int) {
	frames := len(in) / width
	ratio := float64(len(in)) / float64(len(out))
	for i := range len(out) / width {
		first := t.centreAt(float64((float64(i)+0.5)*ratio), max(ratio, 1), frames)
		t.blend(out[i*width:][:width], in[first*width:])
	}
}

// centreAt sets the taps for a position among so many frames, and returns the frame of the first.
func (t *cubicTaps) centreAt(centre, spread float64, frames int) (first int) {
	reach := float64(2 * spread)
	first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), frames)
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
