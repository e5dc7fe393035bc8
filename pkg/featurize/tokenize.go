package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/rng"
	"github.com/speechfeed/speechfeed/internal/text"
)

func init() {
	register("tokenize", func() stage {
		return &tokenize{From: textValue, To: tokensValue, AllowEmpty: true}
	})
}

// tokenize normalises a text, splits it into units and numbers them.
type tokenize struct {
	From       string               `yaml:"from"`
	To         string               `yaml:"to"`
	Normalize  []text.Normalization `yaml:"normalize"`
	Tokenizer  string               `yaml:"tokenizer"`
	Units      text.Units           `yaml:"units"`
	CJKApart   bool                 `yaml:"cjk_apart"`
	LegacyTies bool                 `yaml:"legacy_ties"`
	Space      string               `yaml:"space"`
	Separator  string               `yaml:"separator"`
	Table      *symbolTable         `yaml:"table"`
	Special    *symbolList          `yaml:"special"`
	Unknown    string               `yaml:"unknown"`
	AllowEmpty bool                 `yaml:"allow_empty"`

	from, to slot
	encoder  *text.Encoder
}

func (s *tokenize) setup(b *binder) {
	s.from = b.read("from", s.From, Text)
	s.to = b.write(s.To, Integers)
	s.chooseUnits()
	if s.checkOptions(b); b.err != nil {
		return
	}
	options := text.Options{
		Normalize: s.Normalize, Units: s.Units, HanApart: s.CJKApart, Space: s.Space, Separator: s.Separator,
		Table: s.Table.load(b), Special: s.Special.load(b), Unknown: s.Unknown, LegacyTies: s.LegacyTies,
	}
	if s.Space == "" {
		options.Space = " "
	}
	if s.Tokenizer != "" {
		options.Model = parseFile(b, "tokenizer", s.Tokenizer, text.ParseModel)
	}
	if b.err != nil {
		return
	}
	encoder, err := text.NewEncoder(options)
	if !b.check("unknown", err) {
		return
	}
	s.encoder = encoder
	b.vocabulary(s.to, encoder.VocabularySize())
	for _, warning := range encoder.Warnings() {
		b.warn("%s", warning)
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
func (s *tokenize) checkOptions(b *binder) {
	for _, n := range s.Normalize {
		b.oneOf("normalize", string(n), string(text.Trim), string(text.Upper), string(text.English))
	}
	b.oneOf("units", string(s.Units), string(text.Pieces), string(text.Characters),
		string(text.Words), string(text.Fields), string(text.Whole), string(text.IDs))
	applies := func(option string, given, wanted bool) {
		b.require(!given || wanted, option, "does not apply to units: %s", s.Units)
	}
	applies("tokenizer", s.Tokenizer != "", s.Units == text.Pieces)
	applies("cjk_apart", s.CJKApart, s.Units == text.Pieces)
	applies("legacy_ties", s.LegacyTies, s.Units == text.Pieces)
	applies("space", s.Space != "", s.Units == text.Characters)
	applies("separator", s.Separator != "", s.Units == text.Fields)
	applies("table", s.Table != nil, s.Units != text.IDs)
	applies("special", s.Special != nil, s.Units != text.IDs)
	applies("unknown", s.Unknown != "", s.Units != text.IDs)
	switch s.Units {
	case text.Pieces:
		b.require(s.Tokenizer != "", "tokenizer", "name a SentencePiece model or a tokenizer.json, or give a table and other units")
	case text.IDs:
	default:
		b.require(s.Table != nil, "table", "units: %s needs a table of symbols", s.Units)
		b.require(s.Units != text.Fields || s.Separator != "", "separator", "units: fields needs a separator")
	}
}

// predict has to encode: nothing less tells the length.
func (s *tokenize) predict(r *Row, draw rng.Stream) error { return s.apply(r, draw) }

func (s *tokenize) apply(r *Row, _ rng.Stream) (err error) {
	transcript, v := s.from.in(r).Text, s.to.in(r)
	if v.Ints, v.Unknown, err = s.encoder.Encode(v.Ints[:0], transcript); err != nil {
		return err
	}
	v.Shape = Shape{Length: len(v.Ints), Width: 1}
	if v.Length == 0 && !s.AllowEmpty {
		return fmt.Errorf("the text %.60q gives no tokens: mend it or remove the utterance", transcript)
	}
	return nil
}
