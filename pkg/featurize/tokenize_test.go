package featurize

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var tokenizeFiles = map[string]string{
	"units.txt":    "<blank> 0\n<unk> 1\n▁ 2\nA 3\nS 4\n[NOISE] 5\nAS 9\n中 6\n",
	"vocab.txt":    "a 10\n<space> 11\nab 12\n",
	"bpe.vocab":    "<unk>\t0\na\t-1\n",
	"spaced.txt":   "a\n \n",
	"strict.json":  `{"pre_tokenizer": {"type": "Whitespace"}, "model": {"vocab": {"a": 0}, "merges": []}}`,
	"vocab.json":   "\ufeff{\r\n\"{\": 3,\r\n\"a\": 0, \"|\": 7\r\n}\r\n",
	"lexicon.txt":  "as\tS\r\n\r\nas A  S\r\n",
	"noise.txt":    "[NOISE]\n",
	"empty.txt":    "",
	"whisper.json": whisperTokenizer,
	"untimed.json": strings.Replace(whisperTokenizer, "<|0.00|>", "<|cough|>", 1),
	"tokenizer.json": `{"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "BPE", "unk_token": "?",
		"vocab": {"A": 0, "S": 1, "AS": 2, "?": 3}, "merges": ["A S"]}}`,
}

// runTextStage returns what the stage makes of a text, having checked that it predicts the same.
func runTextStage(t *testing.T, name, options, text string) (*Pipeline, Value, error) {
	t.Helper()
	config := StageSpec{Name: name}
	if err := yaml.Unmarshal([]byte(options), &config.Options); err != nil {
		t.Fatal(err)
	}
	p, err := New(Options{Inputs: []Column{{Name: "text", Kind: Text}}, Stages: []StageSpec{config}, ReadFile: func(path string) ([]byte, error) {
		if data, ok := tokenizeFiles[path]; ok {
			return []byte(data), nil
		}
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}})
	if err != nil {
		return nil, Value{}, err
	}
	predicted, made := p.NewRow(), p.NewRow()
	predicted.Values[0].Text, made.Values[0].Text = text, text
	if err := p.PredictText(predicted); err != nil {
		return nil, Value{}, err
	}
	if err := p.Apply(made); err != nil || made.Values[1].Shape != predicted.Values[1].Shape {
		t.Fatalf("%s made %+v, %v, but predicted %+v", options, made.Values[1], err, predicted.Values[1])
	}
	return p, made.Values[1], nil
}

func TestTokenize(t *testing.T) {
	const vocab = "table: {symbols: vocab.txt, first: [<blank>], last: [<eos>, a]}"
	for _, tt := range []struct {
		options, text       string
		want                []int64
		unknown, vocabulary int
	}{
		{"{tokenizer: tokenizer.json}", "ASA s", []int64{2, 0, 3}, 1, 4},
		{"{table: vocab.json}", "a {", []int64{0, 7, 3}, 0, 8},
		{"{table: vocab.json, space: a, start: '{', end: 9}", " ", []int64{3, 0, 9}, 0, 10},
		{"{units: ids, start: 1, end: 2}", "7", []int64{1, 7, 2}, 0, 0},
		{"{table: units.txt, lexicon: lexicon.txt, cjk_apart: true}", "as中AS x", []int64{3, 4, 6, 9, 1}, 1, 10},
		{"{tokenizer: tokenizer.json, unknown: drop}", "As", []int64{0}, 1, 4},
		{"{tokenizer: tokenizer.json, normalize: upper, cjk_apart: true, table: units.txt}", "as中x", []int64{9, 6, 1}, 1, 10},
		{"{normalize: [trim], table: units.txt, space: ▁}", " A a ", []int64{3, 2, 1}, 1, 10},
		{"{normalize: [upper], table: units.txt, special: noise.txt}", "a [noise] ß", []int64{3, 5, 4, 4}, 0, 10},
		{"{table: units.txt, special: empty.txt}", "A [S]", []int64{3, 1, 4, 1}, 2, 10},
		{"{table: units.txt, separator: ' '}", "AS  A", []int64{9, 1, 3}, 1, 10},
		{"{table: units.txt, units: whole, unknown: 0}", "A S", []int64{0}, 1, 10},
		{"{table: units.txt, unknown: <blank>}", "x", []int64{0}, 1, 10},
		{"{allow_unknown: true, space: <space>, " + vocab + "}", "a xa", []int64{1, 2, 1}, 1, 5},
		{"{units: words, " + vocab + "}", " ab\ta ", []int64{3, 1}, 0, 5},
		{"{normalize: [english], table: [<unk>, o, n, e, ' '], unknown: drop}", "1 É'", []int64{1, 2, 3, 4, 3}, 1, 5},
		{"{units: ids}", " 7 9\t2", []int64{7, 9, 2}, 0, 0},
		{"{table: [a], separator: '|'}", "a||a", []int64{0, 0}, 1, 1},
		{"{units: ids}", "", nil, 0, 0},
	} {
		p, v, err := runTextStage(t, "tokenize", tt.options, tt.text)
		if err != nil {
			t.Errorf("%s: %v", tt.options, err)
		} else if !slices.Equal(v.Ints, tt.want) || v.Length != len(tt.want) || v.Unknown != tt.unknown || p.Vocabulary(1) != tt.vocabulary {
			t.Errorf("got %v, %d unknown, a vocabulary of %d; want %+v", v.Ints, v.Unknown, p.Vocabulary(1), tt)
		}
	}
}

