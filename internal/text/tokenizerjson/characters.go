package tokenizerjson

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// The library takes its idea of a character from several sources, some of them old. To those, a later
// character is no mark, control or punctuation, and has no other form.
var (
	knownToCategories    = rangetable.Assigned("8.0.0")
	knownToNormalization = rangetable.Assigned("9.0.0")
)

// isControl is true for what BERT's normalizer removes.
func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r'
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && unicode.Is(knownToCategories, r)
}

// isAccent is true for the non-spacing marks of Unicode 8.
func isAccent(r rune) bool {
	switch r {
	case 0x1734, 0x1171E:
		return true
	case 0x1885, 0x1886, 0xA9BD, 0x111C9:
		return false
	}
	return r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r) && unicode.Is(knownToCategories, r)
}

// isMark is true for all marks of Unicode 9.
func isMark(r rune) bool {
	switch r {
	case 0x1CF2, 0x1CF3:
		return true
	case 0x111C9:
		return false
	}
	return unicode.IsMark(r) && unicode.Is(knownToNormalization, r)
}

// isPunctuation is true for ASCII's signs and the punctuation of Unicode 8.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return r == 0x166D || r == 0x111C9 || unicode.IsPunct(r) && unicode.Is(knownToCategories, r)
}

// ideographs are the blocks whose characters are words of their own to BERT.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

// wordCharacters, with the letters, is \w as Unicode defines it for regular expressions.
var wordCharacters = []*unicode.RangeTable{
	unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control,
	unicode.Nl, unicode.Other_Alphabetic, unicode.Other_Lowercase, unicode.Other_Uppercase,
}

func isWordCharacter(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_'
	}
	return unicode.IsLetter(r) || unicode.In(r, wordCharacters...)
}

// lowerCase maps one character with no regard to its neighbours, so a final Σ becomes σ.
func lowerCase(r rune) string {
	if r == 'İ' {
		return "i\u0307"
	}
	return string(unicode.ToLower(r))
}
