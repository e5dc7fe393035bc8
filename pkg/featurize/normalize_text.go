package featurize

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

// maxTextRules bounds the passes over each text.
const maxTextRules = 1000

// normalizeText rewrites a text by a list of rules. Later stages and the batch see the result.
type normalizeText struct {
	// From names the text.
	From string `yaml:"from"`
	// To names the result. The default is `from`; under another name the text stays as it was.
	To string `yaml:"to"`
	// Rules lists what is done to the text, in order.
	Rules []textRule `yaml:"rules" required:"true"`

	from, to Slot
	rules    []text.Rule
}

func defaultNormalizeText() Stage { return &normalizeText{From: textValue} }

func (s *normalizeText) Setup(b *Binder) {
	s.from = b.Read("from", s.From, Text)
	s.to = b.Write(cmp.Or(s.To, s.From), Text)
	b.Require(len(s.Rules) > 0, "rules", "list what to do, as in [nfkc, lower, remove_punctuation, collapse_spaces]")
	s.rules = compileRules(b, "rules", s.Rules)
}

func (s *normalizeText) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *normalizeText) Apply(r *Row, _ Draws) error {
	normalized, err := text.Normalize(s.from.In(r).Text, s.rules, false)
	s.to.In(r).Shape = Shape{Text: normalized}
	return err
}

// A textRule is written as the name of a normalisation, or as the keys of a textReplacement.
type textRule struct {
	name        text.Normalization
	replacement *textReplacement
}

// A textReplacement replaces each match of a pattern, as Python's re.sub does.
type textReplacement struct {
	// Pattern is a regular expression, as Python writes it.
	Pattern string `yaml:"replace" required:"true"`
	// Template takes the place of each match, and may refer to a group as `\1` or `\g<name>`. The default is nothing.
	Template string `yaml:"with"`
}

func (t *textRule) DecodeValue(value any) error {
	if reflect.ValueOf(value).Kind() != reflect.Map {
		return strict.Decode(value, &t.name)
	}
	return strict.Decode(value, &t.replacement)
}

func (t *textRule) compile() (text.Rule, error) {
	switch {
	case t.replacement == nil && slices.Contains(text.Normalizations, t.name):
		return t.name, nil
	case t.replacement == nil:
		return nil, errors.Unwrap(strict.OneOf("", t.name, text.Normalizations...))
	case t.replacement.Pattern == "":
		return nil, errors.New("a rule is a name, or {replace: PATTERN, with: TEXT}")
	}
	return text.NewReplacement(t.replacement.Pattern, t.replacement.Template)
}

// compileRules returns the rules that an option lists, or nil after an error.
func compileRules(b *Binder, option string, written []textRule) []text.Rule {
	b.Require(len(written) <= maxTextRules, option, "%d rules are over the limit of %d", len(written), maxTextRules)
	var rules []text.Rule
	for _, w := range written {
		rule, err := w.compile()
		if !b.Check(option, err) {
			return nil
		}
		rules = append(rules, rule)
	}
	return rules
}
