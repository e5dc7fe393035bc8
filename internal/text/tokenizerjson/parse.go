package tokenizerjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

// file is a tokenizer.json. Its decoder plays no part in encoding.
type file struct {
	AddedTokens   []addedToken          `json:"added_tokens"`
	Normalizer    *normalizerSection    `json:"normalizer"`
	PreTokenizer  *preTokenizerSection  `json:"pre_tokenizer"`
	PostProcessor *postProcessorSection `json:"post_processor"`
	Truncation    *struct{}             `json:"truncation"`
	Padding       *struct{}             `json:"padding"`
	Model         *modelSection         `json:"model"`
}

// modelSection holds the keys of every type of model.
type modelSection struct {
	Type         string          `json:"type"`
	Vocab        json.RawMessage `json:"vocab"`
	Unknown      *string         `json:"unk_token"`
	Prefix       string          `json:"continuing_subword_prefix"`
	ByteFallback bool            `json:"byte_fallback"`
	// BPE
	Merges       []mergeEntry `json:"merges"`
	Dropout      float64      `json:"dropout"`
	Suffix       string       `json:"end_of_word_suffix"`
	FuseUnknown  bool         `json:"fuse_unk"`
	IgnoreMerges bool         `json:"ignore_merges"`
	// Unigram
	UnknownID *int `json:"unk_id"`
	// WordPiece
	MostCharacters *int `json:"max_input_chars_per_word"`
}

// maxSteps bounds the normalizers, and the pre-tokenizers, each of which reads the whole text.
const maxSteps = 256

func unsupported(feature string) error {
	return fmt.Errorf("the tokenizer uses what is not supported: %s", feature)
}

// Parse reads a tokenizer.json.
func Parse(data []byte) (*Tokenizer, error) {
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		// Only a mergeEntry is read apart from the rest, and so lacks its key.
		return nil, fmt.Errorf("not a tokenizer.json: %w", describeJSONError(err, "merges", data))
	}
	switch {
	case f.Model == nil || f.Model.Vocab == nil:
		return nil, errors.New(`not a tokenizer.json: it has no "model" with a "vocab" (a vocab.json belongs under table)`)
	case f.Truncation != nil:
		return nil, unsupported("truncation (set it to null: filter.max_tokens leaves long texts out)")
	case f.Padding != nil:
		return nil, unsupported("padding (set it to null: each batch is padded)")
	}
	t := &Tokenizer{}
	if err := t.readSteps(&f); err != nil {
		return nil, err
	}
	size, err := t.readModel(f.Model)
	if err != nil {
		return nil, err
	}
	if err := t.addTokens(f.AddedTokens, size); err != nil {
		return nil, err
	}
	if f.PostProcessor != nil {
		if err := f.PostProcessor.addTo(&t.frame, t.vocabulary); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *Tokenizer) readSteps(f *file) (err error) {
	if f.Normalizer != nil {
		if t.normalizers, err = f.Normalizer.build(nil); err != nil {
			return err
		}
	}
	if f.PreTokenizer != nil {
		if t.preTokenizers, err = f.PreTokenizer.build(nil); err != nil {
			return err
		}
		t.byteLevel = f.PreTokenizer.isByteLevel()
	}
	if steps := max(len(t.normalizers), len(t.preTokenizers)); steps > maxSteps {
		return fmt.Errorf("the tokenizer has a sequence of %d steps; the limit is %d", steps, maxSteps)
	}
	return nil
}

// readModel returns the number of the model's tokens.
func (t *Tokenizer) readModel(section *modelSection) (size int, err error) {
	kind := section.kind()
	if kind == "Unigram" {
		if t.model, t.vocabulary, err = newUnigram(section); err != nil {
			return 0, err
		}
		return len(t.vocabulary.symbols), nil
	}
	var ids map[string]int32
	if err := json.Unmarshal(section.Vocab, &ids); err != nil {
		return 0, describeJSONError(err, "vocab", section.Vocab)
	}
	if ids == nil {
		return 0, errors.New(`the tokenizer's "vocab" is null`)
	}
	if t.vocabulary, err = newVocabulary(ids, section.Unknown); err != nil {
		return 0, err
	}
	switch kind {
	case "BPE":
		t.model, err = newBPE(section, t.vocabulary)
	case "WordPiece":
		t.model, err = newWordPiece(section, t.vocabulary)
	case "WordLevel":
		t.model = &wordLevelModel{vocabulary: t.vocabulary, ids: t.vocabulary.modelIDs()}
	default:
		err = unsupported("model " + kind)
	}
	return len(ids), err
}

// kind tells the type from the keys in an early file, which does not name it.
func (s *modelSection) kind() string {
	switch {
	case s.Type != "":
		return s.Type
	case s.Merges != nil:
		return "BPE"
	case s.Vocab[0] == '[':
		return "Unigram"
	case s.MostCharacters != nil:
		return "WordPiece"
	}
	return "WordLevel"
}

// describeJSONError names the line or the key at which data could not be read, and none of our types.
func describeJSONError(err error, otherKey string, data []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(syntax.Offset, int64(len(data)))], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q holds a JSON %s where none belongs", cmp.Or(mismatch.Field, otherKey), mismatch.Value)
	}
	return err
}
