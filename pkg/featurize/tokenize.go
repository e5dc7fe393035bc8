package featurize

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/text"
)

// tokenize normalises a text, splits it into units and numbers them.
type tokenize struct {
	// From names the text.
	From string `yaml:"from"`
	// To names the ids.
	To string `yaml:"to"`
	// Normalize lists what is done to the text first, in order.
	Normalize []text.Normalization `yaml:"normalize"`
	// LegacyEnglish has `english` follow Parakeet's rules, which drop signs and misread some numbers.
	LegacyEnglish bool `yaml:"legacy_english" digest:"-"`
	// Tokenizer is a SentencePiece model or a tokenizer.json; the content decides which.
	Tokenizer string `yaml:"tokenizer"`
	// Units says what the text is split into. The default is `fields` with a `separator`,
	// `characters` with only a `table`, and else `pieces`.
	Units text.Units `yaml:"units"`
	// CJKApart makes a token of each character in U+4E00-9FFF, and has the tokenizer encode the stretches between them alone.
	CJKApart bool `yaml:"cjk_apart"`
	// LegacyTies gives a unigram model the ids of SentencePiece 0.2.1, in place of those of later versions.
	LegacyTies bool `yaml:"legacy_ties"`
	// AddPrefixSpace has a byte-level tokenizer put a space before a text that starts without one, even if its file does not ask for that.
	AddPrefixSpace bool `yaml:"add_prefix_space"`
	// AddSpecialTokens puts the tokens of a tokenizer.json's post-processor around the text, or those of `whisper`.
	AddSpecialTokens bool `yaml:"add_special_tokens"`
	// Whisper puts Whisper's prompt before the text and its end token behind, in place of the post-processor's tokens.
	Whisper *whisperPrompt `yaml:"whisper"`
	// Space is the symbol of a space among `characters`. The default is a space.
	Space string `yaml:"space"`
	// Separator lies between `fields`.
	Separator string `yaml:"separator"`
	// Table numbers the tokens: a file with a symbol and its id on each line, a list of symbols, whose
	// positions count from 0, or the keys below. With a tokenizer, its pieces are looked up here.
	Table *symbolTable `yaml:"table"`
	// Special is a file of one symbol a line, or a list. The text is cut before and after each `[..]`, `<..>` and
	// `{..}`, blank parts are dropped and, unless the units are pieces, the others are trimmed.
	// A listed part is one token; any other is split alone.
	Special *symbolList `yaml:"special"`
	// Unknown is what a token without an id becomes: a symbol, an id, `drop` or `error`. The default is
	// the tokenizer's unknown piece; with a table its `<unk>`; else `error`.
	Unknown string `yaml:"unknown"`
	// AllowUnknown accepts a corpus whose tokens are over half unknown, and makes that last default `drop`.
	AllowUnknown bool `yaml:"allow_unknown" digest:"-"`
	// AllowEmpty accepts a text that gives no tokens. If it is false, such a text fails the job.
	AllowEmpty bool `yaml:"allow_empty"`

	from, to      Slot
	encoder       *text.Encoder
	before, after []int64
	// symbols is built only if a row is asked what it drew.
	symbols func() func(id int64) string
}

func defaultTokenize() Stage {
	return &tokenize{From: textValue, To: tokensValue, AllowEmpty: true, AddSpecialTokens: true}
}

func (s *tokenize) Setup(b *Binder) {
	s.from = b.Read("from", s.From, Text)
	s.to = b.Write(s.To, Integers)
	s.chooseUnits()
	b.step.splitsText = s.Units == text.Pieces || s.Units == text.Characters || s.Units == text.Words
	b.step.makesLabel, b.step.holdsTimes = s.Units == text.Whole, s.Whisper != nil && s.Whisper.Timestamps
	s.checkOptions(b)
	if b.err != nil {
		return
	}
	options := text.Options{
		Normalize: s.Normalize, Units: s.Units, HanApart: s.CJKApart, Space: s.Space, Separator: s.Separator,
		Table: s.Table.load(b, s.Units), Special: s.Special.load(b), Unknown: s.Unknown, AllowUnknown: s.AllowUnknown,
		LegacyEnglish: s.LegacyEnglish, LegacyTies: s.LegacyTies, PrefixSpace: s.AddPrefixSpace,
	}
	if s.Space == "" {
		options.Space = " "
	}
	if s.Tokenizer != "" {
		options.Model = parseFile(b, "tokenizer", s.Tokenizer, text.ParseModel)
	}
	if b.err != nil || !b.Require(!s.AddPrefixSpace || options.Model.ByteLevel(), "add_prefix_space", "needs a byte-level tokenizer") {
		return
	}
	encoder, err := text.NewEncoder(options)
	if !b.Check("unknown", err) {
		return
	}
	s.encoder, s.symbols = encoder, sync.OnceValue(encoder.Symbols)
	switch {
	case s.Whisper != nil:
		s.after = s.Whisper.Setup(b, options.Model)
	case s.AddSpecialTokens:
		s.before, s.after, err = encoder.Frame()
		b.Check("add_special_tokens", err)
	}
	b.vocabulary(s.to, encoder.VocabularySize())
	for _, warning := range encoder.Warnings() {
		b.Warn("%s", warning)
	}
}

