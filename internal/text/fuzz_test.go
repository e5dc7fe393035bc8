package text

import (
	"strings"
	"testing"
)

// checkEncoding asserts that any text encodes, to ids within the vocabulary.
func checkEncoding(t *testing.T, options Options, s string) {
	options.AllowUnknown = true
	e := must(NewEncoder(options))
	ids, _, err := e.Encode(nil, s)
	if err != nil && len(s) <= maxTextBytes {
		t.Fatal(err)
	}
	for _, id := range ids {
		if id < 0 || id >= int64(e.VocabularySize()) {
			t.Fatalf("id %d is outside a vocabulary of %d", id, e.VocabularySize())
		}
	}
}

func fuzzModels(f *testing.F, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed, " Ａb aabc\te\u0301 中[X]⁼\xff")
	}
	f.Fuzz(func(t *testing.T, data []byte, s string) {
		if model, err := ParseModel(data); err == nil {
			checkEncoding(t, Options{Units: Pieces, Model: model}, s)
			checkEncoding(t, Options{Units: Pieces, Model: model, LegacyTies: true, HanApart: true, Special: []string{"[X]"}}, s)
		}
	})
}

func FuzzSentencePiece(f *testing.F) {
	fuzzModels(f, unigramModel, bpeModel, byteModel, modelFile(testPieces, numberField(3, modelBPE), nil), charModel, wordModel)
}

func FuzzTokenizerJSON(f *testing.F) {
	fuzzModels(f, []byte(testJSON), []byte(byteLevelJSON), []byte(strings.Replace(chatJSON, "MODEL", chatModels["unigram"], 1)))
}

func FuzzTables(f *testing.F) {
	f.Add([]byte("<unk> 1\r\nA 2\n[X] 3\n"), "a [x] ß")
	f.Fuzz(func(t *testing.T, data []byte, s string) {
		special, _ := ReadList("list", data)
		if table, err := ReadTable("units", data); err == nil {
			checkEncoding(t, Options{Units: Characters, Table: table, Special: special, Normalize: []Rule{Trim, Upper}}, s)
		}
		if table, err := ReadVocabulary("vocab", data, Words, []string{"<unk>"}, nil); err == nil {
			checkEncoding(t, Options{Units: Words, Table: table, Normalize: []Rule{English}}, s)
		}
	})
}
