package featurize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

const (
	noLanguage = "none"
	// englishOnlyEnd is the end token's id in the vocabulary of the .en models.
	englishOnlyEnd = 50256
)

var (
	errPromptInText    = &Unusable{Reason: "the text holds a token of Whisper's prompt, or <|endoftext|>"}
	errTimestampInText = &Unusable{Reason: "the text holds a timestamp, but whisper's timestamps is false"}
)

// whisperPrompt says which tokens tell Whisper what to do.
type whisperPrompt struct {
	// Language is that of the speech: a code (`hi`, `pt-BR`) or an English name (`Hindi`), in any case.
	// `none` leaves out the language and the task, as the `.en` models expect.
	Language string `yaml:"language"`
	// LanguageFrom names a column that holds each row's language, in place of `language`.
	LanguageFrom string `yaml:"language_from"`
	// Task is to write what is said, which is the default, or to put it in English.
	Task string `yaml:"task" choices:"transcribe,translate"`
	// Timestamps leaves out `<|notimestamps|>`, for texts that hold times such as `<|1.20|>`.
	Timestamps bool `yaml:"timestamps"`
	// StartToken begins the ids with `<|startoftranscript|>`. Hugging Face's models put it before the labels themselves.
	StartToken bool `yaml:"start_token"`

	// Either column holds each row's language, or fixed is the prompt of all rows.
	column Slot
	fixed  []int64
	// byLanguage holds the whole prompt for each code that the tokenizer has.
	byLanguage map[string][]int64
	// misplaced tells why an id cannot be part of a transcript. None is below lowest.
	misplaced map[int64]*Unusable
	lowest    int64
}

// Setup returns the ids that follow a text.
func (p *whisperPrompt) Setup(b *Binder, model *text.Model) (end []int64) {
	p.misplaced = map[int64]*Unusable{}
	need := func(name string) []int64 {
		id, known := model.ID("<|" + name + "|>")
		b.Require(known, "whisper", "the tokenizer has no <|%s|>: name the tokenizer.json of a Whisper model", name)
		p.misplaced[id] = errPromptInText
		return []int64{id}
	}
	start, end, untimed := need("startoftranscript"), need("endoftext"), need("notimestamps")
	tasks := map[string][]int64{"": need("transcribe"), "transcribe": need("transcribe"), "translate": need("translate")}
	if !b.Check("whisper", p.check()) {
		return nil
	}
	if !p.StartToken {
		start = nil
	}
	if p.Timestamps {
		_, timed := model.ID("<|0.00|>")
		b.Require(timed, "whisper.timestamps", "the tokenizer has no tokens for times, such as <|0.00|>: name a tokenizer.json that has them")
		untimed = nil
	}
	p.byLanguage = map[string][]int64{}
	for code := range text.WhisperLanguages() {
		if _, known := model.ID("<|" + code + "|>"); known {
			p.byLanguage[code] = slices.Concat(start, need(code), tasks[p.Task], untimed)
		}
	}
	p.listMisplaced(model)
	if p.lacksLanguage() {
		p.fixed = slices.Concat(start, untimed)
	} else {
		p.bindLanguage(b, end[0] == englishOnlyEnd)
	}
	return end
}

func (p *whisperPrompt) lacksLanguage() bool { return strings.EqualFold(p.Language, noLanguage) }

func (p *whisperPrompt) check() error {
	switch {
	case (p.Language == "") == (p.LanguageFrom == ""):
		return errors.New("give either language (such as en, or none for an English-only model) or language_from")
	case p.lacksLanguage() && p.Task != "":
		return strict.Errorf("task", "needs a language")
	}
	return nil
}

func (p *whisperPrompt) bindLanguage(b *Binder, englishOnly bool) {
	if englishOnly {
		b.Warn("the tokenizer is that of an English-only model, which is prompted without language and task: write language: none")
	}
	if p.LanguageFrom != "" {
		p.column = b.Read("whisper.language_from", p.LanguageFrom, Text)
		return
	}
	var err error
	p.fixed, err = p.idsIn(p.Language)
	b.Check("whisper", strict.At(err, "language"))
}

func (p *whisperPrompt) listMisplaced(model *text.Model) {
	const lastTime, timeStep = 3000, 2 // in hundredths of a second
	for time := 0; time <= lastTime && !p.Timestamps; time += timeStep {
		if id, known := model.ID(fmt.Sprintf("<|%d.%02d|>", time/100, time%100)); known {
			p.misplaced[id] = errTimestampInText
		}
	}
	p.lowest = slices.Min(slices.Collect(maps.Keys(p.misplaced)))
}

func (p *whisperPrompt) idsFor(r *Row) ([]int64, error) {
	if p.LanguageFrom == "" {
		return p.fixed, nil
	}
	return p.idsIn(p.column.In(r).Text)
}

func (p *whisperPrompt) idsIn(language string) ([]int64, error) {
	if ids, known := p.byLanguage[text.WhisperCode(language)]; known {
		return ids, nil
	}
	return nil, fmt.Errorf("the tokenizer has no token for the language %.40q: use one of %s",
		language, strings.Join(slices.Sorted(maps.Keys(p.byLanguage)), ", "))
}

// checkText refuses what would teach the model to stop early, or to go against its prompt.
func (p *whisperPrompt) checkText(ids []int64) error {
	for _, id := range ids {
		if id >= p.lowest && p.misplaced[id] != nil {
			return p.misplaced[id]
		}
	}
	return nil
}
