// Package english rewrites English text as character-based speech synthesis
// models were trained to read it.
//
// The rules are fixed, oddities included ("$2.5" has five cents), because
// trained models expect the ids that follow from them.
package english

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Normalize spells out numbers, removes accents, lowers the case, keeps only
// a to z, spaces and ' . , ? ! - and expands "i.e." and "e.g.". It fails on a
// number too large to have a name.
func Normalize(s string) (string, error) {
	s, err := spellNumbers(s)
	if err != nil {
		return "", err
	}
	s = strings.Map(plainLower, norm.NFD.String(s))
	s = strings.ReplaceAll(s, "i.e.", "that is")
	return strings.ReplaceAll(s, "e.g.", "for example"), nil
}

func plainLower(r rune) rune {
	switch {
	case 'A' <= r && r <= 'Z':
		return r - 'A' + 'a'
	case 'a' <= r && r <= 'z', strings.ContainsRune(" '.,?!-", r):
		return r
	}
	return -1
}
