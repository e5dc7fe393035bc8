package featurize

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// canarySpecials names the tokenizer that holds the pieces of the prompt.
const canarySpecials = "spl_tokens"

var (
	// canaryRegions gives the tokenizer of a language that has none under its own name.
	canaryRegions = map[string]string{"en": "en-US", "de": "de-DE", "es": "es-ES", "fr": "fr-FR"}
	canaryTime    = regexp.MustCompile(`<\|\d+\|>`)
)

// A canarySlot is a place in the prompt, which the column of the same name fills.
type canarySlot struct {
	name string
	// otherwise stands in for a column that is absent or empty. A slot without it needs its column.
	otherwise string
	// piece spells the token for a column's value.
	piece func(name, value string) string
}

var canarySlots = []canarySlot{
	{"emotion", "<|emo:undefined|>", func(_, value string) string { return value }},
	{"source_lang", "", languagePiece},
	{"target_lang", "", languagePiece},
	{"pnc", "yes", switchPiece},
	{"itn", "no", switchPiece},
	{"timestamp", "no", switchPiece},
	{"diarize", "no", switchPiece},
}

// withoutBars turns <|en|> into en.
func withoutBars(value string) string {
	return strings.TrimSuffix(strings.TrimPrefix(value, "<|"), "|>")
}

func languagePiece(_, value string) string { return "<|" + withoutBars(value) + "|>" }

// switchPiece returns "" for a value that means neither yes nor no.
func switchPiece(name, value string) string {
	on, off := "<|"+name+"|>", "<|no"+name+"|>"
	switch strings.ToLower(value) {
	case "yes", "true", "1", name, on:
		return on
	case "no", "false", "0", "no" + name, off:
		return off
	}
	return ""
}

// A canaryPrompt tells NeMo's Canary 2 what to do with each row.
type canaryPrompt struct {
	withPrompt, withTranscript bool
	vocabularies               vocabularies
	specials                   *vocabulary
	// These are the ids of the special tokens that every row has.
	startOfContext, startOfTranscript, end int64
	// columns holds those of the slots, and of the context, that the data has.
	columns map[string]Slot
}

const canaryContext = "decodercontext"

func newCanaryPrompt(b *Binder, part string, all vocabularies) *canaryPrompt {
	p := &canaryPrompt{
		withPrompt: part != "transcript", withTranscript: part != "prompt",
		vocabularies: all, specials: all.of(canarySpecials), columns: map[string]Slot{},
	}
	if !b.Require(p.specials != nil, "canary2", "needs %s among the tokenizers", canarySpecials) {
		return p
	}
	need := func(piece string) int64 {
		id, known := p.specials.ID(piece)
		b.Require(known, "canary2", "%s has no %s: name the tokenizers of a Canary 2 model", canarySpecials, piece)
		return p.specials.offset + id
	}
	p.startOfContext, p.startOfTranscript, p.end = need("<|startofcontext|>"), need("<|startoftranscript|>"), need("<|endoftext|>")
	for _, slot := range canarySlots {
		if slot.otherwise == "" || !b.pipeline.lacks(slot.name) {
			p.columns[slot.name] = b.Read("canary2", slot.name, Text)
		}
	}
	if !b.pipeline.lacks(canaryContext) {
		p.columns[canaryContext] = b.Read("canary2", canaryContext, Text)
	}
	return p
}

func (p *canaryPrompt) column(r *Row, name string) string {
	if slot, present := p.columns[name]; present {
		return slot.In(r).Text
	}
	return ""
}

// vocabularyFor returns the vocabulary of a language or, if that is empty, of the row's target language.
func (p *canaryPrompt) vocabularyFor(r *Row, language string) (*vocabulary, error) {
	language = withoutBars(cmp.Or(language, p.column(r, "target_lang")))
	if v := cmp.Or(p.vocabularies.of(language), p.vocabularies.of(canaryRegions[language])); v != nil {
		return v, nil
	}
	return nil, errNoTokenizer
}

// frame appends the parts that were asked for. own holds the ids of the transcript.
func (p *canaryPrompt) frame(r *Row, dst, own []int64, transcript string) (_ []int64, err error) {
	if time := canaryTime.FindString(transcript); time != "" {
		return dst, fmt.Errorf("the text holds the time %s, and Canary's times are not supported: remove them", time)
	}
	if p.withPrompt {
		if dst, err = p.appendPrompt(r, dst); err != nil {
			return dst, err
		}
	}
	if p.withTranscript {
		dst = append(dst, own...)
	}
	if p.withPrompt && p.withTranscript {
		dst = append(dst, p.end)
	}
	return dst, nil
}

func (p *canaryPrompt) appendPrompt(r *Row, dst []int64) ([]int64, error) {
	dst = append(dst, p.startOfContext)
	if context := p.column(r, canaryContext); context != "" {
		v, err := p.vocabularyFor(r, "")
		if err != nil {
			return dst, err
		}
		ids, _, err := v.Encode(nil, context)
		if err != nil {
			return dst, fmt.Errorf("the column %s: %w", canaryContext, err)
		}
		dst = append(dst, v.shift(ids)...)
	}
	dst = append(dst, p.startOfTranscript)
	for _, slot := range canarySlots {
		id, known := p.specials.ID(slot.piece(slot.name, cmp.Or(p.column(r, slot.name), slot.otherwise)))
		if !known {
			return dst, &Unusable{Reason: fmt.Sprintf("%s has no token for its %s", canarySpecials, slot.name)}
		}
		dst = append(dst, p.specials.offset+id)
	}
	return dst, nil
}
