package dataset

import (
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// An orderCutter turns the planned batches of an epoch into work orders, which hold all that a maker needs of the catalogs.
// It never changes, so it is safe for concurrent use.
type orderCutter struct {
	items   *ItemList
	corpora corpora
	index   order.Index
}

// cut returns an order that lacks only its rank, its step and that step's totals.
func (c *orderCutter) cut(planned plan.Batch) order.Order {
	measured := c.items.measured
	o := order.Order{
		Epoch:   c.items.epoch,
		Filler:  planned.Filler,
		Totals:  order.Totals{Share: c.share(planned), Values: measured.roles.totalled},
		Columns: measured.Columns,
		Rows:    make([]order.Row, len(planned.Items)),
		Packs:   measured.packSizes(planned),
		Widths:  measured.shapeCheck.widthsForLists(),
		Index:   c.index,
	}
	in := newCursor(measured.utterances)
	standIn, hasStandIn := c.items.standIn(planned)
	for position, item := range ItemsOf(planned) {
		row := c.row(in, item)
		if c.items.Skips(item) {
			// Without a stand-in the row replaces itself, which tells the maker to make it from zeros.
			skippedKey := row.Key
			if hasStandIn {
				row = c.row(in, standIn)
			}
			row.Replaces = skippedKey
		}
		o.Rows[position] = row
	}
	return o
}

// row clones its strings, because an order may outlive the catalog's mapping. It uses the cursor for what the planner must draw or predict.
func (c *orderCutter) row(in *cursor, item Item) order.Row {
	measured := c.items.measured
	u, t := measured.utterances, turn{measured.rows[item], c.items.Piece(item), c.items.epoch, measured.turnNumber(item)}
	ordered := order.Row{
		Key: strings.Clone(u.catalog.Key(t.row)), Suffix: u.Pipeline.PieceSuffix(t.piece), Piece: t.piece,
		Occurrence: c.items.Occurrence(item), Cells: make([]order.Cell, 0, len(u.Supplied)),
	}
	for _, column := range u.Loaded {
		ordered.Cells = append(ordered.Cells, u.cellOf(column, t.row))
	}
	if len(u.Supplied) > len(u.Loaded) {
		in.setTexts(t)
		ordered.Cells = appendAutoIDs(c.appendPartners(ordered.Cells, in, t.row), in)
	}
	c.corpora.draw(u.Program, in.Input, t.epoch, &ordered)
	in.CutCells(t.epoch, &ordered)
	for k := range ordered.Cells {
		ordered.Cells[k].Detach()
	}
	return ordered
}

// cellOf returns one whose strings are views of the catalog.
func (u *utterances) cellOf(column catalog.ColumnID, row catalog.RowID) (cell order.Cell) {
	switch kind := u.Columns[column].Kind; {
	case kind.IsText():
		cell.Text, _ = u.catalog.Text(column, row)
	case kind == catalog.AudioList:
		cell.Items = u.catalog.Sources(nil, column, row)
	default:
		cell.Source = u.catalog.Source(column, row)
	}
	return cell
}

func (c *orderCutter) appendPartners(cells []order.Cell, in *cursor, row catalog.RowID) []order.Cell {
	for _, pool := range c.items.measured.partners {
		drawn, _ := pool.draw(in.Row, row) // A row without one is no item.
		for _, taken := range pool.Values {
			if taken.Input == featurize.NoColumn {
				cells = append(cells, order.Cell{Text: pool.text(taken, drawn)})
			} else {
				cells = append(cells, in.utterances.cellOf(catalog.ColumnID(taken.Input), drawn))
			}
		}
	}
	return cells
}

func appendAutoIDs(cells []order.Cell, in *cursor) []order.Cell {
	for _, table := range in.utterances.Pipeline.AutoTables() {
		ids := table.IDs(in.Row)
		cells = append(cells, order.Cell{IDs: slices.Clone(ids.Ints), Classes: ids.Classes})
	}
	return cells
}

// share returns what a planned batch adds to its step's totals. Filler and skipped rows add nothing.
func (c *orderCutter) share(planned plan.Batch) batch.Totals {
	measured := c.items.measured
	var frames, tokens order.LengthSum
	for _, item := range ItemsOf(planned) {
		if !planned.Filler && !c.items.Skips(item) {
			itemFrames, itemTokens := measured.sizeOf(item)
			frames.Add(int64(itemFrames))
			tokens.Add(int64(itemTokens))
		}
	}
	return measured.ShareOf(measured.roles.totalled, frames, tokens)
}