func (s *tokenize) chooseUnits() {
	switch {
	case s.Units != "":
	case s.Separator != "":
		s.Units = text.Fields
	case s.Tokenizer == "" && s.Table != nil:
		s.Units = text.Characters
	default:
		s.Units = text.Pieces
	}
}

// checkOptions refuses an option that the units need and lack, or would ignore.
func (s *tokenize) checkOptions(b *Binder) {
	for _, n := range s.Normalize {
		b.OneOf("normalize", string(n), string(text.Trim), string(text.Upper), string(text.English))
	}
	b.Require(!s.LegacyEnglish || slices.Contains(s.Normalize, text.English), "legacy_english", "needs normalize: [english]")
	b.OneOf("units", string(s.Units), string(text.Pieces), string(text.Characters),
		string(text.Words), string(text.Fields), string(text.Whole), string(text.IDs))
	applies := func(option string, given, wanted bool) {
		b.Require(!given || wanted, option, "does not apply to units: %s", s.Units)
	}
	applies("tokenizer", s.Tokenizer != "", s.Units == text.Pieces)
	applies("cjk_apart", s.CJKApart, s.Units == text.Pieces)
	applies("legacy_ties", s.LegacyTies, s.Units == text.Pieces)
	applies("add_prefix_space", s.AddPrefixSpace, s.Units == text.Pieces)
	applies("whisper", s.Whisper != nil, s.Units == text.Pieces)
	b.Require(s.Whisper == nil || s.Table == nil && s.AddSpecialTokens, "whisper", "adds special tokens with the tokenizer's own ids: remove table and add_special_tokens")
	applies("space", s.Space != "", s.Units == text.Characters)
	applies("separator", s.Separator != "", s.Units == text.Fields)
	applies("table", s.Table != nil, s.Units != text.IDs)
	applies("special", s.Special != nil, s.Units != text.IDs)
	applies("unknown", s.Unknown != "", s.Units != text.IDs)
	switch s.Units {
	case text.Pieces:
		b.Require(s.Tokenizer != "", "tokenizer", "name a SentencePiece model or a tokenizer.json, or give a table and other units")
	case text.IDs:
	default:
		b.Require(s.Table != nil, "table", "units: %s needs a table of symbols", s.Units)
		b.Require(s.Units != text.Fields || s.Separator != "", "separator", "units: fields needs a separator")
	}
}

// limitsUnknown is false where the job has said what many unknown tokens mean. That
// includes a class that it names for all unlisted ones, as keyword spotting does.
func (s *tokenize) limitsUnknown() bool {
	hasOtherClass := s.Units == text.Whole && s.Unknown != ""
	return !s.AllowUnknown && !s.encoder.Drops() && !hasOtherClass
}

// Predict has to encode: nothing less tells the length.
func (s *tokenize) Predict(r *Row, _ Draws) error {
	own, err := s.encode(r)
	s.to.In(r).revised = err == nil && s.encoder.Revised(s.from.In(r).Text, own)
	return err
}

func (s *tokenize) Apply(r *Row, _ Draws) error {
	if _, err := s.encode(r); err != nil || r.Drew == nil || s.Units == text.IDs {
		return err
	}
	var pieces []string
	for _, id := range s.to.In(r).Ints {
		pieces = append(pieces, s.symbols()(id))
	}
	r.Drew(r.stage, strings.Join(pieces, "·"))
	return nil
}

// encode makes the value, and returns the ids of the text itself.
func (s *tokenize) encode(r *Row) (own []int64, err error) {
	transcript, v, before := s.from.In(r).Text, s.to.In(r), s.before
	if s.Whisper != nil {
		if before, err = s.Whisper.idsFor(r); err != nil {
			return nil, err
		}
	}
	ids, coverage, err := s.encoder.Encode(append(v.Ints[:0], before...), transcript)
	if err != nil {
		return nil, err
	}
	own = ids[len(before):]
	switch {
	case len(own) == 0 && !s.AllowEmpty:
		return nil, fmt.Errorf("the text %.60q gives no tokens: mend it or remove the utterance", transcript)
	case s.Whisper != nil:
		if err := s.Whisper.checkText(own); err != nil {
			return nil, err
		}
	}
	ids = append(ids, s.after...)
	v.Shape, v.Ints, v.Unknown, v.Counted = Shape{Length: len(ids), Width: 1}, ids, coverage.Unknown, coverage.Total
	return own, nil
}
