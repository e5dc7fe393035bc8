package featurize

import (
	"errors"
	"slices"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

var errNoTokenizer = &Unusable{Reason: "its language is not among the tokenizers"}

// A namedTokenizer is written "language: file". The order of several decides their ids, so they form a list.
type namedTokenizer struct{ language, file string }

func (t *namedTokenizer) DecodeValue(value any) error {
	var files map[string]string
	if strict.Decode(value, &files) != nil || len(files) != 1 {
		return errors.New("list the tokenizers in the order of their ids, as in [en: en.model, de: de.model]")
	}
	for language, file := range files {
		t.language, t.file = language, file
	}
	return nil
}

// A vocabulary is one tokenizer or table of a stage, with its place among the stage's ids.
type vocabulary struct {
	*text.Encoder
	// language is empty if the stage has no other vocabulary.
	language string
	// offset is added to each of the encoder's ids.
	offset int64
	// before and after are the post-processor's ids, without the offset.
	before, after []int64
	// symbols is built only if a row is asked what it drew.
	symbols func() func(id int64) string
}

// shift adds the offset to each id, in place.
func (v *vocabulary) shift(ids []int64) []int64 {
	for i := range ids {
		ids[i] += v.offset
	}
	return ids
}

// frame appends the encoder's ids of a text, and those of the post-processor, as the stage numbers them.
func (v *vocabulary) frame(dst, own []int64) []int64 {
	framed := append(append(append(dst, v.before...), own...), v.after...)
	v.shift(framed[len(dst):])
	return framed
}

// vocabularies are in the order of their offsets.
type vocabularies []*vocabulary

// of returns nil for a language that has no vocabulary.
func (all vocabularies) of(language string) *vocabulary {
	for _, v := range all {
		if v.language == language {
			return v
		}
	}
	return nil
}

func (all vocabularies) size() int {
	if len(all) == 0 {
		return 0
	}
	last := all[len(all)-1]
	return int(last.offset) + last.VocabularySize()
}

// idsOf resolves an option that is an id, or a symbol of the first vocabulary that has it. An empty one gives no id.
func (all vocabularies) idsOf(b *Binder, option, written string) []int64 {
	id, isID, err := text.ParseID(written)
	if written == "" || !b.Check(option, err) {
		return nil
	}
	if isID {
		return []int64{id}
	}
	for _, v := range all {
		if id, known := v.ID(written); known {
			return []int64{v.offset + id}
		}
	}
	b.Require(false, option, "%q is not in the vocabulary: give one of its symbols, or an id", written)
	return nil
}

// symbol names an id for people.
func (all vocabularies) symbol(id int64) string {
	for _, v := range slices.Backward(all) {
		if id >= v.offset && id-v.offset < int64(v.VocabularySize()) {
			return v.symbols()(id - v.offset)
		}
	}
	return strconv.FormatInt(id, 10)
}
