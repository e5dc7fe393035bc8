package featurize

// stopMarks makes a label for each frame, which tells a decoder where to stop.
type stopMarks struct {
	// From names the features.
	From string `yaml:"from"`
	// To names the labels.
	To string `yaml:"to"`
	// Others labels the frames before the last.
	Others int64 `yaml:"others"`
	// Last labels the last frame.
	Last int64 `yaml:"last"`

	features, marks Slot
}

func defaultStopMarks() Stage { return &stopMarks{From: featuresValue, To: "stop_marks", Last: 1} }

func (s *stopMarks) Setup(b *Binder) {
	s.features = b.Read("from", s.From, Frames, Integers)
	s.marks = b.WriteAligned(s.To, Integers, s.features)
}

func (s *stopMarks) Predict(r *Row, _ Draws) error {
	features := s.features.In(r)
	s.marks.In(r).Shape = Shape{Length: features.Length, Width: 1, FrameRate: features.FrameRate}
	return nil
}

func (s *stopMarks) Apply(r *Row, draw Draws) error {
	err := s.Predict(r, draw)
	marks := s.marks.In(r).SizeInts()
	for i := range marks {
		marks[i] = s.Others
	}
	if len(marks) > 0 {
		marks[len(marks)-1] = s.Last
	}
	return err
}
