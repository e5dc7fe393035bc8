package featurize

// timeWarp moves a random frame, and stretches the frames on each side of it to fit, as Pillow's bicubic resize does.
type timeWarp struct {
	KeepsShape
	// Value names the features.
	Value string `yaml:"value"`
	// MaxFrames is the furthest that the frame moves.
	MaxFrames int `yaml:"max_frames"`
	Augments

	features Slot
}

func defaultTimeWarp() Stage { return &timeWarp{Value: featuresValue, MaxFrames: 5} }

func (s *timeWarp) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "max_frames", s.MaxFrames, 0, maxHop)
}

func (s *timeWarp) Skips(r *Row, _ Draws) bool {
	return s.MaxFrames == 0 || s.features.In(r).Length <= 2*s.MaxFrames
}

func (s *timeWarp) Apply(r *Row, draw Draws) error {
	v := s.features.In(r)
	from, to := s.drawMove(draw, v.Length)
	moveFrame(r, v, from, to, (*cubicTaps).centreAsPillow)
	return nil
}

func (s *timeWarp) drawMove(draw Draws, frames int) (from, to int) {
	from = draw.Between(s.MaxFrames, frames-s.MaxFrames-1)
	return from, draw.Between(from-s.MaxFrames+1, from+s.MaxFrames)
}
