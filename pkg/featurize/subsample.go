package featurize

// subsample keeps one frame in so many, starting with the first.
type subsample struct {
	// Value names the features.
	Value string `yaml:"value"`
	// Factor is how many frames give one.
	Factor int `yaml:"factor"`

	features Slot
}

func defaultSubsample() Stage { return &subsample{Value: featuresValue, Factor: 2} }

func (s *subsample) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "factor", s.Factor, 1, maxHop)
}

func (s *subsample) Predict(r *Row, _ Draws) error {
	v := s.features.In(r)
	v.Length, v.FrameRate = (v.Length+s.Factor-1)/s.Factor, v.FrameRate/float64(s.Factor)
	return nil
}

func (s *subsample) Apply(r *Row, draw Draws) error {
	v, err := s.features.In(r), s.Predict(r, draw)
	for frame := range v.Length {
		copy(v.Floats[frame*v.Width:][:v.Width], v.Floats[frame*s.Factor*v.Width:])
	}
	v.Floats = v.Floats[:v.Length*v.Width]
	return err
}
