package featurize

import (
	"slices"
	"strconv"
)

// A splitter is a stage that makes several rows of the plan from one of the data. It tells them apart by [Row.Piece].
type splitter interface {
	// pieces counts them. It may predict the row, given the steps before it.
	pieces(r *Row, before []*step) int
}

// splits says that the stage is a splitter, by that option.
func (b *Binder) splits(option string) {
	p := b.pipeline
	b.Require(b.step.parent == nil, option, "makes several rows of one, so it cannot be drawn: take it out of one_of")
	b.Require(p.splitter == nil || b.builder.AnyInputs, option, "makes several rows of one, as an earlier stage does: keep one of them")
	if b.runs {
		p.splitter = b.step
	}
}

// Splits reports whether a row of the data may have several pieces.
func (p *Pipeline) Splits() bool { return p.splitter != nil }

// Pieces returns how many rows of the plan a row of the data makes, which is at least 1 and the same in every
// epoch. It takes the shapes that [Pipeline.PredictSignals] takes, and changes them. The row must have Longest set.
func (p *Pipeline) Pieces(r *Row) int {
	p.begin(r, false)
	before := p.signalSteps[:slices.Index(p.signalSteps, p.splitter)]
	return max(1, p.splitter.Stage.(splitter).pieces(r, before))
}

// PieceSuffix returns what the key of a piece has behind that of its row. Only windows have keys of their own.
func (p *Pipeline) PieceSuffix(piece int) string {
	if p.splitter == nil {
		return ""
	}
	if _, isWindows := p.splitter.Stage.(*windows); !isWindows {
		return ""
	}
	return "-" + strconv.Itoa(piece)
}
