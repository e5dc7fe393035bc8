package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/array/cmvn"
	"github.com/speechfeed/speechfeed/internal/dsp"
)

const (
	// constantVariance is the share of a feature's mean square that rounding leaves as its variance if it never changes.
	// Toolkits sum in float32, and Kaldi's text has seven digits.
	constantVariance = 2e-7
	// leastUsefulFloor keeps the rounding errors of such a feature below the size of the other features.
	leastUsefulFloor = 1e-5
)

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
	// StdFloor is the least deviation that it divides by. Below 1e-5, a feature that does not vary is refused.
	StdFloor float64 `yaml:"std_floor"`
	// PadFirst normalises the padding too: it fills the row past its length with what a frame of zeros becomes.
	PadFirst bool `yaml:"pad_first"`

	features   Slot
	width      int
	normalizer *dsp.Normalizer
	padding    []float32
}

func defaultCMVN() Stage {
	return &globalCMVN{Value: featuresValue, Means: true, Variances: true, StdFloor: 1e-20}
}

func (s *globalCMVN) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "std_floor", s.StdFloor, 0, maxLogFloor)
	stats := parseFile(b, "file", s.File, cmvn.Parse)
	if b.err != nil {
		return
	}
	s.width, b.step.normalizes = len(stats.Sums), s.Variances
	offsets, scales := make([]float64, s.width), make([]float64, s.width)
	for i, sum := range stats.Sums {
		mean, meanSquare := sum/stats.Frames, stats.Squares[i]/stats.Frames
		variance := max(meanSquare-float64(mean*mean), 0)
		if s.Means {
			offsets[i] = mean
		}
		scales[i] = 1
		if s.Variances {
			scales[i] = 1 / max(math.Sqrt(variance), s.StdFloor)
			b.Require(variance > constantVariance*meanSquare || s.StdFloor >= leastUsefulFloor, "file",
				"feature %d does not vary in %s, and dividing by a variance of 0 would blow it up: "+
					"use fewer bins, compute the statistics from more data, or set std_floor to %g or more", i, s.File, leastUsefulFloor)
		}
	}
	s.normalizer = dsp.NewNormalizer(offsets, scales)
	if s.PadFirst {
		s.padding = make([]float32, s.width)
		s.normalizer.Apply(s.padding)
	}
}

func (s *globalCMVN) Predict(r *Row, _ Draws) error {
	if width := s.features.In(r).Width; width != s.width {
		return fmt.Errorf("%s has statistics of dimension %d, but the frames have dimension %d: compute them from these features, with speechfeed stats",
			s.File, s.width, width)
	}
	return nil
}

func (s *globalCMVN) Apply(r *Row, _ Draws) error {
	v := s.features.In(r)
	s.normalizer.Apply(v.Floats[:v.Length*v.Width])
	v.padding = s.padding
	return nil
}
