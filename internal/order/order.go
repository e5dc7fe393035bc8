// Package order defines the work order, and all else that the planner and the maker share.
//
// An [Order] names the rows of one batch and says where their files lie. With
// the job it is all that a maker needs: the batch is a pure function of the two,
// so any worker can make it, and make it again. Orders travel by [Encode] and
// [Decode].
//
// Both sides must agree on the length that the stages give each row. Both
// therefore [Compile] the job for the catalog's columns, and pass every row to
// the stages through an [Input] of that [Program]:
//
//	p, err := order.Compile(j, o.Columns)
//	predictions, err := p.NewInput().Predict(&o)
//
// Three kinds of index meet here. A column is a [catalog.ColumnID]. A value is an index into the pipeline's values, and
// [ValueOf] gives that of a column. A cell is an index into [Program.Supplied], since a row carries only what its job reads.
package order

import (
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// OutputVersion is raised whenever an order would give other bytes.
const OutputVersion = 2

// Order is all that a worker needs, beside the job, to make one batch.
type Order struct {
	Epoch, Step, Rank int
	// Filler marks a batch that only keeps its rank in step.
	Filler bool
	Totals Totals
	// Columns are the catalog's. Rows have cells for those that the job reads.
	Columns []catalog.Column
	// Rows are in the planned order. A maker sorts them if the job has batch.sort_rows.
	Rows []Row
	// Packs counts the rows in each pack. It is nil unless the job has batch.pack.
	Packs []int
	// Widths has each value's width in the data, for a batch whose lists are all empty. It is nil unless the job has a list.
	Widths []int
	Index  Index
}

// Row is one utterance of an order.
type Row struct {
	// Key is that of the data's row. A window has a Suffix behind it in the batch.
	Key, Suffix string
	// Piece numbers the windows or chunks that the plan makes of one row.
	Piece int
	// Occurrence tells the row from the others of its epoch that have its key, so that each has draws of its own.
	Occurrence int
	// Cells has an entry for each of [Program.Supplied].
	Cells []Cell
	// Recordings has one entry for each stage that draws from a corpus.
	Recordings []Recording
	// Replaces is the key on the skip list whose place this row takes, with valid = 0.
	// Where it is the row's own key, the row is made from zeros and no file is read.
	Replaces string
}

// Name returns the key that the batch has for the row.
func (r *Row) Name() string { return r.Key + r.Suffix }

// Blank reports whether the row is made from zeros, so that no file is read.
func (r *Row) Blank() bool { return r.Replaces != "" && r.Replaces == r.Key }

// Seconds returns the length of the row's stored audio, or 0 if it has none.
func (r *Row) Seconds() float64 {
	for _, cell := range r.Cells {
		if cell.Source.Rate > 0 {
			return cell.Source.Seconds()
		}
	}
	return 0
}

// Cell is what a row holds of one value: a text, a source, the items of a list or ids, by the value's kind. The rest is zero.
type Cell struct {
	Text   string
	Source catalog.Source
	// Cut says that the source's Inline holds only the part that the stages need.
	Cut   bool
	Items []catalog.Source
	// IDs are those of a table that only the planner has, which has so many Classes.
	IDs     []int64
	Classes int
}

// Detach clones the cell's strings, so that it stays valid after their catalog is closed.
func (c *Cell) Detach() {
	c.Text, c.Source = strings.Clone(c.Text), c.Source.Clone()
	for i := range c.Items {
		c.Items[i] = c.Items[i].Clone()
	}
}

// Recording is what a stage drew for a row. It is zero where the stage passes the row by.
type Recording struct {
	Key    string
	Source catalog.Source
	// Keep says that the corpus is small enough for a worker to keep it decoded.
	Keep bool
	// FrameRate is that of a recording's stored features, and 0 for audio.
	FrameRate float64
	// Next are those that the stage lays behind this one.
	Next []Recording
}

// Nth returns the recording itself for 0, and else one that follows it.
func (r *Recording) Nth(n int) *Recording {
	if n == 0 {
		return r
	}
	return &r.Next[n-1]
}

// Seconds returns the length of the recording's audio or features.
func (r *Recording) Seconds() float64 {
	if r.FrameRate > 0 {
		return float64(r.Source.Length) / r.FrameRate
	}
	return r.Source.Seconds()
}

// described returns the recording as the stages see it before it is read.
func (r *Recording) described() featurize.Recording {
	described := featurize.Recording{Name: r.name(), Length: int(r.Source.Length), Rate: int(r.Source.Rate), Width: int(r.Source.Width), FrameRate: r.FrameRate}
	for i := range r.Next {
		described.Next = append(described.Next, r.Next[i].described())
	}
	return described
}

// NumbersIn counts the samples of a recording, or the values of its features.
func NumbersIn(recording catalog.Extent) int {
	if recording.Encoding != 0 {
		return int(recording.Length) * int(recording.Width)
	}
	return int(recording.Length)
}

// name is how a recording is shown: a manifest may list several in one file.
func (r *Recording) name() string {
	if r.Source.Start == 0 && r.Source.Offset == 0 && r.FrameRate == 0 {
		return pathname.Redact(r.Source.Path)
	}
	return r.Key + " in " + pathname.Redact(r.Source.Path)
}

// Keys returns the utterances' keys, in the planned order.
func (o Order) Keys() []string {
	keys := make([]string, len(o.Rows))
	for i, row := range o.Rows {
		keys[i] = row.Name()
	}
	return keys
}

// KeptSamples bounds the decoded recordings that a maker keeps for one job: 128 MiB, or 35 minutes at 16 kHz.
const KeptSamples = 32 << 20
