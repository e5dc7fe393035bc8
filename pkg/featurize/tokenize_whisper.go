package featurize

import (
	"cmp"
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
	// whisperPositions is the most tokens that Whisper's decoder takes. A previous text may fill up to half of them.
	whisperPositions = 448
	// decoderInputsValue is named as Hugging Face's models name their argument.
	decoderInputsValue = "decoder_input_ids"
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
	// TaskFrom names a column that holds each row's task, in place of `task`.
	TaskFrom string `yaml:"task_from"`
	// PreviousFrom names a column with the text that came before the row's, which may be empty. It goes before the prompt and bears
	// no loss. Unless `start_token` is set, the stage then also makes `decoder_input_ids`, which the batch must have.
	PreviousFrom string `yaml:"previous_from"`
	// Timestamps leaves out `<|notimestamps|>`, for texts that hold times such as `<|1.20|>`.
	Timestamps bool `yaml:"timestamps"`
	// StartToken begins the ids with `<|startoftranscript|>`. Hugging Face's models put it before the labels themselves.
	StartToken bool `yaml:"start_token"`

	languageColumn, taskColumn, previousColumn, decoderInputs Slot
	// counted holds the ids that the row would have with no previous text.
	counted Slot
	// These are the ids of the special tokens. languages has the codes that the tokenizer knows.
	start, end, untimed, startOfPrevious int64
	languages, tasks                     map[string]int64
	// previous encodes a previous text, which always starts with a space.
	previous *text.Encoder
	// misplaced tells why an id cannot be part of a transcript. None is below lowest.
	misplaced map[int64]*Unusable
	lowest    int64
}

// setup takes the options of the transcript's encoder.
func (p *whisperPrompt) setup(b *Binder, options text.Options) {
	model := options.Model
	p.misplaced = map[int64]*Unusable{}
	need := func(name string) int64 {
		id, known := model.ID("<|" + name + "|>")
		b.Require(known, "whisper", "the tokenizer has no <|%s|>: name the tokenizer.json of a Whisper model", name)
		p.misplaced[id] = errPromptInText
		return id
	}
	p.start, p.end, p.untimed = need("startoftranscript"), need("endoftext"), need("notimestamps")
	p.tasks = map[string]int64{"transcribe": need("transcribe"), "translate": need("translate")}
	if !b.Check("whisper", p.check()) {
		return
	}
	if p.Timestamps {
		_, timed := model.ID("<|0.00|>")
		b.Require(timed, "whisper.timestamps", "the tokenizer has no tokens for times, such as <|0.00|>: name a tokenizer.json that has them")
	}
	p.languages = map[string]int64{}
	for code := range text.WhisperLanguages() {
		if _, known := model.ID("<|" + code + "|>"); known {
			p.languages[code] = need(code)
		}
	}
	if !p.lacksLanguage() {
		p.bindLanguageAndTask(b)
	}
	if p.PreviousFrom != "" {
		p.startOfPrevious = need("startofprev")
		p.bindPrevious(b, options)
	}
	p.listMisplaced(model)
}

func (p *whisperPrompt) lacksLanguage() bool { return strings.EqualFold(p.Language, noLanguage) }

// makesDecoderInputs is true where a model cannot get its input by shifting the labels, since those hide the previous text.
func (p *whisperPrompt) makesDecoderInputs() bool { return p.PreviousFrom != "" && !p.StartToken }

func (p *whisperPrompt) check() error {
	switch {
	case (p.Language == "") == (p.LanguageFrom == ""):
		return errors.New("give either language (such as en, or none for an English-only model) or language_from")
	case p.Task != "" && p.TaskFrom != "":
		return errors.New("give either task or task_from")
	case p.lacksLanguage() && p.Task != "":
		return strict.Errorf("task", "needs a language")
	case p.lacksLanguage() && p.TaskFrom != "":
		return strict.Errorf("task_from", "needs a language")
	}
	return nil
}

func (p *whisperPrompt) bindLanguageAndTask(b *Binder) {
	if p.end == englishOnlyEnd {
		b.Warn("the tokenizer is that of an English-only model, which is prompted without language and task: write language: none")
	}
	if p.LanguageFrom != "" {
		p.languageColumn = b.Read("whisper.language_from", p.LanguageFrom, Text)
	} else {
		_, err := p.languageID(p.Language)
		b.Check("whisper", strict.At(err, "language"))
	}
	if p.TaskFrom != "" {
		p.taskColumn = b.Read("whisper.task_from", p.TaskFrom, Text)
	}
}

