package featurize

import (
	"slices"
)

var errShorterThanStack = &Unusable{Reason: "fewer frames than stack joins"}

// stack joins neighbouring frames into wider ones, the earliest first, and drops the frames that are left over at the end.
type stack struct {
	// Value names the features.
	Value string `yaml:"value"`
	// Factor is how many frames give one.
	Factor int `yaml:"factor"`

	features Slot
}

func defaultStack() Stage { return &stack{Value: featuresValue, Factor: 2} }

func (s *stack) Setup(b *Binder) {
	const maxFactor = 1024
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "factor", s.Factor, 1, maxFactor)
}

func (s *stack) Predict(r *Row, _ Draws) error {
	v := s.features.In(r)
	if v.Length < s.Factor {
		return errShorterThanStack
	}
	v.Length, v.Width, v.FrameRate = v.Length/s.Factor, v.Width*s.Factor, v.FrameRate/float64(s.Factor)
	return nil
}

// Apply moves no number, since neighbouring frames lie side by side already.
func (s *stack) Apply(r *Row, draw Draws) error {
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	v := s.features.In(r)
	v.Floats = v.Floats[:v.Length*v.Width]
	if v.padding != nil {
		v.padding = slices.Repeat(v.padding, s.Factor)
	}
	return nil
}