func TestTokenizeErrors(t *testing.T) {
	for options, want := range map[string]string{
		"{}":                                    "tokenizer: name a SentencePiece model",
		"{tokenizer: none.model}":               "none.model",
		"{tokenizer: units.txt}":                "tokenizer: units.txt: neither",
		"{tokenizer: tokenizer.json, space: _}": "space: does not apply",
		"{tokenizer: tokenizer.json, units: words}": "tokenizer: does not apply",
		"{units: words}":                                  "needs a table",
		"{units: word}":                                   `did you mean "words"`,
		"{units: fields, table: [a]}":                     "needs a separator",
		"{units: ids, normalize: [title]}":                `"title"`,
		"{table: noise.txt}":                              "noise.txt:1: ",
		"{table: []}":                                     "lists no symbols",
		"{table: {symbols: [a], frist: [b]}}":             `did you mean "first"`,
		"{table: [a], unknown: dorp}":                     `unknown: "dorp" is not in the vocabulary`,
		"{table: [a], unknown: -1}":                       "the id -1",
		"{table: [a], unknown: error}":                    `the token "x" is not in the vocabulary`,
		"{table: [a], unknown: drop, allow_empty: false}": `"x" gives no tokens`,
		"{units: ids}":                                    `integer ids, but has "x"`,
	} {
		if _, _, err := runTextStage(t, "tokenize", options, "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", options, err, want)
		}
	}
}

func TestAnUnknownTokenIsAnErrorUnlessTheJobDropsIt(t *testing.T) {
	for _, tt := range []struct{ options, text, want string }{
		{"table: [a]", "ax", `the token "x" is not in the vocabulary: add it`},
		{"table: [a, ▁]", "a a", "name the symbol of a space"},
		{"table: [A]", "a", "normalize: [upper]"},
		{"table: [a], units: words", "a bc", `"bc"`},
		{"table: [a], separator: '|'", "a|bc", `"bc"`},
		{"table: [Cat], units: whole", "Hedgehog", `"Hedgehog"`},
		{"table: [Cat], units: whole", "", `the token ""`},
		{"table: [a], special: ['[N]']", "a[N]", `"[N]"`},
		{"tokenizer: strict.json", "ax", `"x"`},
		{"tokenizer: whisper.json", "ax", `"x"`},
		{"tokenizer: tokenizer.json, table: [A]", "AS", `"AS"`},
	} {
		if _, _, err := runTextStage(t, "tokenize", "{"+tt.options+"}", tt.text); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%+v: error = %v", tt, err)
		}
		for _, drop := range []string{"unknown: drop", "allow_unknown: true"} {
			if _, v, err := runTextStage(t, "tokenize", "{"+drop+", "+tt.options+"}", tt.text); err != nil || v.Unknown != 1 {
				t.Errorf("%+v with %s: %d unknown, %v", tt, drop, v.Unknown, err)
			}
		}
	}
}

func TestWhichJobsLimitUnknownTokens(t *testing.T) {
	for options, want := range map[string]bool{
		"": true, "unknown: A": true, "units: whole": true, "unknown: drop": false, "allow_unknown: true": false, "units: whole, unknown: A": false,
	} {
		if p, v, err := runTextStage(t, "tokenize", "{table: units.txt, "+options+"}", "x"); err != nil || p.LimitsUnknown(1) != want || v.Counted != 1 {
			t.Errorf("%q: want a limit: %t; got %+v, %v", options, want, v, err)
		}
	}
}

func TestOnlyIDsThatAMendedRuleChangesAreRevised(t *testing.T) {
	const english = "normalize: english, table: [<unk>, a, f, i, v, e, ' '], unknown: drop"
	for _, tt := range []struct {
		options, text string
		want          bool
	}{
		{english, "A 5", false},
		{english, "a’a", false},
		{english, "5%", true},
		{english + ", legacy_english: true", "5%", false},
		{"table: {symbols: vocab.txt}", "a", false},
		{"table: {symbols: bpe.vocab}", "a", true},
		{"table: {symbols: spaced.txt}", "aa", false},
		{"table: {symbols: spaced.txt}", "a a", true},
	} {
		p, _, err := runTextStage(t, "tokenize", "{"+tt.options+"}", tt.text)
		if err != nil {
			t.Fatal(err)
		}
		r := p.NewRow()
		r.Values[0].Text = tt.text
		if err := p.PredictText(r); err != nil || p.Revised(r) != tt.want {
			t.Errorf("%+v: revised = %t, %v", tt, p.Revised(r), err)
		}
	}
}

func TestTokenizeWarnsOfSpecialSymbolsThatCannotWork(t *testing.T) {
	for symbol, want := range map[string]string{"[NOISE]": "", "[noise]": "never match", "AS": "not of the form", "<X>": "not in the vocabulary"} {
		p, _, err := runTextStage(t, "tokenize", "{normalize: [upper], table: units.txt, special: ['"+symbol+"']}", "")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(p.Warnings(), "\n"); !strings.Contains(got, want) || strings.HasSuffix(got, symbol) != (want != "") {
			t.Errorf("%s: warnings = %q, want %q", symbol, got, want)
		}
	}
}

func TestConstantAndLanguage(t *testing.T) {
	for _, tt := range []struct{ stage, options, text, want string }{
		{"constant", "{to: task, text: transcribe}", "a", "transcribe"},
		{"language", "{}", "ok 好", "zh"},
		{"language", "{}", "ok", "en"},
		{"language", "{choices: [zh]}", "ok", "zh"},
		{"language", "{choices: [en]}", "好", "en"},
		{"language", "{choices: [en, ja]}", "好", "ja"},
	} {
		if _, v, err := runTextStage(t, tt.stage, tt.options, tt.text); err != nil || v.Text != tt.want {
			t.Errorf("got %q, %v; want %+v", v.Text, err, tt)
		}
	}
}
