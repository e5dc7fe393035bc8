package featurize

// trim copies audio without a margin of samples at each end.
type trim struct {
	// From names the audio.
	From string `yaml:"from"`
	// To names the copy.
	To string `yaml:"to"`
	// Margin is the samples to leave out at each end.
	Margin int `yaml:"margin"`
	// KeepText allows a transcript, or its tokens, beside what is left. Without it such a job is refused.
	KeepText bool `yaml:"keep_text" digest:"-"`

	whole, trimmed Slot
}

func defaultTrim() Stage { return &trim{From: audioValue, To: audioValue} }

func (s *trim) Setup(b *Binder) {
	s.whole = b.Read("from", s.From, Audio)
	if s.To == s.From {
		s.trimmed = b.WriteAligned(s.To, Audio, s.whole)
		b.Shifts(s.trimmed)
	} else {
		s.trimmed = b.Write(s.To, Audio)
	}
	requireWithin(b, "margin", s.Margin, 0, maxHop)
	if s.Margin > mirroredMargin(b.pipeline, s.whole) {
		b.LosesSpeech(s.KeepText)
	}
}

// mirroredMargin counts the samples that the stages so far have added at each end of the audio, which hold nothing new.
func mirroredMargin(p *Pipeline, audio Slot) (samples int) {
	for _, s := range p.steps {
		if padding, pads := s.Stage.(*padToHop); pads && padding.audio == audio {
			samples += padding.Margin
		}
	}
	return samples
}

func (s *trim) Predict(r *Row, _ Draws) error {
	shape := s.whole.In(r).Shape
	shape.Length -= 2 * s.Margin
	if shape.Length <= 0 {
		return &Unusable{Reason: "no longer than the margins that are trimmed"}
	}
	s.trimmed.In(r).Shape = shape
	return nil
}

func (s *trim) Apply(r *Row, draw Draws) error {
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	copy(s.trimmed.In(r).SizeFloats(), s.whole.In(r).Floats[s.Margin:])
	return nil
}
