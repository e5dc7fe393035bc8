package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/cmvn"
	"github.com/speechfeed/speechfeed/internal/rng"
)

func init() {
	register("cmvn", func() stage { return &globalCMVN{Value: featuresValue, Means: true, Variances: true, StdFloor: 1e-20} })
}

// globalCMVN normalises each feature by the mean and deviation of a whole corpus, in float64.
type globalCMVN struct {
	Value     string  `yaml:"value"`
	File      string  `yaml:"file"`
	Means     bool    `yaml:"means"`
	Variances bool    `yaml:"variances"`
	StdFloor  float64 `yaml:"std_floor"`
	// PadFirst fills the row past its length with what a frame of zeros becomes.
	PadFirst bool `yaml:"pad_first"`

	features        slot
	offsets, scales []float64
	padding         []float32
}

func (s *globalCMVN) setup(b *binder) {
	s.features = b.edit(s.Value, Frames)
	requireWithin(b, "std_floor", s.StdFloor, 0, maxLogFloor)
	stats := parseFile(b, "file", s.File, cmvn.Parse)
	if b.err != nil {
		return
	}
	s.offsets, s.scales = make([]float64, len(stats.Sums)), make([]float64, len(stats.Sums))
	for i, sum := range stats.Sums {
		mean := sum / stats.Frames
		deviation := math.Sqrt(max(stats.Squares[i]/stats.Frames-float64(mean*mean), 0))
		if s.Means {
			s.offsets[i] = mean
		}
		if s.scales[i] = 1; s.Variances {
			s.scales[i] = 1 / max(deviation, s.StdFloor)
			b.require(deviation > 0 || s.StdFloor > 0, "std_floor", "must be above 0, as feature %d does not vary in %s", i, s.File)
		}
		if s.Variances && deviation == 0 {
			b.warn("some features do not vary in %s, so they are divided by std_floor, %g", s.File, s.StdFloor)
		}
	}
	if s.PadFirst {
		s.padding = make([]float32, len(s.scales))
		s.normalise(s.padding)
	}
}

func (s *globalCMVN) predict(r *Row, _ rng.Stream) error {
	if width := s.features.in(r).Width; width != len(s.scales) {
		return fmt.Errorf("%s has statistics of dimension %d, but the frames have dimension %d: compute them from these features, with speechfeed stats",
			s.File, len(s.scales), width)
	}
	return nil
}

func (s *globalCMVN) apply(r *Row, _ rng.Stream) error {
	v := s.features.in(r)
	for frame := range v.Length {
		s.normalise(v.Floats[frame*v.Width:][:v.Width])
	}
	v.padding = s.padding
	return nil
}

func (s *globalCMVN) normalise(frame []float32) {
	offsets, scales := s.offsets[:len(frame)], s.scales[:len(frame)]
	for i, x := range frame {
		frame[i] = float32((float64(x) - offsets[i]) * scales[i])
	}
}
