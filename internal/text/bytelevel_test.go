package text

import (
	"slices"
	"strings"
	"testing"
)

// "abc" is a token that the merges never reach: they give "a" and "bc".
const byteLevelJSON = `{
 "added_tokens": [{"content": "<s>"}, {"content": "</s>"}, {"content": "<mask>", "lstrip": true}],
 "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
 "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 14], "sep": ["</s>", 15]},
 "model": {"type": "BPE",
  "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "Ċ": 4, "Ã": 5, "©": 6, "Ń": 7, "bc": 8, "ab": 9, "abc": 10, "Ġa": 11, "Ã©": 12, "aĠa": 13},
  "merges": ["b c", "a b", "ab c", "Ġ a", "Ã ©", "a Ġa"]}}`

func TestByteLevel(t *testing.T) {
	for _, tt := range []struct{ options, text, want string }{
		{"false", "abc", "a|bc"},
		{"false", "ab a\néí", "ab|Ġa|Ċ|Ã©|Ã|Ń"},
		{"false", "a \n<mask> a <s>", "a|<mask>|Ġa|Ġ|<s>"},
		{"false", "axb", "x?|ab"},
		{"true", "a<s>a<s> a<s>", "Ġa|<s>|Ġa|<s>|Ġa|<s>"},
		{"false", "a a", "a|Ġa"},
		{`false, "use_regex": false`, "a a", "aĠa"},
	} {
		model := must(ParseModel([]byte(strings.Replace(byteLevelJSON, "false", tt.options, 1))))
		for range 2 { // The second time takes the shortcuts.
			if got := symbolsOf(model.split, tt.text); got != tt.want {
				t.Errorf("with %s, tokens of %q = %q, want %q", tt.options, tt.text, got, tt.want)
			}
		}
	}
}

func TestFrame(t *testing.T) {
	options := Options{Units: Pieces, Model: must(ParseModel([]byte(byteLevelJSON)))}
	before, after, err := must(NewEncoder(options)).Frame()
	if err != nil || !slices.Equal(before, []int64{14}) || !slices.Equal(after, []int64{15}) {
		t.Errorf("Frame() = %v, %v, %v", before, after, err)
	}
	options.Table = NewTable([]string{"<unk>", "<s>"}, nil, nil)
	if _, _, err := must(NewEncoder(options)).Frame(); err == nil {
		t.Error("a table without </s> was accepted")
	}
}
