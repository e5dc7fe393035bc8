package dataset

import (
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// A turn is one taking of a catalog's row in an epoch, or of one piece of it.
type turn struct {
	row catalog.RowID
	// number counts the turns that the epoch has given that piece before.
	piece, epoch, number int
}

// A cursor passes rows of the catalog to the stages, for prediction. It serves one goroutine.
// Planning visits every row, so a cursor copies nothing and fetches only the columns that it is asked for.
type cursor struct {
	*order.Input
	utterances *utterances
	// These list the catalog's columns of text that the job reads, of lists, and of single sources.
	texts, lists, sources []catalog.ColumnID
	items                 []catalog.Source
}

func newCursor(u *utterances) *cursor {
	c := &cursor{Input: u.NewInput(), utterances: u}
	read := u.roles.readColumns()
	for i, column := range catalog.EachColumn(u.Columns) {
		switch {
		case !slices.Contains(read, i) && column.Kind.IsText():
		case column.Kind.IsText():
			c.texts = append(c.texts, i)
		case column.Kind == catalog.AudioList:
			c.lists = append(c.lists, i)
		default:
			c.sources = append(c.sources, i)
		}
	}
	return c
}

// setSources gives the row's audio and arrays their stored shapes.
func (c *cursor) setSources(row catalog.RowID) {
	for _, column := range c.sources {
		c.setSource(order.ValueOf(column), column, row)
	}
	for _, column := range c.lists {
		c.items = c.utterances.catalog.Sources(c.items[:0], column, row)
		c.SetItems(order.ValueOf(column), c.items)
	}
}

func (c *cursor) setSource(value int, column catalog.ColumnID, row catalog.RowID) {
	if indexed := c.utterances.catalog; !c.SetExtent(value, indexed.Extent(column, row)) {
		source := indexed.Source(column, row)
		c.SetSource(value, &source)
	}
}

// setTexts gives the row its texts, and addresses its draws for one of its turns.
func (c *cursor) setTexts(t turn) {
	u := c.utterances
	u.Address(c.Row, u.catalog.Key(t.row), t.epoch, u.occurrence(t.row, t.number), t.piece)
	for _, i := range c.texts {
		c.Values[i].Text, _ = u.catalog.Text(i, t.row)
	}
}

// setPartners draws the partners of a row whose draws are addressed, and gives their values their shapes.
func (c *cursor) setPartners(all partners, row catalog.RowID) {
	for _, pool := range all {
		drawn, found := pool.draw(c.Row, row)
		for _, taken := range pool.Values {
			switch value := &c.Values[taken.Value]; {
			case !found:
				value.Shape = featurize.Shape{}
			case c.utterances.Values[taken.Value].Kind.Spelled():
				value.Text = pool.text(taken, drawn)
			default:
				c.setSource(taken.Value, catalog.ColumnID(taken.Input), drawn)
			}
		}
	}
}
