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
	// Normalize lists what is done to the text first, in order. To deliver the result too, use the stage `normalize_text`.
	Normalize []textRule `yaml:"normalize"`
	// LegacyEnglish has `english` follow Parakeet's rules, which drop signs and misread some numbers.
	LegacyEnglish bool `yaml:"legacy_english" digest:"-"`
	// Tokenizer is a SentencePiece model or a tokenizer.json; the content decides which.
	Tokenizer string `yaml:"tokenizer"`
	// Tokenizers names a tokenizer for each language, as in `{en: en.model, de: de.model}`, or lists such pairs.
	// The ids of each follow those of the ones written before it.
	Tokenizers []namedTokenizer `yaml:"tokenizers"`
	// LanguageFrom names the column that chooses among `tokenizers`. A row that chooses none is left out.
	LanguageFrom string `yaml:"language_from"`
	// Units says what the text is split into. The default is `fields` with a `separator`, `words` with a `lexicon`,
	// `characters` with only a `table`, and else `pieces`.
	Units text.Units `yaml:"units"`
	// CJKApart makes a token of each character in U+4E00-9FFF, and splits the stretches between them alone.
	CJKApart bool `yaml:"cjk_apart"`
	// LegacyTies gives a unigram model the ids of SentencePiece 0.2.1, in place of those of later versions.
	LegacyTies bool `yaml:"legacy_ties"`
	// AddPrefixSpace has a byte-level tokenizer put a space before a text that starts without one, even if its file does not ask for that.
	AddPrefixSpace bool `yaml:"add_prefix_space"`
	// AddSpecialTokens puts the tokens of a tokenizer.json's post-processor around the text, or those of `whisper`.
	AddSpecialTokens bool `yaml:"add_special_tokens"`
	// Whisper puts Whisper's prompt before the text and its end token behind, in place of the post-processor's tokens.
	Whisper *whisperPrompt `yaml:"whisper"`
	// Canary makes NeMo's Canary 2 prompt, the transcript, or both and the end token.
	Canary string `yaml:"canary2" choices:"all,prompt,transcript"`
	// Start is a symbol or an id that goes before all other tokens.
	Start string `yaml:"start"`
	// End is a symbol or an id that goes after all other tokens.
	End string `yaml:"end"`
	// Lexicon is a file with a word and then its pieces on each line. Those take the place of each listed one among `words`.
	Lexicon string `yaml:"lexicon"`
	// Space is the symbol of a space among `characters`. The default is a space, or `|` in a vocab.json that has only that.
	Space string `yaml:"space"`
	// Separator lies between `fields`.
	Separator string `yaml:"separator"`
	// Table numbers the tokens: a file with a symbol and its id on each line, a vocab.json, a list of symbols, whose
	// positions count from 0, or the keys below. `auto` numbers the units that the data has, by code point.
	// With a tokenizer, its pieces are looked up here.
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

	// VocabSize, if set, refuses a vocabulary of any other size, such as another model's.
	VocabSize int `yaml:"vocab_size" digest:"-"`

	from, to, language Slot
	// vocabularies has one entry, unless there are several tokenizers.
	vocabularies vocabularies
	// start and end hold the ids of Start and End, or nothing.
	start, end []int64
	canary     *canaryPrompt
	// classes counts the different ids that it can make.
	classes int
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
	s.checkPrompts(b)
	if b.err != nil {
		return
	}
	options := text.Options{
		Normalize: compileRules(b, "normalize", s.Normalize), Units: s.Units, HanApart: s.CJKApart, Space: s.Space, Separator: s.Separator,
		Table: s.Table.load(b, s.Units), Special: s.Special.load(b), Unknown: s.Unknown, AllowUnknown: s.AllowUnknown,
		LegacyEnglish: s.LegacyEnglish, LegacyTies: s.LegacyTies, PrefixSpace: s.AddPrefixSpace,
	}
	b.Require(!s.LegacyEnglish || text.HasRule(options.Normalize, text.English), "legacy_english", "needs normalize: [english]")
	if s.Lexicon != "" {
		options.Lexicon = parseLines(b, "lexicon", s.Lexicon, text.ReadLexicon)
	}
	if s.Table.isAuto() {
		s.bindAutoTable(b, options)
		return
	}
	if s.Tokenizer != "" {
		options.Model = parseFile(b, "tokenizer", s.Tokenizer, text.ParseModel)
	}
	for _, named := range s.Tokenizers {
		options.Model = parseFile(b, "tokenizers", named.file, text.ParseModel)
		s.addVocabulary(b, named.language, options)
	}
	if s.Tokenizers == nil {
		s.addVocabulary(b, "", options)
	}
	if s.LanguageFrom != "" {
		s.language = b.Read("language_from", s.LanguageFrom, Text)
	}
	switch {
	case b.err != nil:
		return
	case s.Whisper != nil:
		s.Whisper.setup(b, options)
	case s.Canary != "":
		s.canary = newCanaryPrompt(b, s.Canary, s.vocabularies)
	}
	s.start, s.end = s.vocabularies.idsOf(b, "start", s.Start), s.vocabularies.idsOf(b, "end", s.End)
	s.declareSize(b)
	if s.Whisper != nil && s.Whisper.PreviousFrom != "" {
		s.Whisper.counted = b.writeCounted(s.to)
	}
}

