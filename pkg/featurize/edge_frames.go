package featurize

// edgeFrames puts a constant frame before the features, and another after them.
type edgeFrames struct {
	// Value names the features.
	Value string `yaml:"value"`
	// First fills the frame before them.
	First float32 `yaml:"first"`
	// Last fills the frame after them.
	Last float32 `yaml:"last"`

	features Slot
}

func defaultEdgeFrames() Stage { return &edgeFrames{Value: featuresValue} }

func (s *edgeFrames) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	b.Shifts(s.features)
	if overflowsFloat16(float64(s.First)) || overflowsFloat16(float64(s.Last)) {
		b.step.pastFloat16 = "first or last"
	}
}

func (s *edgeFrames) Predict(r *Row, _ Draws) error {
	s.features.In(r).Length += 2
	return nil
}

func (s *edgeFrames) Apply(r *Row, _ Draws) error {
	v := s.features.In(r)
	before, after := v.Rewrite(v.Length + 2)
	copy(after[v.Width:], before)
	for bin := range v.Width {
		after[bin], after[len(after)-1-bin] = s.First, s.Last
	}
	return nil
}
