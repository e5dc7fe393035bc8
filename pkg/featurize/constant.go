package featurize

// constant gives every row the same text, such as the name of a task.
type constant struct {
	// To names the value to make.
	To string `yaml:"to" required:"true"`
	// Text is what it holds.
	Text string `yaml:"text"`

	to Slot
}

func defaultConstant() Stage { return &constant{} }

func (s *constant) Setup(b *Binder) {
	b.Require(s.To != "", "to", "name the value to make")
	s.to = b.Write(s.To, Text)
}

func (s *constant) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *constant) Apply(r *Row, _ Draws) error {
	s.to.In(r).Shape = Shape{Text: s.Text}
	return nil
}
