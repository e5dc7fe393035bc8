package order

import (
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// An Input is the one way by which a row reaches a program's stages, whether it is
// measured for a plan, laid out in a batch or made. It is used for one row after
// another, by one goroutine.
type Input struct {
	*featurize.Row
	program *Program
	// latest has, for each value, the shape of the last extent that it was set to.
	latest []knownShape
}

// A knownShape is the shape of an extent whose length is set to 0. Most rows differ only in length, so it is worth keeping.
type knownShape struct {
	extent catalog.Extent
	shape  featurize.Shape
}

// NewInput returns an input that holds no row yet.
func (p *Program) NewInput() *Input {
	return &Input{Row: p.Pipeline.NewRow(), program: p, latest: make([]knownShape, len(p.Values))}
}

// SetExtent gives a value the shape in which it is stored. It is the quick part of [Input.SetSource], for a planner
// that has not fetched the whole source. If it returns false the value has no width, and the caller must call SetSource.
func (in *Input) SetExtent(index int, extent catalog.Extent) (hasWidth bool) {
	length, known := int(extent.Length), &in.latest[index]
	extent.Length = 0
	if extent != known.extent {
		known.extent, known.shape = extent, in.program.shapeOf(index, extent)
	}
	value := &in.Values[index]
	value.Shape, value.Length = known.shape, length
	return value.Width > 0
}

// SetSource gives a value the shape in which it is stored. Its width is 0 if the file lacks the job's channel.
// A file that only its manifest declares is taken to have it: only a maker, which opens the file, can tell.
func (in *Input) SetSource(index int, source *catalog.Source) {
	if !in.SetExtent(index, source.Extent) && source.Declared() {
		in.Values[index].Width = 1
	}
}

// SetItems is SetSource for a list.
func (in *Input) SetItems(index int, sources []catalog.Source) {
	list := &in.Values[index]
	for k := range list.SizeItems(len(sources)) {
		list.Items[k].Shape = in.program.shapeOf(index, sources[k].Extent)
	}
	list.SumItems()
}

// Set makes the input a row of an order, with all but what its files hold. The row must be of the same program.
func (in *Input) Set(epoch int, row *Row) {
	in.program.Address(in.Row, row.Key, epoch, row.Occurrence, row.Piece)
	for k, index := range in.program.Supplied {
		switch cell, value := &row.Cells[k], &in.Values[index]; {
		case in.program.Values[index].List:
			in.SetItems(index, cell.Items)
		case cell.Classes > 0:
			value.Shape = featurize.Shape{Length: len(cell.IDs), Width: 1, Classes: cell.Classes}
			value.Ints, value.Counted = append(value.Ints[:0], cell.IDs...), len(cell.IDs)
		default:
			in.SetSource(index, &cell.Source)
			value.Text = cell.Text
		}
	}
	for k := range row.Recordings {
		in.Recordings[k] = row.Recordings[k].described()
	}
}
