package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// An exemplar is a row that others must resemble, to share its batches and budgets.
type exemplar struct {
	shapes []featurize.Shape
	row    int
}

func shapesOf(r *featurize.Row) []featurize.Shape {
	shapes := make([]featurize.Shape, len(r.Values))
	for i := range r.Values {
		shapes[i] = r.Values[i].Shape
	}
	return shapes
}

// admitShapes holds a predicted row to the exemplars of m.
func (d *Dataset) admitShapes(m *measurement, r *featurize.Row, row int) error {
	first := m.exemplar
	if d.measures.groupBy != absent {
		first = m.firstOf[d.groupOf(row)]
	}
	alike := first.shapes != nil
	for i := 0; alike && i < len(r.Values); i++ {
		shape := &r.Values[i].Shape
		alike = shape.Rate == first.shapes[i].Rate && shape.Width == first.shapes[i].Width || !d.collator.Uses(i)
	}
	if alike {
		return nil
	}
	return d.admitExemplar(m, exemplar{shapesOf(r), row})
}

// joinShapes goes in the order of the rows, so that the first misfit is the one named.
func (d *Dataset) joinShapes(whole, part *measurement) error {
	for _, e := range slices.SortedFunc(maps.Values(part.firstOf), func(a, b exemplar) int { return cmp.Compare(a.row, b.row) }) {
		if err := d.admitExemplar(whole, e); err != nil {
			return fmt.Errorf("%s: %w", d.catalog.Describe(e.row), err)
		}
	}
	return nil
}

// admitExemplar refuses a rate other than the first item's, and a width other than that of the group's first.
func (d *Dataset) admitExemplar(m *measurement, e exemplar) error {
	if m.shapes == nil {
		m.exemplar, m.firstOf = e, map[string]exemplar{}
	}
	group := d.groupOf(e.row)
	if _, known := m.firstOf[group]; !known {
		m.firstOf[group] = e
	}
	peer := m.firstOf[group]
	for i, shape := range e.shapes {
		switch rate := m.shapes[i].Rate; {
		case !d.collator.Uses(i):
		case shape.Rate != rate:
			return fmt.Errorf("%s is at %d Hz, but %s (utterance %q) is at %d Hz: add the stage resample: {rate: %d}",
				d.fileOf(e.row), shape.Rate, d.fileOf(m.row), d.catalog.Key(m.row), rate, rate)
		case shape.Width != peer.shapes[i].Width:
			return fmt.Errorf("its %s from %s is %d wide, but that of %s is %d wide: make them alike, or keep them in different groups",
				d.values[i].Name, d.fileOf(e.row), shape.Width, d.catalog.Describe(peer.row), peer.shapes[i].Width)
		}
	}
	return nil
}

// groupOf returns a row's text in the column batch.group_by. Without one, all rows are of one group.
func (d *Dataset) groupOf(row int) (name string) {
	if d.measures.groupBy != absent {
		name, _ = d.catalog.Text(d.measures.groupBy, row)
	}
	return name
}

func (d *Dataset) groupsOf(rows []uint32) []uint32 {
	if d.measures.groupBy == absent {
		return nil
	}
	groups, numbers := make([]uint32, len(rows)), map[string]uint32{}
	for i, row := range rows {
		name := d.groupOf(int(row))
		if _, known := numbers[name]; !known {
			numbers[name] = uint32(len(numbers))
		}
		groups[i] = numbers[name]
	}
	return groups
}
