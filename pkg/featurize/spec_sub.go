package featurize

// specSub replaces runs of frames by earlier ones, as they were before this stage.
type specSub struct {
	KeepsShape
	// Value names the features.
	Value string `yaml:"value"`
	// Count is the number of runs.
	Count int `yaml:"count"`
	// MaxFrames is the longest run.
	MaxFrames int `yaml:"max_frames"`
	Augments

	features Slot
}

func defaultSpecSub() Stage { return &specSub{Value: featuresValue, Count: 3, MaxFrames: 20} }

func (s *specSub) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "count", s.Count, 0, maxMasks)
	b.Require(s.MaxFrames >= 1, "max_frames", "must be at least 1")
}

func (s *specSub) Apply(r *Row, draw Draws) error {
	v := s.features.In(r)
	before, after := v.Rewrite(v.Length)
	copy(after, before)
	for range s.Count {
		start, end := drawSpan(&draw, v.Length, s.MaxFrames)
		earlier := start - draw.Between(0, start)
		r.NoteSpan("frames", start, end)
		r.NoteCount("from frame", earlier)
		copy(after[start*v.Width:end*v.Width], before[earlier*v.Width:])
	}
	return nil
}
