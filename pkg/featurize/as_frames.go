package featurize

// asFrames makes a frame of each sample, for models that take a waveform as `[B, T, 1]`.
type asFrames struct {
	// From names the audio.
	From string `yaml:"from"`
	// To names the frames.
	To string `yaml:"to"`

	audio, features Slot
}

func defaultAsFrames() Stage { return &asFrames{From: audioValue, To: featuresValue} }

func (s *asFrames) Setup(b *Binder) {
	s.audio = b.Read("from", s.From, Audio)
	s.features = b.WriteAligned(s.To, Frames, s.audio)
}

func (s *asFrames) Predict(r *Row, _ Draws) error {
	audio := s.audio.In(r)
	s.features.In(r).Shape = Shape{Length: audio.Length, Width: 1, FrameRate: float64(audio.Rate)}
	return nil
}

func (s *asFrames) Apply(r *Row, draw Draws) error {
	err := s.Predict(r, draw)
	copy(s.features.In(r).SizeFloats(), s.audio.In(r).Floats)
	return err
}
