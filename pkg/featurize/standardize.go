package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// standardize gives each utterance a mean of 0 and a variance of 1, as Hugging Face's wav2vec2
// processor does. Features are standardized bin by bin.
type standardize struct {
	KeepsShape
	// Value names the audio or the features to change.
	Value string `yaml:"value"`
	// Epsilon is added to the variance, so that silence stays finite.
	Epsilon float64 `yaml:"epsilon"`

	value Slot
}

func defaultStandardize() Stage { return &standardize{Value: audioValue, Epsilon: 1e-7} }

func (s *standardize) Setup(b *Binder) {
	// A smaller one would not cover the variance that float32 squares lose, and faint audio would be scaled past all bounds.
	const minEpsilon = 1e-30
	s.value = b.Edit(s.Value, Audio, Frames)
	b.step.normalizes = true
	requireWithin(b, "epsilon", s.Epsilon, minEpsilon, 1)
}

func (s *standardize) Apply(r *Row, _ Draws) error {
	v := s.value.In(r)
	switch numbers := v.Floats[:v.Length*v.Width]; {
	case len(numbers) == 0:
	case v.Width == 1:
		s.samples(numbers)
	default:
		s.bins(numbers, v.Width)
	}
	return nil
}

// samples takes the mean off first, as float32 squares would lose a quiet signal on a large offset.
func (s *standardize) samples(x []float32) {
	const columns = 64 // Gives the normalizer many vectors a call.
	count := float64(len(x))
	means, ones := make([]float64, columns), make([]float64, columns)
	for i, mean := 0, dsp.Sum(x)/count; i < columns; i++ {
		means[i], ones[i] = mean, 1
	}
	dsp.NewNormalizer(means, ones).Apply(x)
	dsp.Scale(x, float32(s.scale(dsp.LevelOf(x).Energy/count)), math.MaxFloat32)
}

func (s *standardize) bins(x []float32, width int) {
	count := float64(len(x) / width)
	means, scales := make([]float64, width), make([]float64, width)
	squares := scales
	for rest := x; len(rest) > 0; rest = rest[width:] {
		for i, number := range rest[:width] {
			means[i] += float64(number)
			squares[i] += float64(number) * float64(number) // Exact, so fusing changes nothing.
		}
	}
	for i := range means {
		means[i] /= count
		scales[i] = s.scale(max(squares[i]/count-float64(means[i]*means[i]), 0))
	}
	dsp.NewNormalizer(means, scales).Apply(x)
}

func (s *standardize) scale(variance float64) float64 { return 1 / math.Sqrt(variance+s.Epsilon) }
