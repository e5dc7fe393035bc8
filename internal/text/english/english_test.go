package english

import (
	"strings"
	"testing"
)

func TestNormalize(t *testing.T) {
	for text, want := range map[string]string{
		"12,345":               "twelve thousand, three hundred forty-five",
		"3021 0 007":           "three thousand twenty-one zero seven",
		"1000000 2000100":      "one million two million, one hundred",
		"101st 1020th":         "one hundred and first one thousand and twentieth",
		"2nd 12th 23rd 100th":  "second twelfth twenty-third one hundredth",
		"1984 1001 1900":       "nineteen eighty-four ten oh one nineteen hundred",
		"1000 2000 2009 2010":  "one thousand two thousand two thousand nine twenty ten",
		"2999 3000":            "twenty-nine ninety-nine three thousand",
		"$2.5 $1.01":           "two dollars, five cents one dollar, one cent",
		"$0.00 $.50 $1,000":    "zero dollars fifty cents one thousand dollars",
		"$1.2.3":               "one point two.three dollars",
		"£1,500 3.14":          "fifteen hundred pounds three point fourteen",
		"b2b 1,2":              "btwob twelve",
		`Café  "Müller's"; ß中`: "cafe  muller's ",
		"I.e., e.g. no!":       "that is, for example no!",
	} {
		if got, err := Normalize(text); got != want || err != nil {
			t.Errorf("Normalize(%q) = %q, %v, want %q", text, got, err, want)
		}
	}
}

func TestLargestNumber(t *testing.T) {
	largest := "1" + strings.Repeat("0", 35)
	if got, err := Normalize(largest); got != "one hundred decillion" || err != nil {
		t.Errorf("Normalize(1e35) = %q, %v", got, err)
	}
	if _, err := Normalize(largest + "0"); err == nil || !strings.Contains(err.Error(), "37 digits") {
		t.Errorf("Normalize(1e36): error = %v", err)
	}
}
