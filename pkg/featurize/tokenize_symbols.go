package featurize

import (
	"reflect"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

// A symbolList is written as a file's name, or as a list of the symbols.
type symbolList struct {
	file    string
	symbols []string
}

func (l *symbolList) DecodeValue(value any) error {
	if reflect.ValueOf(value).Kind() == reflect.Slice {
		return strict.Decode(value, &l.symbols)
	}
	return strict.Decode(value, &l.file)
}

// load returns the special symbols, and nil only if the option is absent.
func (l *symbolList) load(b *Binder) []string {
	if l == nil {
		return nil
	}
	if l.symbols != nil {
		return l.symbols
	}
	return append([]string{}, parseLines(b, "special", l.file, text.ReadList)...)
}

// A symbolTable is written as the name of a file of symbols and ids, as a list
// of symbols, or as the keys of a numberedSymbols.
type symbolTable struct {
	fileWithIDs string
	numbered    *numberedSymbols
}

// numberedSymbols get their ids from their positions.
type numberedSymbols struct {
	// Symbols is a list, or a file whose line numbers, from 0, are the ids. A symbol ends at a tab or a space,
	// but one of `whole` or `fields` may hold spaces. A line of one space stands for the space.
	Symbols symbolList `yaml:"symbols" required:"true"`
	// First lists symbols to put before those, if they are absent.
	First []string `yaml:"first"`
	// Last lists symbols to put after those, if they are absent.
	Last []string `yaml:"last"`
}

func (t *symbolTable) DecodeValue(value any) error {
	switch reflect.ValueOf(value).Kind() {
	case reflect.Map:
		return strict.Decode(value, &t.numbered)
	case reflect.Slice:
		return strict.Decode(map[string]any{"symbols": value}, &t.numbered)
	default:
		return strict.Decode(value, &t.fileWithIDs)
	}
}

func (t *symbolTable) isAuto() bool { return t != nil && t.fileWithIDs == "auto" }

// load returns nil if the job has no table, or leaves it to the data.
func (t *symbolTable) load(b *Binder, units text.Units) *text.Table {
	if t == nil || t.isAuto() {
		return nil
	}
	numbered := t.numbered
	switch {
	case numbered == nil:
		return parseLines(b, "table", t.fileWithIDs, text.ReadTable)
	case numbered.Symbols.file != "":
		return parseLines(b, "table", numbered.Symbols.file, func(name string, data []byte) (*text.Table, error) {
			return text.ReadVocabulary(name, data, units, numbered.First, numbered.Last)
		})
	}
	b.Require(len(numbered.Symbols.symbols) > 0, "table", "lists no symbols")
	return text.NewTable(numbered.Symbols.symbols, numbered.First, numbered.Last)
}
