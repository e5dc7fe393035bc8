package featurize

// copyValue copies a value, which later stages that name only the original then leave as it is.
type copyValue struct {
	// From names the value.
	From string `yaml:"from"`
	// To names the copy.
	To string `yaml:"to" required:"true"`
	// Aligned keeps the copy on the timeline, so that it follows each later cut, speed and gain.
	Aligned bool `yaml:"aligned"`

	original, copy Slot
	kind           Kind
}

func defaultCopy() Stage { return &copyValue{From: audioValue, Aligned: true} }

func (s *copyValue) Setup(b *Binder) {
	b.Require(s.To != "", "to", "name the copy")
	s.original = b.Read("from", s.From, Audio, Frames, Integers, Text, Segments)
	s.kind = b.info(s.original).Kind
	s.copy = b.WriteAligned(s.To, s.kind, s.original)
	original, made := b.info(s.original), b.info(s.copy)
	made.aligned = made.aligned && s.Aligned
	made.Axes, made.FrameRate, made.framedByStage, made.vocabulary = original.Axes, original.FrameRate, original.framedByStage, original.vocabulary
	if s.kind != Segments {
		b.Offer(s.copy)
	}
	b.TakesChannels()
	b.keepsSamples()
}

func (s *copyValue) Predict(r *Row, _ Draws) error {
	original, made := s.original.In(r), s.copy.In(r)
	made.Shape = original.Shape
	made.segments, made.unpacked = append(made.segments[:0], original.segments...), original.unpacked
	return nil
}

func (s *copyValue) Apply(r *Row, draw Draws) error {
	err := s.Predict(r, draw)
	original, made := s.original.In(r), s.copy.In(r)
	switch s.kind {
	case Audio, Frames:
		copy(made.SizeFloats(), original.Floats)
	case Integers:
		copy(made.SizeInts(), original.Ints)
	}
	return err
}