func (s *tokenize) addVocabulary(b *Binder, language string, options text.Options) {
	if b.err != nil || !b.Require(!s.AddPrefixSpace || options.Model.ByteLevel(), "add_prefix_space", "needs a byte-level tokenizer") {
		return
	}
	b.Require(s.vocabularies.of(language) == nil, "tokenizers", "lists %q twice", language)
	encoder, err := text.NewEncoder(options)
	if !b.Check("unknown", err) {
		return
	}
	v := &vocabulary{Encoder: encoder, language: language, offset: int64(s.vocabularies.size()), symbols: sync.OnceValue(encoder.Symbols)}
	if s.AddSpecialTokens && s.Whisper == nil {
		v.before, v.after, err = encoder.Frame()
		b.Check("add_special_tokens", err)
	}
	for _, warning := range encoder.Warnings() {
		b.Warn("%s", warning)
	}
	s.vocabularies = append(s.vocabularies, v)
}

// declareSize counts a start or an end token beyond the vocabulary too. The size of written ids stays unknown.
func (s *tokenize) declareSize(b *Binder) {
	size := s.vocabularies.size()
	for _, id := range slices.Concat(s.start, s.end) {
		if s.Units != text.IDs {
			size = max(size, int(id)+1)
		}
	}
	b.Require(s.VocabSize == 0 || s.VocabSize == size, "vocab_size",
		"the vocabulary has %d ids, not %d: name the file of the model that you train", size, s.VocabSize)
	s.classes = size
	b.vocabulary(s.to, size)
}

// Skips leaves the ids as the caller has supplied them, where only the planner has the table. See [AutoTable].
func (s *tokenize) Skips(*Row, Draws) bool { return s.vocabularies == nil }

func (s *tokenize) chooseUnits() {
	switch {
	case s.Units != "":
	case s.Separator != "":
		s.Units = text.Fields
	case s.Lexicon != "":
		s.Units = text.Words
	case s.Tokenizer == "" && s.Table != nil:
		s.Units = text.Characters
	default:
		s.Units = text.Pieces
	}
}

// checkOptions refuses an option that the units need and lack, or would ignore.
func (s *tokenize) checkOptions(b *Binder) {
	b.OneOf("units", string(s.Units), string(text.Pieces), string(text.Characters),
		string(text.Words), string(text.Fields), string(text.Whole), string(text.IDs))
	applies := func(option string, given, wanted bool) {
		b.Require(!given || wanted, option, "does not apply to units: %s", s.Units)
	}
	b.Require(s.Tokenizers == nil || s.Tokenizer == "" && s.Table == nil, "tokenizers", "give the ids themselves: remove tokenizer and table")
	applies("tokenizer", s.Tokenizer != "", s.Units == text.Pieces)
	applies("tokenizers", s.Tokenizers != nil, s.Units == text.Pieces)
	applies("cjk_apart", s.CJKApart, s.Units == text.Pieces || s.Units == text.Words)
	applies("legacy_ties", s.LegacyTies, s.Units == text.Pieces)
	applies("add_prefix_space", s.AddPrefixSpace, s.Units == text.Pieces)
	applies("whisper", s.Whisper != nil, s.Units == text.Pieces)
	applies("lexicon", s.Lexicon != "", s.Units == text.Words)
	applies("space", s.Space != "", s.Units == text.Characters)
	applies("separator", s.Separator != "", s.Units == text.Fields)
	applies("table", s.Table != nil, s.Units != text.IDs)
	applies("special", s.Special != nil, s.Units != text.IDs)
	applies("unknown", s.Unknown != "", s.Units != text.IDs)
	switch s.Units {
	case text.Pieces:
		b.Require(s.Tokenizer != "" || len(s.Tokenizers) > 0, "tokenizer", "name a SentencePiece model or a tokenizer.json, or give a table and other units")
	case text.IDs:
	default:
		b.Require(s.Table != nil, "table", "units: %s needs a table of symbols", s.Units)
		b.Require(s.Units != text.Fields || s.Separator != "", "separator", "units: fields needs a separator")
	}
}

