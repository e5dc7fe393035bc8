package featurize

import (
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/text"
)

// An AutoTable is the table of a tokenize stage that numbers the units which the data has.
//
// Only a planner sees all rows. It gathers their [AutoTable.Units] and calls [AutoTable.Fill] before it predicts a row.
// In a pipeline whose table is not filled, the stage does nothing, and the caller supplies the planner's [AutoTable.IDs].
type AutoTable struct {
	// Value is the index of the ids.
	Value int

	pipeline *Pipeline
	step     *step
	stage    *tokenize
	options  text.Options
	// unfilled finds the units, and numbers none.
	unfilled *text.Encoder
	symbols  []string
}

// AutoTables lists the tables that the data decides, in the order in which they must be filled.
func (p *Pipeline) AutoTables() []*AutoTable { return p.autoTables }

func (s *tokenize) bindAutoTable(b *Binder, options text.Options) {
	b.Require(s.Units != text.Pieces, "table", "auto numbers the data's own units, but a tokenizer has its own ids: remove one of them")
	b.Require(b.info(s.from).fromText || b.builder.AnyInputs, "table", "auto numbers what the data has, but %q is drawn: give a table", s.From)
	if !b.Training() {
		b.Warn("table: auto numbers the units of this job's data, so the ids of %s are those of training only if both have the same units; "+
			"speechfeed plan --json lists them for a table of your own", s.To)
	}
	b.Require(s.Unknown+s.Start+s.End == "" && s.VocabSize == 0, "table", "auto has only the data's units: remove unknown, start, end and vocab_size, or give a table")
	if b.err != nil {
		return
	}
	options.Table = text.NewTable(nil, nil, nil)
	unfilled, err := text.NewEncoder(options)
	b.Check("table", err)
	table := &AutoTable{Value: int(s.to), pipeline: b.pipeline, step: b.step, stage: s, options: options, unfilled: unfilled}
	b.pipeline.autoTables = append(b.pipeline.autoTables, table)
}

// stepsBefore returns the text steps that come before the table's own.
func (t *AutoTable) stepsBefore() []*step {
	return t.pipeline.textSteps[:slices.Index(t.pipeline.textSteps, t.step)]
}

// Inputs lists the inputs that the units come from. A row that lacks one of them has no units.
func (t *AutoTable) Inputs() (inputs []int) {
	for i := range t.pipeline.inputs {
		if slices.Contains(spread([]Slot{Slot(i)}, t.stepsBefore(), nil), t.stage.from) {
			inputs = append(inputs, i)
		}
	}
	return inputs
}

// Units adds those of a row that holds its texts to a set. It adds none of a text that predicting the row will refuse.
func (t *AutoTable) Units(r *Row, units map[string]bool) {
	if runUndrawn(r, t.stepsBefore()) == nil {
		t.unfilled.AddUnits(t.stage.from.In(r).Text, units)
	}
}

// Fill numbers the symbols in their order.
func (t *AutoTable) Fill(symbols []string) error {
	t.symbols, t.options.Table = symbols, text.NewTable(symbols, nil, nil)
	encoder, err := text.NewEncoder(t.options)
	if err == nil {
		t.stage.vocabularies = vocabularies{{Encoder: encoder, symbols: sync.OnceValue(encoder.Symbols)}}
		t.stage.classes, t.pipeline.values[t.Value].vocabulary = len(symbols), len(symbols)
	}
	return err
}

// Symbols returns what Fill was given.
func (t *AutoTable) Symbols() []string { return t.symbols }

// IDs returns the value of a row that holds its texts, and that planning has accepted. The table must be filled.
func (t *AutoTable) IDs(r *Row) *Value {
	r.applying = false
	_ = runUndrawn(r, t.pipeline.textSteps[:len(t.stepsBefore())+1]) // Planning has done the same.
	return t.stage.to.In(r)
}
