package featurize

// specTrim drops a drawn number of last frames, unless that is half of them or more.
type specTrim struct {
	// Value names the features.
	Value string `yaml:"value"`
	// MaxFrames is the most that it drops.
	MaxFrames int `yaml:"max_frames"`
	Augments

	features Slot
}

func defaultSpecTrim() Stage { return &specTrim{Value: featuresValue, MaxFrames: 20} }

func (s *specTrim) Setup(b *Binder) {
	b.DrawsLength()
	s.features = b.Edit(s.Value, Frames)
	b.Require(s.MaxFrames >= 1, "max_frames", "must be at least 1")
}

func (s *specTrim) Predict(r *Row, draw Draws) error {
	v := s.features.In(r)
	dropped := draw.Between(1, s.MaxFrames)
	switch {
	case r.Longest && s.MaxFrames >= v.Length-s.MaxFrames:
		dropped = 0 // Some draw is half of the frames or more.
	case r.Longest:
		dropped = 1
	}
	if dropped < v.Length-dropped {
		v.Length -= dropped
	}
	return nil
}

func (s *specTrim) Apply(r *Row, draw Draws) error {
	err := s.Predict(r, draw)
	s.features.In(r).SizeFloats()
	r.NoteCount("frames kept", s.features.In(r).Length)
	return err
}
