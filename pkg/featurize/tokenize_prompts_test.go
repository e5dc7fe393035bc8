package featurize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// wordTokenizer numbers the words from 0. The first is the unknown token.
func wordTokenizer(words string) string {
	var entries []string
	for id, word := range strings.Fields(words) {
		entries = append(entries, fmt.Sprintf("%q: %d", word, id))
	}
	return `{"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"unk_token": "?", "vocab": {` + strings.Join(entries, ", ") + `}}}`
}

var promptFiles = map[string]string{
	"whisper.json": strings.Replace(whisperTokenizer, "<|laugh|>", "<|startofprev|>", 1),
	"spl.json": wordTokenizer(`? <|startofcontext|> <|startoftranscript|> <|endoftext|> <|emo:undefined|> <|emo:sad|> <|en|> <|de|>
		<|pnc|> <|nopnc|> <|itn|> <|noitn|> <|notimestamp|> <|nodiarize|>`),
	"en.json": wordTokenizer("? yes no"),
	"de.json": wordTokenizer("? ja nein"),
}

type columns map[string]string

// tokenizeRow returns the pipeline of one tokenize stage, and the pieces of each value that it makes of a row.
func tokenizeRow(t *testing.T, options string, row columns) (*Pipeline, []string, error) {
	t.Helper()
	spec := StageSpec{Name: "tokenize"}
	if err := yaml.Unmarshal([]byte(options), &spec.Options); err != nil {
		t.Fatal(err)
	}
	var inputs []Column
	for _, name := range slices.Sorted(maps.Keys(row)) {
		inputs = append(inputs, Column{Name: name, Kind: Text})
	}
	p, err := New(Options{Inputs: inputs, Stages: []StageSpec{spec}, ReadFile: func(path string) ([]byte, error) { return []byte(promptFiles[path]), nil }})
	if err != nil {
		return nil, nil, err
	}
	r := p.NewRow()
	for i, input := range inputs {
		r.Values[i].Text = row[input.Name]
	}
	if err := p.PredictText(r); err != nil {
		return p, nil, err
	}
	var values []string
	for _, v := range r.Values[len(inputs):] {
		var pieces []string
		for _, id := range v.Ints[:v.Length] {
			pieces = append(pieces, withoutBars(p.tokenizerOf(len(inputs)).vocabularies.symbol(id)))
		}
		values = append(values, strings.Join(pieces, " "))
	}
	return p, values, nil
}

const (
	whisperWith = "{tokenizer: whisper.json, whisper: {language: en, %s}}"
	canaryWith  = "{tokenizers: [spl_tokens: spl.json, en-US: en.json, de: de.json], canary2: %s}"
)

func TestPromptsFromColumns(t *testing.T) {
	const prompt = "startoftranscript en transcribe notimestamps"
	manyA := func(n int) string { return strings.Repeat(" a", n) }
	tests := []struct {
		name, options string
		row           columns
		want          []string
	}{
		{
			"a task for each row", fmt.Sprintf(whisperWith, "task_from: task"), columns{"text": "a", "task": " Translate"},
			[]string{"en translate notimestamps a endoftext"},
		},
		{
			"the previous text bears no loss", fmt.Sprintf(whisperWith, "previous_from: before"), columns{"text": "a", "before": "a a "},
			[]string{"-100 -100 -100 en transcribe notimestamps a endoftext", "startofprev Ġa Ġa " + prompt + " a", "en transcribe notimestamps a endoftext"},
		},
		{
			"a row without one", fmt.Sprintf(whisperWith, "previous_from: before"), columns{"text": "a", "before": " "},
			[]string{"en transcribe notimestamps a endoftext", prompt + " a", "en transcribe notimestamps a endoftext"},
		},
		{
			"only the last 223 tokens of it", fmt.Sprintf(whisperWith, "previous_from: before, start_token: true"), columns{"text": "", "before": "aa" + manyA(223)},
			[]string{"startofprev " + strings.Repeat("Ġa ", 223) + prompt + " endoftext", prompt + " endoftext"},
		},
		{
			"or what fits in 448", fmt.Sprintf(whisperWith, "previous_from: before, start_token: true"), columns{"text": manyA(440), "before": manyA(9)},
			[]string{"startofprev Ġa Ġa " + prompt + strings.Repeat(" Ġa", 440) + " endoftext", prompt + strings.Repeat(" Ġa", 440) + " endoftext"},
		},
		{
			"a tokenizer for each language", "{tokenizers: [en: en.json, de: de.json], language_from: lang, start: 'no', end: ja}", columns{"text": "nein yes", "lang": "de"},
			[]string{"no nein ? ja"},
		},
		{
			"Canary's defaults", fmt.Sprintf(canaryWith, "all"), columns{"text": "yes", "source_lang": "de", "target_lang": "en", "pnc": ""},
			[]string{"startofcontext startoftranscript emo:undefined de en pnc noitn notimestamp nodiarize yes endoftext"},
		},
		{
			"Canary's slots", fmt.Sprintf(canaryWith, "prompt"),
			columns{"text": "ja", "source_lang": "<|en|>", "target_lang": "de", "pnc": "<|nopnc|>", "itn": "Yes", "emotion": "<|emo:sad|>", "decodercontext": "nein"},
			[]string{"startofcontext nein startoftranscript emo:sad en de nopnc itn notimestamp nodiarize"},
		},
		{
			"Canary's transcript, in the row's own language", fmt.Sprintf(canaryWith, "transcript, language_from: lang"),
			columns{"text": "yes", "lang": "en", "source_lang": "de", "target_lang": "de"}, []string{"yes"},
		},
	}
	for _, tt := range tests {
		if _, got, err := tokenizeRow(t, tt.options, tt.row); err != nil || !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %q, %v, want %q", tt.name, got, err, tt.want)
		}
	}
}

