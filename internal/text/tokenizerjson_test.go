package text

import (
	"fmt"
	"strings"
	"testing"
)

const testJSON = `{
 "truncation": null, "padding": null, "normalizer": null, "post_processor": null,
 "added_tokens": [{"id": 0, "content": "[UNK]"}, {"id": 12, "content": "[X]"}, {"id": 13, "content": "a[", "normalized": true}],
 "pre_tokenizer": {"type": "Whitespace"},
 "model": {"type": "BPE", "dropout": null, "unk_token": "[UNK]", "fuse_unk": false,
  "vocab": {"[UNK]": 0, "a": 1, "b": 2, "ʰ": 3, "⁼": 4, "aa": 5, "ab": 6, "aʰ": 7, "a⁼": 8, "_": 9, "ab_": 10, "⁼⁼": 11},
  "merges": ["a b", ["a", "a"], "a ʰ", "a ⁼", "ab _", "⁼ ⁼"]}}`

func TestTokenizerJSON(t *testing.T) {
	for _, file := range []string{testJSON, "\n" + testJSON, byteOrderMark + strings.ReplaceAll(testJSON, "\n", "\r\n")} {
		model := must(ParseModel([]byte(file)))
		for text, want := range map[string]string{
			"aab_ aaa":  "a|ab_|aa|a",
			"aʰa⁼⁼":     "aʰ|a|⁼⁼",
			"a\u3000b":  "a|b",
			"aββb":      "a|β?|β?|b",
			"a[X]ba[b":  "a|[X]|b|a[|b",
			"[UNK] [X ": "[UNK]|[?|X?",
		} {
			if got := symbolsOf(model.split, text); got != want {
				t.Errorf("tokens of %q = %q, want %q", text, got, want)
			}
		}
	}
}

func TestTokenizerJSONRefusals(t *testing.T) {
	for _, tt := range []struct{ old, new, want string }{
		{`"truncation": null`, `"truncation": {"max_length": 5}`, "truncation"},
		{`"padding": null`, `"padding": {}`, "padding"},
		{`"normalizer": null`, `"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}`, "normalizer Nmt"},
		{`"normalizer": null`, `"normalizer": {"type": "Replace", "pattern": {"String": ""}}`, "not empty"},
		{`"normalizer": null`, `"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}`, "damaged"},
		{`"post_processor": null`, `"post_processor": {"type": "Other"}`, "post_processor Other"},
		{`"post_processor": null`, `"post_processor": {"type": "RobertaProcessing", "cls": ["a", 1], "sep": ["b", 7]}`, `"b" the id 7`},
		{`"post_processor": null`, `"post_processor": {"type": "TemplateProcessing", "single": []}`, "the text once"},
		{`"post_processor": null`, `"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "x"}}]}`, `ids of "x"`},
		{`"Whitespace"`, `"UnicodeScripts"`, "pre_tokenizer UnicodeScripts"},
		{`"Whitespace"`, `"Split", "pattern": {"Regex": "[a&&[^b]]"}`, "a class within a class"},
		{`"Whitespace"`, `"Split", "pattern": {"Regex": "\\w+"}`, `which has \w`},
		{`"Whitespace"`, `"Split", "pattern": {"Regex": "(a"}`, `the pattern "(a"`},
		{`"Whitespace"`, `"Split", "pattern": {"String": "a"}, "behavior": "Other"`, "behavior Other"},
		{`"BPE"`, `"Other"`, "model Other"},
		{`"dropout": null`, `"dropout": 0.1`, "dropout"},
		{`"unk_token": "[UNK]"`, `"unk_token": "<unk>"`, `unk_token "<unk>"`},
		{`"a b"`, `"b a"`, `merge 1 needs the token "ba"`},
		{`"a b"`, `"ab"`, "merge 1 is"},
		{`"a": 1`, `"a": -1`, "id -1"},
		{`"a": 1`, `"a": "1"`, `holds a JSON string where none belongs`},
		{`"a b"`, `7`, `merges" holds a JSON number where none belongs`},
		{`"truncation": null`, `"truncation": true`, `"truncation" holds a JSON bool`},
		{`"model"`, `"other"`, `no "model"`},
		{`]}}`, `]`, "not a tokenizer.json: line 7: "},
	} {
		_, err := ParseModel([]byte(strings.Replace(testJSON, tt.old, tt.new, 1)))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("with %s: error = %v, want %q", tt.new, err, tt.want)
		}
	}
}

