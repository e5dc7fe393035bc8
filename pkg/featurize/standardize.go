package featurize

import (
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
	// Unbiased has n − 1 in the variance, and not n, as the features of w2v-BERT do.
	Unbiased bool `yaml:"unbiased"`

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
	dsp.Standardizer{Unbiased: s.Unbiased, VarianceEpsilon: s.Epsilon}.Apply(v.Floats[:v.Length*v.Width], v.Width)
	return nil
}
