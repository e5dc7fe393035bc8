package text

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"

	"github.com/speechfeed/speechfeed/internal/text/english"
)

// A Rule is one way to rewrite a text: a [Normalization] or a [*Replacement].
type Rule interface {
	apply(s string, legacyEnglish bool) (string, error)
}

// Normalize applies the rules in order. With legacyEnglish, [English] follows Parakeet's rules.
func Normalize(s string, rules []Rule, legacyEnglish bool) (_ string, err error) {
	if err := checkTextSize(s); err != nil {
		return "", err
	}
	for _, rule := range rules {
		if s, err = rule.apply(s, legacyEnglish); err != nil {
			return "", err
		}
	}
	return s, nil
}

// HasRule reports whether n is among the rules.
func HasRule(rules []Rule, n Normalization) bool { return slices.Contains(rules, Rule(n)) }

// Normalization is a rule that needs only a name.
type Normalization string

// The normalisations.
const (
	// Trim removes white space from both ends.
	Trim Normalization = "trim"
	// CollapseSpaces trims, and makes one space of each run of white space.
	CollapseSpaces Normalization = "collapse_spaces"
	// Upper is Unicode's full upper-casing: ß becomes SS.
	Upper Normalization = "upper"
	// Lower is Unicode's full lower-casing: a final Σ becomes ς.
	Lower Normalization = "lower"
	// NFC joins letters and their accents.
	NFC Normalization = "nfc"
	// NFKC also replaces forms such as ﬁ, ² and Ａ by the plain ones.
	NFKC Normalization = "nfkc"
	// RemovePunctuation deletes Unicode's punctuation, which includes apostrophes and hyphens but not signs such as $ and +.
	RemovePunctuation Normalization = "remove_punctuation"
	// English spells out numbers and signs, and keeps only lower-case letters and some punctuation.
	English Normalization = "english"
)

// Normalizations lists them all.
var Normalizations = []Normalization{Trim, CollapseSpaces, Upper, Lower, NFC, NFKC, RemovePunctuation, English}

func (n Normalization) apply(s string, legacyEnglish bool) (string, error) {
	switch n {
	case Trim:
		return trim(s), nil
	case CollapseSpaces:
		return strings.Join(strings.FieldsFunc(s, isSpace), " "), nil
	case Upper:
		return upper(s), nil
	case Lower:
		return lower(s), nil
	case NFC:
		return norm.NFC.String(s), nil
	case NFKC:
		return norm.NFKC.String(s), nil
	case RemovePunctuation:
		return strings.Map(dropPunctuation, s), nil
	case English:
		if legacyEnglish {
			return english.NormalizeAsParakeet(s)
		}
		return english.Normalize(s), nil
	}
	panic("text: unknown normalization " + n)
}

func dropPunctuation(r rune) rune {
	if unicode.IsPunct(r) {
		return -1
	}
	return r
}

// needsFullCasing leaves the slow, full mapping to the texts that may need it.
func needsFullCasing(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf && !IsHan(r) })
}

func upper(s string) string {
	if needsFullCasing(s) {
		return cases.Upper(language.Und).String(s)
	}
	return strings.ToUpper(s)
}

func lower(s string) string {
	if needsFullCasing(s) {
		return cases.Lower(language.Und).String(s)
	}
	return strings.ToLower(s)
}
