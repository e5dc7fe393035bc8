package order

import (
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/example"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// A Prediction is what is known of an order's row before any file is read.
type Prediction struct {
	*Row
	// Redraws is that of the [featurize.Row] which was predicted.
	Redraws int
	// Reads are what the stages need of the cells' sources, and then of the recordings.
	Reads []Read
	// Outlines has an entry for each of the program's values.
	Outlines []featurize.Outline
	// SortKey places the row in its batch, greatest first. It is 0 unless the job sorts its rows.
	SortKey int
}

// A Read is the part of a source that the stages need, as a source of its own.
type Read struct {
	catalog.Source
	// Whole is the source in the row, and First the step of it at which the part starts.
	Whole *catalog.Source
	First int
	// Value is the index of the value that it fills, and Item its place there if that is a list.
	// For one of the row's recordings, Value is [Absent] and Item says which. Nth is then as in [Recording.Nth].
	Value, Item, Nth int
}

// Predict tells what the stages will read and make for each row of an order.
func (in *Input) Predict(o *Order) ([]Prediction, error) {
	if len(o.Rows) == 0 {
		return nil, errors.New("the work order has no rows")
	}
	predictions := make([]Prediction, len(o.Rows))
	for i := range o.Rows {
		var err error
		if predictions[i], err = in.PredictRow(o.Epoch, &o.Rows[i], 0); err != nil {
			return nil, fmt.Errorf("utterance %q: %w", o.Rows[i].Name(), err)
		}
	}
	return predictions, nil
}

// PredictRow is Predict for one row, after so many redraws. Its error does not name the row.
func (in *Input) PredictRow(epoch int, row *Row, redraws int) (Prediction, error) {
	p := in.program
	if len(row.Cells) != len(p.Supplied) || len(row.Recordings) != len(in.Recordings) {
		return Prediction{}, errors.New("the work order does not fit the job")
	}
	in.Set(epoch, row)
	in.Redraws = redraws
	predicted := Prediction{Row: row, Redraws: redraws}
	// Until Predict runs, the values have their stored shapes.
	if fault := p.Alignment.Fault(in.Row); fault != "" {
		return Prediction{}, errors.New(fault)
	}
	if p.Job.Batch.SortRowsAsStored {
		predicted.SortKey = in.Values[p.SortRows].Length
	}
	if err := p.Pipeline.Predict(in.Row); err != nil {
		return Prediction{}, err
	}
	predicted.Reads, predicted.Outlines = in.reads(row), in.Outlines()
	if p.SortRows != Absent && !p.Job.Batch.SortRowsAsStored {
		predicted.SortKey = predicted.Outlines[p.SortRows].Length
	}
	return predicted, nil
}

// reads lists those of the row that the input has just predicted.
func (in *Input) reads(row *Row) []Read {
	reads := make([]Read, 0, 1+len(row.Recordings))
	for k, value := range in.program.Supplied {
		cell := &row.Cells[k]
		for item := range cell.Items {
			reads = append(reads, Read{Source: cell.Items[item], Whole: &cell.Items[item], Value: value, Item: item})
		}
		if column := in.program.Values[value]; column.Kind.HasSteps() && !column.List && cell.Classes == 0 {
			read := Read{Source: cell.Source, Whole: &cell.Source, Value: value}
			if part, isPart := in.Needs(value); isPart {
				read.narrow(part, cell.Cut)
			}
			reads = append(reads, read)
		}
	}
	for k := range row.Recordings {
		for n := range in.Recordings[k].Count() {
			whole := &row.Recordings[k].Nth(n).Source
			read := Read{Source: *whole, Whole: whole, Value: Absent, Item: k, Nth: n}
			read.narrow(in.Recordings[k].Nth(n).Needed, false)
			reads = append(reads, read)
		}
	}
	return reads
}

// narrow makes the read of a whole source that of a part. isCut says that its Inline is that of the part already.
func (r *Read) narrow(part featurize.Span, isCut bool) {
	switch {
	case r.Inline == "":
		r.Start += int64(part.Start)
	case !isCut:
		rowSize := len(r.Inline) / int(r.Length)
		r.Inline = r.Inline[part.Start*rowSize:][:part.Length*rowSize]
	}
	r.First, r.Length = part.Start, uint32(part.Length)
}

// CutCells leaves in a row only the stretch of its inline arrays and its segments that the stages need.
// Otherwise each window of a long recording would carry all of them.
func (in *Input) CutCells(epoch int, row *Row) {
	p, cuttable := in.program, false
	for k, value := range p.Supplied {
		cell := &row.Cells[k]
		if cell.Source.Declared() {
			return // The stretch depends on the length that the file proves to have.
		}
		cuttable = cuttable || p.Pipeline.Narrows(value) && (cell.Source.Inline != "" || cell.Text != "")
	}
	if !cuttable {
		return
	}
	in.Set(epoch, row)
	if p.Pipeline.Predict(in.Row) != nil {
		return // The maker reports it.
	}
	for k, value := range p.Supplied {
		cell := &row.Cells[k]
		switch part, isPart := in.Needs(value); {
		case !isPart:
		case cell.Source.Inline != "":
			read := Read{Source: cell.Source}
			read.narrow(part, false)
			cell.Source.Inline, cell.Cut = read.Inline, true
		case p.Values[value].Kind == featurize.Segments:
			needed := example.Segments(cell.Text).AppendBetween(nil, float64(part.Start), float64(part.End()))
			cell.Text = string(example.PackSegments(needed))
		}
	}
}
