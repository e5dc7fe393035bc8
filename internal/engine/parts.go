package engine

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const rowsPerPart = 4096

// inParts runs work over [0, n) on all cores. The results and the error do not depend on how many there are.
func inParts[T any](d *Dataset, n int, work func(c *cursor, from, to int) (T, error)) ([]T, error) {
	count := (n + rowsPerPart - 1) / rowsPerPart
	results, errs := make([]T, count), make([]error, count)
	var next atomic.Int64
	var running sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) {
		running.Go(func() {
			c := d.newCursor()
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if results[i], errs[i] = work(c, i*rowsPerPart, min(n, (i+1)*rowsPerPart)); errs[i] != nil {
					next.Store(int64(count))
				}
			}
		})
	}
	running.Wait()
	return results, cmp.Or(errs...)
}

// room is the empty share of a column that a part appends to. Joining the parts
// by appending them to the column then only closes the gaps, and allocates nothing.
func room[T any](column []T, from, to int) []T {
	if column == nil {
		return nil
	}
	return column[from:from:to]
}

func reserve[T any](wanted bool, size int) []T {
	if !wanted {
		return nil
	}
	return make([]T, 0, size)
}

// A cursor puts catalog rows into a pipeline's row, for prediction. It serves one goroutine.
type cursor struct {
	*featurize.Row
	dataset *Dataset
	texts   []int
	sources []sourceColumn
}

// sourceColumn keeps the shape of its latest extent, as most rows differ only in length.
type sourceColumn struct {
	index int
	kind  catalog.Extent
	shape featurize.Shape
}

func (d *Dataset) newCursor() *cursor {
	c := &cursor{Row: d.pipeline.NewRow(), dataset: d}
	for i, column := range d.columns {
		if column.Kind == catalog.Text {
			c.texts = append(c.texts, i)
		} else {
			c.sources = append(c.sources, sourceColumn{index: i})
		}
	}
	return c
}

// setSources gives the row's audio and arrays their stored shapes.
func (c *cursor) setSources(row int) {
	d := c.dataset
	for i := range c.sources {
		column := &c.sources[i]
		kind := d.catalog.Extent(column.index, row)
		length := int(kind.Length)
		if kind.Length = 0; kind != column.kind {
			column.kind, column.shape = kind, d.shapeOf(kind)
		}
		value := &c.Values[column.index]
		value.Shape, value.Length = column.shape, length
		if value.Width == 0 {
			// A manifest seldom counts channels, so only the worker can tell that the job's is missing.
			if source := d.catalog.Source(column.index, row); source.Declared() {
				value.Width = 1
			}
		}
	}
}

// setTexts gives the row its texts, and addresses its draws for one of its turns in an epoch.
func (c *cursor) setTexts(row, epoch, turn int) {
	d := c.dataset
	d.address(c.Row, d.catalog.Key(row), epoch, d.occurrence(row, turn))
	for _, i := range c.texts {
		c.Values[i].Text, _ = d.catalog.Text(i, row)
	}
}