func TestTheCountedTokensLackThePreviousTextAndKeepTheVocabulary(t *testing.T) {
	row := columns{"text": "a", "before": "a a"}
	p, values, err := tokenizeRow(t, fmt.Sprintf(whisperWith, "previous_from: before"), row)
	if err != nil {
		t.Fatal(err)
	}
	tokens := len(row)
	counted := p.Counted(tokens)
	if got := values[counted-tokens]; got != "en transcribe notimestamps a endoftext" {
		t.Errorf("the counted tokens are %q", got)
	}
	if got, want := p.Vocabulary(counted), p.Vocabulary(tokens); got != want || want == 0 {
		t.Errorf("they have a vocabulary of %d, and all tokens one of %d", got, want)
	}
	r := p.NewRow()
	r.Values[0].Text, r.Values[1].Text = row["before"], row["text"]
	if err := p.PredictText(r); err != nil || r.Values[counted].Counted != 1 {
		t.Errorf("the vocabulary's coverage counts %d tokens of the text, want 1: %v", r.Values[counted].Counted, err)
	}
}

func TestPromptsFromColumnsRefusals(t *testing.T) {
	canary := fmt.Sprintf(canaryWith, "all")
	tests := []struct {
		options string
		row     columns
		want    string
		leftOut bool
	}{
		{fmt.Sprintf(whisperWith, "task_from: text"), columns{"text": ""}, `the task "" is none`, false},
		{fmt.Sprintf(whisperWith, "task_from: text, task: translate"), columns{"text": ""}, "either task or", false},
		{fmt.Sprintf(whisperWith, "previous_from: before"), columns{"text": "a", "before": "<|endoftext|>"}, "holds a token", true},
		{"{tokenizers: [en: en.json], language_from: text}", columns{"text": "fr"}, "not among the tokenizers", true},
		{"{tokenizers: [en: en.json]}", columns{"text": ""}, "with language_from", false},
		{"{tokenizers: [en: en.json, en: de.json], language_from: text}", columns{"text": ""}, `"en" twice`, false},
		{"{tokenizer: en.json, start: <s>}", columns{"text": ""}, `start: "<s>" is not in the vocabulary`, false},
		{"{tokenizer: en.json, vocab_size: 4}", columns{"text": ""}, "has 3 ids, not 4", false},
		{canary, columns{"text": "", "target_lang": "en"}, `unknown value "source_lang"`, false},
		{canary, columns{"text": "", "source_lang": "", "target_lang": "en"}, "no token for its source_lang", true},
		{canary, columns{"text": "", "source_lang": "en", "target_lang": "en", "pnc": "on"}, "no token for its pnc", true},
		{canary, columns{"text": "", "source_lang": "en", "target_lang": "en", "itn": "off"}, "no token for its itn", true},
		{canary, columns{"text": "", "source_lang": "en", "target_lang": "en", "pnc": "<|yes|>"}, "no token for its pnc", true},
		{canary, columns{"text": "", "source_lang": "en", "target_lang": "en", "pnc": "maybe"}, "no token for its pnc", true},
		{canary, columns{"text": "<|12|> yes", "source_lang": "en", "target_lang": "en"}, "the time <|12|>", false},
	}
	for _, tt := range tests {
		_, _, err := tokenizeRow(t, tt.options, tt.row)
		if _, leftOut := errors.AsType[*Unusable](err); err == nil || !strings.Contains(err.Error(), tt.want) || leftOut != tt.leftOut {
			t.Errorf("%s on %v: error = %v, want %q, and left out: %t", tt.options, tt.row, err, tt.want, tt.leftOut)
		}
	}
}

func TestLabelsThatHideAPreviousTextNeedTheDecodersInput(t *testing.T) {
	p, _, err := tokenizeRow(t, fmt.Sprintf(whisperWith, "previous_from: text"), columns{"text": "a"})
	if err != nil {
		t.Fatal(err)
	}
	for fields, refused := range map[int]bool{1: true, 2: false} {
		c, err := p.Collator(CollateOptions{Fields: []Field{{Name: "tokens"}, {Name: "decoder_input_ids"}}[:fields]})
		if err != nil {
			t.Fatal(err)
		}
		if err := c.CheckStages(); refused != (err != nil) {
			t.Errorf("with %d fields: error = %v", fields, err)
		}
	}
}
