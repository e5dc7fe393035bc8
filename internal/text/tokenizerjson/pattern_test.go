package tokenizerjson

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var awkwardParts = []string{
	"a", "S", "é", "中", "1", "٣", "½", " ", " ", "\n", "\r", "\t", "\u3000", "'", "'s", "'ſ", "'LL", "'r", "e", ".", "👍", "\u0301", "\xff", "\xe2",
}

func awkwardText(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(awkwardParts), 1, 60).Draw(t, "parts"), "")
}

func TestKnownPatternsMatchAsTheirExpressionsDo(t *testing.T) {
	for source, known := range knownPatterns {
		// The library's engine folds the long s, and regexp2 does not.
		general, err := regularExpression(strings.Replace(source, "(?i:'s", "(?i:'s|'ſ", 1))
		if err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			var w workspace
			text := w.reset(awkwardText(t), nil)
			if got, want := known(&w, nil, text), general(&w, nil, text); !slices.Equal(got, want) {
				t.Fatalf("%s finds %v, want %v", source, got, want)
			}
		})
	}
}

func TestTokensLieInTheTextInOrder(t *testing.T) {
	tokenizer, err := Parse([]byte(`{
	 "added_tokens": [{"content": "e", "lstrip": true, "rstrip": true}, {"content": "s", "normalized": true, "special": true}],
	 "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Strip", "strip_left": true},
	  {"type": "Replace", "pattern": {"Regex": "\\.*"}, "content": ""}, {"type": "BertNormalizer", "lowercase": true, "handle_chinese_chars": true}]},
	 "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Metaspace", "replacement": "▁"}, {"type": "ByteLevel"}]},
	 "model": {"vocab": {"a": 0, "aa": 1, "?": 2}, "merges": ["a a"], "unk_token": "?", "fuse_unk": true}}`))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := awkwardText(t)
		tokens, err := tokenizer.Encode(nil, s, Options{Plain: []Range{{0, int32(len(s))}}})
		if err != nil {
			t.Fatal(err)
		}
		var last Token
		for _, token := range tokens {
			if token.Start < last.Start || token.size() <= 0 || int(token.End) > len(s) || tokenizer.IsSpecial(token.ID) {
				t.Fatalf("%q gives %v after %v", s, token, last)
			}
			last = token
		}
	})
}
