package text

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// maxTextBytes keeps offsets within int32, however much normalisation adds.
const maxTextBytes = 1 << 20

func checkTextSize(s string) error {
	if len(s) > maxTextBytes {
		return fmt.Errorf("the text has %d bytes; the limit is %d", len(s), maxTextBytes)
	}
	return nil
}

// Units says what a text is split into.
type Units string

// The units.
const (
	// Pieces are what the tokenizer makes.
	Pieces Units = "pieces"
	// Characters are code points.
	Characters Units = "characters"
	// Words are what lies between runs of white space.
	Words Units = "words"
	// Fields are what lies between separators, even if that is nothing.
	Fields Units = "fields"
	// Whole makes one token of the text, such as a speaker's name.
	Whole Units = "whole"
	// IDs are integers written out, such as `7 9 2`, and take no table.
	IDs Units = "ids"
)

// The values of [Options.Unknown] that are neither a symbol nor an id.
const (
	dropUnknown   = "drop"
	refuseUnknown = "error"
)

// Options describe an [Encoder]. Pieces need a Model; other units, bar IDs, need a Table.
type Options struct {
	Normalize []Rule
	// LegacyEnglish has [English] follow Parakeet's rules.
	LegacyEnglish bool
	Units         Units
	Model         *Model
	// LegacyTies scores a unigram model's segmentations as SentencePiece did up to 0.2.1.
	LegacyTies bool
	// PrefixSpace has a byte-level model start each text with a space, whatever its file says.
	PrefixSpace bool
	// HanApart keeps CJK ideographs from the model: each is a token.
	HanApart bool
	// Lexicon, unless nil, replaces each of the Words that it lists.
	Lexicon Lexicon
	// Space is the symbol of a space among Characters. The default is the table's, or else a space.
	Space string
	// Separator lies between Fields.
	Separator string
	// Special, unless nil, has texts cut at bracketed spans; those listed are one token each.
	Special []string
	// Table numbers the tokens, in place of the Model if there is one.
	Table *Table
	// Unknown is what a token without an id becomes: "drop", "error", an id or
	// a symbol. If empty, it is the model's unknown piece, the table's <unk>, or else an error.
	Unknown string
	// AllowUnknown makes that last resort a drop.
	AllowUnknown bool
}

// An Encoder turns texts into ids.
type Encoder struct {
	options Options
	split   splitter
	// table gives the ids: the options' table, or else the model's. It is never nil.
	table *Table
	// unknown is the id of a token that the table lacks. If it is noID, such a
	// token is left out where drops is set, and else refused.
	unknown int32
	drops   bool
	// legacy has the same options under the rules that [Encoder.Revised] compares with.
	// It is nil where those are no different.
	legacy *Encoder
}

// Coverage tells how well a vocabulary fits a text.
type Coverage struct {
	// Unknown counts the tokens that the vocabulary lacked.
	Unknown int
	// Total counts all tokens, dropped ones too. A lone ▁ before an unknown token is part of that one:
	// otherwise a text of nothing but unknown words would be half known.
	Total int
}

// NewEncoder fails only on an Unknown that it cannot resolve.
func NewEncoder(o Options) (*Encoder, error) {
	e, err := newEncoder(o)
	if err != nil {
		return nil, err
	}
	legacy := o
	legacy.LegacyEnglish, legacy.AllowUnknown = true, true
	if o.Table != nil && o.Table.legacy != nil {
		legacy.Table = o.Table.legacy
	}
	if legacy.Table != o.Table || !o.LegacyEnglish && HasRule(o.Normalize, English) {
		// If the legacy table lacks the Unknown symbol, no checkpoint was ever saved under it.
		e.legacy, _ = newEncoder(legacy)
	}
	return e, nil
}

func newEncoder(o Options) (*Encoder, error) {
	if o.Units == Characters {
		o.Space = cmp.Or(o.Space, o.Table.space, " ")
	}
	e := &Encoder{options: o, split: o.splitter(), table: o.Table, unknown: noID}
	switch {
	case o.Table != nil:
		e.unknown = o.Table.id("<unk>")
	case o.Model != nil:
		e.table, e.unknown = o.Model.vocabulary, o.Model.unknown
	default:
		e.table = &Table{}
	}
	switch o.Unknown {
	case "":
	case dropUnknown, refuseUnknown:
		e.unknown = noID
	default:
		id, isID, err := ParseID(o.Unknown)
		if err != nil {
			return nil, err
		}
		if !isID {
			id = int64(e.table.id(o.Unknown))
		}
		if id == noID {
			return nil, fmt.Errorf("%q is not in the vocabulary: give one of its symbols, an id, %s or %s", o.Unknown, dropUnknown, refuseUnknown)
		}
		e.unknown = int32(id)
	}
	e.drops = e.unknown == noID && (o.Unknown == dropUnknown || o.Unknown == "" && o.AllowUnknown)
	return e, nil
}

