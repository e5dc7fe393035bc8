package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/cmvn"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/rng"
)

func init() {
	register("cmvn", func() stage { return &globalCMVN{Value: featuresValue, Means: true, Variances: true, StdFloor: 1e-20} })
}

// globalCMVN normalises each feature by the mean and deviation of a whole corpus.
type globalCMVN struct {
	// Value names the features.
	Value string `yaml:"value"`
	// File holds the [statistics](commands.md#stats).
	File string `yaml:"file" required:"true"`
	// Means subtracts the means.
	Means bool `yaml:"means"`
	// Variances divides by the deviations.
	Variances bool `yaml:"variances"`
	// StdFloor is the least deviation that it divides by.
	StdFloor float64 `yaml:"std_floor"`
	// PadFirst normalises the padding too: it fills the row past its length with what a frame of zeros becomes.
	PadFirst bool `yaml:"pad_first"`

	features   slot
	width      int
	normalizer *dsp.Normalizer
	padding    []float32
}

func (s *globalCMVN) setup(b *binder) {
	s.features = b.edit(s.Value, Frames)
	requireWithin(b, "std_floor", s.StdFloor, 0, maxLogFloor)
	stats := parseFile(b, "file", s.File, cmvn.Parse)
	if b.err != nil {
		return
	}
	s.width = len(stats.Sums)
	offsets, scales := make([]float64, s.width), make([]float64, s.width)
	for i, sum := range stats.Sums {
		mean := sum / stats.Frames
		deviation := math.Sqrt(max(stats.Squares[i]/stats.Frames-float64(mean*mean), 0))
		if s.Means {
			offsets[i] = mean
		}
		if scales[i] = 1; s.Variances {
			scales[i] = 1 / max(deviation, s.StdFloor)
			b.require(deviation > 0 || s.StdFloor > 0, "std_floor", "must be above 0, as feature %d does not vary in %s", i, s.File)
		}
		if s.Variances && deviation == 0 {
			b.warn("some features do not vary in %s, so they are divided by std_floor, %g", s.File, s.StdFloor)
		}
	}
	s.normalizer = dsp.NewNormalizer(offsets, scales)
	if s.PadFirst {
		s.padding = make([]float32, s.width)
		s.normalizer.Apply(s.padding)
	}
}

func (s *globalCMVN) predict(r *Row, _ rng.Stream) error {
	if width := s.features.in(r).Width; width != s.width {
		return fmt.Errorf("%s has statistics of dimension %d, but the frames have dimension %d: compute them from these features, with speechfeed stats",
			s.File, s.width, width)
	}
	return nil
}

func (s *globalCMVN) apply(r *Row, _ rng.Stream) error {
	v := s.features.in(r)
	s.normalizer.Apply(v.Floats[:v.Length*v.Width])
	v.padding = s.padding
	return nil
}
