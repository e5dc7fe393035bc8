package featurize

import (
	"strings"
	"testing"
)

func TestNormalizeText(t *testing.T) {
	for _, tt := range []struct{ rules, text, want string }{
		{"[nfkc, lower, remove_punctuation, collapse_spaces]", " Ｉt's\u00a0ﬁne —\t$5, ΟΔΟΣ!\n", "its fine $5 οδος"},
		{"nfc", "e\u0301²", "é²"},
		{`[{replace: '\[\w+\]'}, trim]`, "[rire] ça", "ça"},
		{`{replace: '(\d+)%', with: '\1 percent, $1'}`, "5%", "5 percent, $1"},
	} {
		_, got, err := runTextStage(t, "normalize_text", "{rules: "+tt.rules+"}", tt.text)
		if err != nil || got.Text != tt.want {
			t.Errorf("%s makes %q, %v of %q, want %q", tt.rules, got.Text, err, tt.text, tt.want)
		}
	}
}

func TestNormalizeTextRefusals(t *testing.T) {
	for rules, want := range map[string]string{
		"[]":                           "rules: list what to do",
		"[lowr]":                       `rules: unknown value "lowr": did you mean "lower"`,
		"[{with: a}]":                  "a rule is a name, or {replace",
		"[{pattern: a}]":               "unknown key",
		"[{replace: '(a'}]":            `"(a" is not a regular expression`,
		`[{replace: '(a)', with: \2}]`: `\2 in "\\2" is no group`,
		"[{replace: a, with: " + strings.Repeat("a", 1025) + "}, {replace: a, with: " + strings.Repeat("a", 1025) + "}]": "longer than the limit",
	} {
		if _, _, err := runTextStage(t, "normalize_text", "{rules: "+rules+"}", "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: error = %v, want %q", rules, err, want)
		}
	}
}