// ParseID reads an option that is either an id or a symbol.
func ParseID(option string) (id int64, isID bool, err error) {
	id, notNumber := strconv.ParseInt(option, 10, 64)
	if notNumber == nil && (id < 0 || id > maxID) {
		return 0, false, fmt.Errorf("the id %d is outside 0 to %d", id, maxID)
	}
	return id, notNumber == nil, nil
}

// ID returns the id of a symbol, if the vocabulary has it.
func (e *Encoder) ID(symbol string) (id int64, known bool) {
	id = int64(e.table.id(symbol))
	return id, id != noID
}

// Drops reports whether unknown tokens are left out.
func (e *Encoder) Drops() bool { return e.drops }

// splitter nests the splitters that the options ask for. The outermost sees the text first.
func (o *Options) splitter() splitter {
	var split splitter
	switch o.Units {
	case Pieces:
		split = o.Model.split
	case Characters:
		split = splitCharacters(o.Space)
	case Words, IDs:
		split = splitWords(o.Lexicon)
	case Fields:
		split = splitFields(o.Separator)
	case Whole:
		split = keepWhole
	default:
		panic("text: unknown units " + o.Units)
	}
	if o.HanApart {
		split = aroundHan(split)
	}
	if o.Special == nil {
		return split
	}
	special := map[string]bool{}
	for _, symbol := range o.Special {
		special[symbol] = true
	}
	// A model has its own rules for white space.
	return aroundBrackets(special, o.Units != Pieces, split)
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Encode appends the ids of s to dst, and counts the tokens that the vocabulary lacked.
func (e *Encoder) Encode(dst []int64, s string) ([]int64, Coverage, error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	if err := e.splitInto(w, s); err != nil {
		return dst, Coverage{}, err
	}
	if e.options.Units == IDs {
		ids, err := appendIntegers(dst, w.tokens)
		return ids, Coverage{Total: len(w.tokens)}, err
	}
	return e.appendIDs(dst, w.tokens)
}

// AddUnits adds to a set the symbols that Encode would look up for s, which may be views of s. It adds none if Encode would refuse s.
func (e *Encoder) AddUnits(s string, units map[string]bool) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	if e.splitInto(w, s) == nil {
		for _, t := range w.tokens {
			units[t.symbol] = true
		}
	}
}

// splitInto normalises s, and leaves its tokens in w.
func (e *Encoder) splitInto(w *workspace, s string) error {
	s, err := Normalize(s, e.options.Normalize, e.options.LegacyEnglish)
	if err != nil {
		return err
	}
	w.tokens, w.err, w.legacyTies, w.prefixSpace = w.tokens[:0], nil, e.options.LegacyTies, e.options.PrefixSpace
	e.split(w, s)
	return w.err
}

// Revised reports whether ids, which Encode made of s, differ from those of the legacy rules:
// Parakeet's for [English], and a table's symbols taken as each line's text up to its first space.
// Checkpoints exist that were saved under the same options with those rules, and a digest must tell them apart.
func (e *Encoder) Revised(s string, ids []int64) bool {
	if e.legacy == nil {
		return false
	}
	legacyIDs, _, err := e.legacy.Encode(nil, s)
	return err != nil || !slices.Equal(ids, legacyIDs)
}

// Frame returns the ids of the special tokens that the model's file puts around a text. Encode adds none.
func (e *Encoder) Frame() (before, after []int64, err error) {
	if e.options.Model == nil {
		return nil, nil, nil
	}
	var ids [2][]int64
	for side, tokens := range e.options.Model.specialTokens {
		var coverage Coverage
		ids[side], coverage, err = e.appendIDs(nil, tokens)
		if err != nil || coverage.Unknown > 0 {
			return nil, nil, errors.New("the table lacks a special token that the tokenizer puts around each text")
		}
	}
	return ids[0], ids[1], nil
}