// checkPrompts refuses two ways to put tokens around the text, and a way to choose a tokenizer that has no choice.
func (s *tokenize) checkPrompts(b *Binder) {
	several := s.Tokenizers != nil
	b.Require(s.Whisper == nil || s.Table == nil && s.AddSpecialTokens, "whisper", "adds special tokens with the tokenizer's own ids: remove table and add_special_tokens")
	b.Require(s.Whisper == nil || !several, "whisper", "needs one tokenizer, not tokenizers")
	b.Require(s.Canary == "" || several, "canary2", "needs tokenizers, with %s among them", canarySpecials)
	b.Require(s.LanguageFrom == "" || several, "language_from", "chooses among tokenizers; Whisper's language_from goes under whisper")
	b.Require(!several || s.LanguageFrom != "" || s.Canary != "", "tokenizers", "name the column that chooses among them with language_from")
	b.Require(s.Start == "" && s.End == "" || s.Whisper == nil && s.Canary == "", "start", "the prompt has its own first and last token: remove start and end")
}

// limitsUnknown is false where the job has said what many unknown tokens mean. That
// includes a class that it names for all unlisted ones, as keyword spotting does.
func (s *tokenize) limitsUnknown() bool {
	hasOtherClass := s.Units == text.Whole && s.Unknown != ""
	return !s.Table.isAuto() && !s.AllowUnknown && !s.vocabularies[0].Drops() && !hasOtherClass
}

// Predict has to encode: nothing less tells the length.
func (s *tokenize) Predict(r *Row, _ Draws) error {
	own, err := s.encode(r)
	s.to.In(r).revised = err == nil && s.Tokenizers == nil && s.vocabularies[0].Revised(s.from.In(r).Text, own)
	return err
}

func (s *tokenize) Apply(r *Row, _ Draws) error {
	if _, err := s.encode(r); err != nil || r.Drew == nil || s.Units == text.IDs {
		return err
	}
	var pieces []string
	for _, id := range s.to.In(r).Ints {
		pieces = append(pieces, s.vocabularies.symbol(id))
	}
	r.Drew(r.stage, strings.Join(pieces, "·"))
	return nil
}

// textIDs is a row's memory for the ids of a text, before anything is put around them.
type textIDs struct{ ids []int64 }

// encode makes the value, and returns the ids of the text itself.
func (s *tokenize) encode(r *Row) (own []int64, err error) {
	vocabulary, err := s.vocabularyFor(r)
	if err != nil {
		return nil, err
	}
	transcript, v, scratch := s.from.In(r).Text, s.to.In(r), ScratchOf[textIDs](r)
	own, coverage, err := vocabulary.Encode(scratch.ids[:0], transcript)
	scratch.ids = own
	switch {
	case err != nil:
	case len(own) == 0 && !s.AllowEmpty:
		err = fmt.Errorf("the text %.60q gives no tokens: mend it or remove the utterance", transcript)
	case s.Whisper != nil:
		v.Ints, err = s.Whisper.frame(r, v.Ints[:0], own)
	case s.canary != nil:
		v.Ints, err = s.canary.frame(r, v.Ints[:0], vocabulary.shift(own), transcript)
	default:
		v.Ints = append(vocabulary.frame(append(v.Ints[:0], s.start...), own), s.end...)
	}
	v.Shape, v.Unknown, v.Counted = Shape{Length: len(v.Ints), Width: 1, Classes: s.classes}, coverage.Unknown, coverage.Total
	if s.Whisper != nil && s.Whisper.PreviousFrom != "" {
		counted := s.Whisper.counted.In(r)
		counted.Unknown, counted.Counted = v.Unknown, v.Counted
	}
	return own, err
}

func (s *tokenize) vocabularyFor(r *Row) (*vocabulary, error) {
	var language string
	if s.LanguageFrom != "" {
		language = s.language.In(r).Text
	}
	if s.canary != nil {
		return s.canary.vocabularyFor(r, language)
	}
	if v := s.vocabularies.of(language); v != nil {
		return v, nil
	}
	return nil, errNoTokenizer
}