// The model itself can spell <s>, as a unigram model can spell all its special tokens.
const chatJSON = `{
 "added_tokens": [{"content": "<s>", "special": true}, {"content": "<s>>", "special": true}, {"content": "<t>"}],
 "normalizer": {"type": "NFKC"}, "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
 "model": MODEL}`

var chatModels = map[string]string{
	"unigram": `{"unk_id": 0, "vocab": [["?", 0], ["<s>", 0], ["▁", -1], ["<", -1], ["s", -1], [">", -1], ["é", -1], ["f", -1], ["i", -1]]}`,
	"bpe": `{"unk_token": "?", "ignore_merges": true, "merges": [],
		"vocab": {"?": 0, "<s>": 1, "▁": 2, "<": 3, "s": 4, ">": 5, "é": 6, "f": 7, "i": 8}}`,
}

func located(m *Model, s string, plain ...Range) string {
	var parts []string
	for _, t := range must(m.Locate(nil, s, plain)) {
		part := m.json.Symbol(t.ID) + "=" + s[t.Start:t.End]
		if m.IsSpecial(t.ID) {
			part += "!"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "|")
}

func TestLocate(t *testing.T) {
	tests := []struct {
		name, text string
		plain      []Range
		want       string
	}{
		{name: "nothing"},
		{name: "tokens lie where they were before normalisation", text: "ﬁ e\u0301中", want: "▁=ﬁ|f=ﬁ|i=ﬁ|▁= |é=e\u0301|?=中"},
		{name: "added tokens", text: "<s><t>s", want: "<s>=<s>!|<t>=<t>|s=s"},
		{name: "plain text makes no special token", text: "<s><s><t>", plain: []Range{{Start: 3, End: 9}}, want: "<s>=<s>!|<=<|s=s|>=>|<t>=<t>"},
		{name: "nor does it finish one", text: "<t><s>", plain: []Range{{Start: 5, End: 6}}, want: "<t>=<t>|<=<|s=s|>=>"},
		{name: "nor does it lengthen one", text: "<s>>", plain: []Range{{Start: 3, End: 4}}, want: "<s>=<s>!|>=>"},
		{name: "nor does its normal form", text: "<t>＜s＞", plain: []Range{{Start: 3, End: 10}}, want: "<t>=<t>|<=＜|s=s|>=＞"},
		{name: "an empty range guards nothing", text: "<s>", plain: []Range{{Start: 1, End: 1}}, want: "<s>=<s>!"},
	}
	for kind, section := range chatModels {
		model := must(ParseModel([]byte(strings.Replace(chatJSON, "MODEL", section, 1))))
		for _, tt := range tests {
			if got := located(model, tt.text, tt.plain...); got != tt.want {
				t.Errorf("%s: %s: got %q, want %q", kind, tt.name, got, tt.want)
			}
		}
	}
}

func TestLocateBytes(t *testing.T) {
	model := must(ParseModel([]byte(byteLevelJSON)))
	if got, want := located(model, "í\x04 a"), "Ã=í|Ń=í|Ġa= a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, err := model.Locate(nil, "ax", nil); err == nil || !strings.Contains(err.Error(), `no token for "x"`) {
		t.Errorf("error = %v for a letter that the model lacks", err)
	}
}

func TestATextCannotGrowWithoutBound(t *testing.T) {
	step := `{"type": "Replace", "pattern": {"String": "a"}, "content": "` + strings.Repeat("a", 1<<10) + `"}`
	normalizer := fmt.Sprintf(`"normalizer": {"type": "Sequence", "normalizers": [%s, %[1]s, %[1]s, %[1]s]}`, step)
	file := strings.NewReplacer(`"normalizer": null`, normalizer, `"normalized": true`, `"normalized": false`).Replace(testJSON)
	encoder := must(NewEncoder(Options{Units: Pieces, Model: must(ParseModel([]byte(file)))}))
	if _, _, err := encoder.Encode(nil, "a"); err == nil || !strings.Contains(err.Error(), "make over 32 MiB") {
		t.Errorf("error = %v", err)
	}
}
