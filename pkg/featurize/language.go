package featurize

import (
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/text"
)

// language names a text's language by its script: `zh` if it has a character in U+4E00-9FFF, else `en`.
type language struct {
	// From names the text.
	From string `yaml:"from"`
	// To names the value to make.
	To string `yaml:"to"`
	// Choices lists the possible results. Where `zh` or `en` is not among them another stands in, so a single choice is always the
	// result.
	Choices []string `yaml:"choices"`

	from, to       Slot
	withHan, other string
}

func defaultLanguage() Stage {
	return &language{From: textValue, To: "language", Choices: []string{"zh", "en"}}
}

func (s *language) Setup(b *Binder) {
	s.from = b.Read("from", s.From, Text)
	s.to = b.Write(s.To, Text)
	b.step.makesLabel = true
	if !b.Require(len(s.Choices) > 0, "choices", "list at least one language") {
		return
	}
	s.withHan, s.other = s.choose("zh", "en"), s.choose("en", "zh")
	if len(s.Choices) > 1 && slices.ContainsFunc(s.Choices, func(c string) bool { return c != "zh" && c != "en" }) {
		b.Warn("only the script is looked at, so of %v a text with a Chinese character gets %s and any other %s", s.Choices, s.withHan, s.other)
	}
}

// choose returns wanted if it is a choice, or else the first choice that is not unlikely.
func (s *language) choose(wanted, unlikely string) string {
	if slices.Contains(s.Choices, wanted) {
		return wanted
	}
	return s.Choices[max(0, slices.IndexFunc(s.Choices, func(c string) bool { return c != unlikely }))]
}

func (s *language) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *language) Apply(r *Row, _ Draws) error {
	name := s.other
	if strings.ContainsFunc(s.from.In(r).Text, text.IsHan) {
		name = s.withHan
	}
	s.to.In(r).Shape = Shape{Text: name}
	return nil
}
