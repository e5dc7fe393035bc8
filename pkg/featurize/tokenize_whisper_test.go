package featurize

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

const whisperTokenizer = `{"pre_tokenizer": {"type": "ByteLevel"},
	"model": {"vocab": {"a": 0, "Ġ": 1, "Ġa": 2}, "merges": ["Ġ a"]},
	"added_tokens": [{"content": "<|endoftext|>"}, {"content": "<|startoftranscript|>"}, {"content": "<|en|>"}, {"content": "<|zh|>"},
		{"content": "<|translate|>"}, {"content": "<|transcribe|>"}, {"content": "<|notimestamps|>"}, {"content": "<|0.02|>"}, {"content": "<|laugh|>"}, {"content": "<|0.00|>"}],
	"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "go"}}, {"Sequence": {}}, {"SpecialToken": {"id": "stop"}}],
		"special_tokens": {"go": {"ids": [4, 9], "tokens": ["<|startoftranscript|>", "<|notimestamps|>"]}, "stop": {"ids": [3], "tokens": ["<|endoftext|>"]}}}}`

func TestWhisperPrompt(t *testing.T) {
	for _, tt := range []struct {
		options, text string
		want          []int64
	}{
		{"", "a a", []int64{4, 9, 0, 2, 3}},
		{"add_special_tokens: false", "a<|en|>", []int64{0, 5}},
		{"whisper: {language: en}", "a a<|laugh|>", []int64{5, 8, 9, 0, 2, 11, 3}},
		{"whisper: {language: English}", "", []int64{5, 8, 9, 3}},
		{"whisper: {language: zh-CN, task: translate}, add_prefix_space: true", "a", []int64{6, 7, 9, 2, 3}},
		{"whisper: {language: None, start_token: true}", "a", []int64{4, 9, 0, 3}},
		{"whisper: {language: en, timestamps: true}", "<|0.02|>a", []int64{5, 8, 10, 0, 3}},
		{"whisper: {language_from: text}, unknown: drop", "Mandarin", []int64{6, 8, 9, 0, 0, 3}},
	} {
		_, got, err := runTextStage(t, "tokenize", "{tokenizer: whisper.json, "+tt.options+"}", tt.text)
		if err != nil || !slices.Equal(got.Ints, tt.want) {
			t.Errorf("%s makes %v, %v of %q, want %v", tt.options, got.Ints, err, tt.text, tt.want)
		}
	}
}

func TestWhisperPromptRefusals(t *testing.T) {
	for _, tt := range []struct {
		options, text, want string
		leftOut             bool
	}{
		{"whisper: {language: en}", "a<|endoftext|>a", "holds a token", true},
		{"whisper: {language: en}", "<|zh|>a", "holds a token", true},
		{"whisper: {language: en}", "<|0.02|>a", "holds a timestamp", true},
		{"whisper: {language: en}, allow_empty: false", "", "gives no tokens", false},
		{"whisper: {language: fr}", "", `whisper.language: the tokenizer has no token for the language "fr": use one of en, zh`, false},
		{"whisper: {language_from: text}, unknown: drop", "Klingon", `language "Klingon"`, false},
		{"whisper: {language_from: locale}", "", `whisper.language_from: unknown value "locale"`, false},
		{"whisper: {}", "", "either language", false},
		{"whisper: {language: en, language_from: text}", "", "either language", false},
		{"whisper: {language: en, task: transcript}", "", `did you mean "transcribe"`, false},
		{"whisper: {language: none, task: translate}", "", "needs a language", false},
		{"whisper: {language: en}, table: units.txt", "", "remove table", false},
	} {
		_, _, err := runTextStage(t, "tokenize", "{tokenizer: whisper.json, "+tt.options+"}", tt.text)
		if _, leftOut := errors.AsType[*Unusable](err); err == nil || !strings.Contains(err.Error(), tt.want) || leftOut != tt.leftOut {
			t.Errorf("%s on %q: error = %v, want %q, and left out: %t", tt.options, tt.text, err, tt.want, tt.leftOut)
		}
	}
	for options, want := range map[string]string{"whisper: {language: en}": "has no <|startoftranscript|>", "add_prefix_space: true": "needs a byte-level"} {
		if _, _, err := runTextStage(t, "tokenize", "{tokenizer: tokenizer.json, "+options+"}", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s with another tokenizer: error = %v, want %q", options, err, want)
		}
	}
	_, _, err := runTextStage(t, "tokenize", "{tokenizer: untimed.json, whisper: {language: en, timestamps: true}}", "")
	if err == nil || !strings.Contains(err.Error(), "no tokens for times") {
		t.Errorf("timestamps that the tokenizer lacks: error = %v", err)
	}
}
