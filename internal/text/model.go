package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/text/tokenizerjson"
	"github.com/speechfeed/speechfeed/internal/text/trie"
)

const (
	// maxFileBytes bounds a model or a table.
	maxFileBytes = 64 << 20
	// noID stands for the id of a token that a vocabulary lacks.
	noID = trie.NoID
)

// A Model is a trained tokenizer: it splits a text into pieces and has its own ids for them.
type Model struct {
	// split marks a piece that the model lacks with noID.
	split      splitter
	vocabulary *Table
	// unknown is the id of the model's unknown piece, or noID if it has none.
	unknown int32
	// specialTokens holds those that go before a text, and those that go after it.
	specialTokens [2][]token
	// json is nil unless the model is a tokenizer.json.
	json *tokenizerjson.Tokenizer
}

// ID returns the id of a piece, if the model has it.
func (m *Model) ID(piece string) (id int64, known bool) {
	id = int64(m.vocabulary.id(piece))
	return id, id != noID
}

// ByteLevel reports whether the model merges bytes, as GPT-2's does.
func (m *Model) ByteLevel() bool { return m.json != nil && m.json.ByteLevel() }

// ParseModel reads a SentencePiece model or a Hugging Face tokenizer.json,
// whichever data holds.
func ParseModel(data []byte) (*Model, error) {
	if err := checkFileSize(data); err != nil {
		return nil, err
	}
	// A SentencePiece model starts with a line feed and a length, which may read as "{".
	doc, err := textfile.Decode(data)
	switch isJSON := strings.HasPrefix(strings.TrimSpace(doc), "{") && (data[0] != '\n' || json.Valid([]byte(doc))); {
	case !isJSON:
		return parseSentencePiece(data)
	case err != nil:
		return nil, err
	}
	return parseTokenizerJSON([]byte(doc))
}

func checkFileSize(data []byte) error {
	if len(data) == 0 {
		return errors.New("the file is empty")
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("the file has %d bytes; the limit is %d MiB", len(data), maxFileBytes>>20)
	}
	return nil
}