// appendIDs numbers the tokens. A table in the options overrides the ids that a model gave them.
func (e *Encoder) appendIDs(dst []int64, tokens []token) ([]int64, Coverage, error) {
	coverage := Coverage{Total: len(tokens)}
	afterWordMark := false
	for _, t := range tokens {
		if t.id == unnumbered || e.options.Table != nil {
			t.id = e.table.id(t.symbol)
		}
		known := t.id != noID
		if !known {
			if e.refuses(t.symbol) {
				return dst, coverage, e.unknownToken(t.symbol)
			}
			t.id = e.unknown
			coverage.Unknown++
			if afterWordMark {
				coverage.Total--
			}
		}
		afterWordMark = known && t.symbol == wordMark && e.options.Units == Pieces
		if t.id != noID {
			dst = append(dst, int64(t.id))
		}
	}
	return dst, coverage, nil
}

// refuses reports whether a symbol that the vocabulary lacks is an error. By default an empty field is none,
// as nothing is lost with it, and nor is a control character that a byte-level model lacks.
func (e *Encoder) refuses(symbol string) bool {
	saysNothing := symbol == "" && e.options.Units == Fields || e.options.Model != nil && e.options.Model.isControlByte(symbol)
	return e.unknown == noID && !e.drops && (!saysNothing || e.options.Unknown != "")
}

// unknownToken names the likeliest mend.
func (e *Encoder) unknownToken(symbol string) error {
	has := func(symbol string) bool { return e.table.id(symbol) != noID }
	mend := "add it"
	switch {
	case symbol == " " && e.options.Units == Characters:
		mend = "name the symbol of a space with space"
	case has(trim(symbol)):
		mend = "remove the white space around it, as normalize: [trim] does at the ends of the text"
	case has(upper(symbol)):
		mend = "upper-case the text with normalize: [upper]"
	case has(lower(symbol)):
		mend = "lower-case the text with normalize: [lower]"
	}
	return fmt.Errorf("the token %.40q is not in the vocabulary: %s, or set unknown to a symbol, an id or %s", symbol, mend, dropUnknown)
}

func appendIntegers(dst []int64, tokens []token) ([]int64, error) {
	for _, t := range tokens {
		id, err := strconv.ParseInt(t.symbol, 10, 64)
		if err != nil {
			return dst, fmt.Errorf("the text should list integer ids, but has %.40q: %w", t.symbol, errors.Unwrap(err))
		}
		dst = append(dst, id)
	}
	return dst, nil
}

// VocabularySize is one more than the largest id, or 0 for IDs.
func (e *Encoder) VocabularySize() int { return max(e.table.size, int(e.unknown)+1) }

// Symbols returns a function that names an id: by the least of its symbols, or else by its number.
func (e *Encoder) Symbols() func(id int64) string {
	symbols := make(map[int64]string, len(e.table.ids))
	for symbol, id := range e.table.ids {
		if other, shared := symbols[int64(id)]; !shared || symbol < other {
			symbols[int64(id)] = symbol
		}
	}
	return func(id int64) string {
		if symbol, known := symbols[id]; known {
			return symbol
		}
		return strconv.FormatInt(id, 10)
	}
}

// Warnings lists what works, but is probably not what was meant.
func (e *Encoder) Warnings() []string {
	var warnings []string
	note := func(symbols []string, problem string) {
		if len(symbols) > 5 {
			symbols = append(symbols[:5:5], fmt.Sprintf("and %d more", len(symbols)-5))
		}
		if len(symbols) > 0 {
			warnings = append(warnings, problem+": "+strings.Join(symbols, " "))
		}
	}
	var notUpper, bare, unlisted []string
	for _, symbol := range e.options.Special {
		start, end := findBracketed(symbol)
		switch {
		case HasRule(e.options.Normalize, Upper) && upper(symbol) != symbol:
			notUpper = append(notUpper, symbol)
		case start != 0 || end != len(symbol):
			bare = append(bare, symbol)
		case e.table.id(symbol) == noID:
			unlisted = append(unlisted, symbol)
		}
	}
	note(notUpper, "the text is upper-cased, so these special symbols never match; write them in upper case, in the table too")
	note(bare, "these special symbols are not of the form [..], <..> or {..}, so they do not match among other words")
	note(unlisted, "these special symbols are not in the vocabulary, so they count as unknown")
	note(e.table.repeated, "the table lists these symbols more than once, and the last id counts")
	return warnings
}