func (p *whisperPrompt) bindPrevious(b *Binder, options text.Options) {
	p.previousColumn = b.Read("whisper.previous_from", p.PreviousFrom, Text)
	options.Normalize, options.PrefixSpace = append(slices.Clone(options.Normalize), text.Trim), true
	encoder, err := text.NewEncoder(options)
	p.previous = encoder
	if b.Check("unknown", err) && p.makesDecoderInputs() {
		p.decoderInputs = b.Write(decoderInputsValue, Integers)
	}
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

// frame puts into the empty dst the ids of a text with all that goes around them.
func (p *whisperPrompt) frame(r *Row, dst, own []int64) ([]int64, error) {
	ids, err := p.appendPrompt(r, dst)
	if err := cmp.Or(err, p.checkText(own)); err != nil {
		return dst, err
	}
	ids = append(append(ids, own...), p.end)
	previous, err := p.previousIDs(r, whisperPositions-len(ids))
	if err != nil {
		return dst, err
	}
	first := 1
	if p.StartToken {
		first = 0
	}
	if p.PreviousFrom != "" {
		p.counted.In(r).setIDs(ids[first:])
	}
	ids = slices.Insert(ids, 0, previous...)
	if p.makesDecoderInputs() {
		p.decoderInputs.In(r).setIDs(ids[:len(ids)-1])
		for i := range len(previous) + 1 {
			ids[i] = ignoredLabel
		}
	}
	return slices.Delete(ids, 0, first), nil
}

func (v *Value) setIDs(ids []int64) {
	v.Shape, v.Ints = Shape{Length: len(ids), Width: 1}, append(v.Ints[:0], ids...)
}

func (p *whisperPrompt) appendPrompt(r *Row, dst []int64) ([]int64, error) {
	dst = append(dst, p.start)
	if !p.lacksLanguage() {
		language, task := p.Language, cmp.Or(p.Task, "transcribe")
		if p.LanguageFrom != "" {
			language = p.languageColumn.In(r).Text
		}
		if p.TaskFrom != "" {
			task = p.taskColumn.In(r).Text
		}
		languageID, err := p.languageID(language)
		if err != nil {
			return dst, err
		}
		taskID, known := p.tasks[strings.ToLower(strings.TrimSpace(task))]
		if !known {
			return dst, fmt.Errorf("the task %.40q is none of Whisper's: write transcribe or translate in the column %s", task, p.TaskFrom)
		}
		dst = append(dst, languageID, taskID)
	}
	if !p.Timestamps {
		dst = append(dst, p.untimed)
	}
	return dst, nil
}

func (p *whisperPrompt) languageID(language string) (int64, error) {
	if id, known := p.languages[text.WhisperCode(language)]; known {
		return id, nil
	}
	return 0, fmt.Errorf("the tokenizer has no token for the language %.40q: use one of %s",
		language, strings.Join(slices.Sorted(maps.Keys(p.languages)), ", "))
}

// previousIDs returns <|startofprev|> and as much of the previous text's end as fits in room, or nothing.
func (p *whisperPrompt) previousIDs(r *Row, room int) ([]int64, error) {
	if p.PreviousFrom == "" {
		return nil, nil
	}
	ids, _, err := p.previous.Encode(nil, p.previousColumn.In(r).Text)
	if err != nil {
		return nil, fmt.Errorf("the column %s: %w", p.PreviousFrom, err)
	}
	kept := min(len(ids), whisperPositions/2-1, room-1)
	if kept <= 0 {
		return nil, nil
	}
	ids = ids[len(ids)-kept:]
	return slices.Concat([]int64{p.startOfPrevious}, ids), p.checkText(ids)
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

// checkDecoderInputs refuses labels that hide a previous text, unless the model also gets that text.
func (c *Collator) checkDecoderInputs() error {
	for _, s := range c.pipeline.textSteps {
		t, tokenizes := s.Stage.(*tokenize)
		if tokenizes && t.Whisper != nil && t.Whisper.makesDecoderInputs() && c.Delivers(int(t.to)) && !c.Delivers(int(t.Whisper.decoderInputs)) {
			return fmt.Errorf("under whisper's previous_from, the model cannot make its input from the labels: add {name: %s, pad: %d} to collate",
				decoderInputsValue, t.Whisper.end)
		}
	}
	return nil
}
