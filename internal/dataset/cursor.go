package dataset

import (
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
)

// A cursor passes rows of the catalog to the stages, for prediction. It serves one goroutine.
// Planning visits every row, so a cursor copies nothing and fetches only the columns that it is asked for.
type cursor struct {
	*order.Input
	utterances *utterances
	// texts lists the catalog's columns of text, and sources all the others.
	texts, sources []catalog.ColumnID
}

func newCursor(u *utterances) *cursor {
	c := &cursor{Input: u.NewInput(), utterances: u}
	for i, column := range catalog.EachColumn(u.Columns) {
		if column.Kind.IsText() {
			c.texts = append(c.texts, i)
		} else {
			c.sources = append(c.sources, i)
		}
	}
	return c
}

// setSources gives the row's audio and arrays their stored shapes.
func (c *cursor) setSources(row catalog.RowID) {
	indexed := c.utterances.catalog
	for _, column := range c.sources {
		if !c.SetExtent(column, indexed.Extent(column, row)) {
			source := indexed.Source(column, row)
			c.SetSource(column, &source)
		}
	}
}

// setTexts gives the row its texts, and addresses its draws for one of its turns in an epoch.
func (c *cursor) setTexts(row catalog.RowID, epoch, turnNumber int) {
	u := c.utterances
	u.Address(c.Row, u.catalog.Key(row), epoch, u.occurrence(row, turnNumber))
	for _, i := range c.texts {
		c.Values[i].Text, _ = u.catalog.Text(i, row)
	}
}
