package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// A witness is a row with the predicted rate and width of one of its values. In the zero one, the width is 0.
type witness struct {
	row         catalog.RowID
	rate, width int
	// stepsPerSecond is the rate, or the frame rate. It is not compared.
	stepsPerSecond float64
}

// A shapeCheck refuses rows that could not share batches and budgets. Each value that a batch needs must have one rate in all
// rows, and one width in all rows of a group. It compares each with the first that is not empty, as only that tells both.
type shapeCheck struct {
	*utterances
	// checked lists those values.
	checked []int
	// first has a witness for each value, and firstOf the same for each group of batch.group_by.
	first   []witness
	firstOf map[string][]witness
}

func newShapeCheck(u *utterances) shapeCheck {
	c := shapeCheck{utterances: u, first: make([]witness, len(u.Values))}
	for i, value := range u.Values {
		if value.Kind.HasSteps() && (u.Collator.Uses(i) || i == u.roles.length || i == u.roles.frames) {
			c.checked = append(c.checked, i)
		}
	}
	return c
}

// rateOf and widthOf return those of a value in the first row that has it, or 0.
func (c *shapeCheck) rateOf(value int) int  { return c.first[value].rate }
func (c *shapeCheck) widthOf(value int) int { return c.first[value].width }

// widthsForLists returns [order.Order.Widths].
func (c *shapeCheck) widthsForLists() (widths []int) {
	if slices.ContainsFunc(c.checked, func(value int) bool { return c.Values[value].List }) {
		for value := range c.Values {
			widths = append(widths, c.widthOf(value))
		}
	}
	return widths
}

// add refuses a predicted row that differs from the earlier ones.
func (c *shapeCheck) add(r *featurize.Row, row catalog.RowID) (err error) {
	if c.matches(r, row) {
		return nil
	}
	for _, i := range c.checked {
		eachShape(&r.Values[i], func(shape *featurize.Shape) {
			err = cmp.Or(err, c.addWitness(i, witness{row, shape.Rate, shape.Width, shape.StepsPerSecond()}))
		})
	}
	return err
}

// eachShape visits a value's own shape, or those of its items, unless they are empty.
func eachShape(value *featurize.Value, visit func(*featurize.Shape)) {
	for k := range value.Items {
		if item := &value.Items[k]; item.Length > 0 {
			visit(&item.Shape)
		}
	}
	if len(value.Items) == 0 && value.Length > 0 {
		visit(&value.Shape)
	}
}

// matches reports whether a predicted row has the rates and widths of its group's witnesses.
// It is the quick path, which nearly every row takes, and it changes nothing.
func (c *shapeCheck) matches(r *featurize.Row, row catalog.RowID) bool {
	first := c.first
	if c.roles.groupBy != order.Absent {
		first = c.firstOf[c.groupOf(row)]
	}
	alike := first != nil
	for k := 0; alike && k < len(c.checked); k++ {
		known := &first[c.checked[k]]
		eachShape(&r.Values[c.checked[k]], func(shape *featurize.Shape) {
			alike = alike && shape.Rate == known.rate && shape.Width == known.width
		})
	}
	return alike
}

// forRow returns a check that judges one row as c would. Adding to it leaves c as it is.
func (c *shapeCheck) forRow(row catalog.RowID) shapeCheck {
	own, group := shapeCheck{utterances: c.utterances, checked: c.checked, first: slices.Clone(c.first)}, c.groupOf(row)
	if first, known := c.firstOf[group]; known {
		own.firstOf = map[string][]witness{group: slices.Clone(first)}
	}
	return own
}

// join adds the witnesses of a later part. It goes in the order of the rows, so that the error names the first that differs.
func (c *shapeCheck) join(part *shapeCheck) error {
	type found struct {
		witness
		value int
	}
	var all []found
	for _, witnesses := range part.firstOf {
		for value, w := range witnesses {
			if w.width > 0 {
				all = append(all, found{w, value})
			}
		}
	}
	slices.SortFunc(all, func(a, b found) int { return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.value, b.value)) })
	for _, f := range all {
		if err := c.addWitness(f.value, f.witness); err != nil {
			return fmt.Errorf("%s: %w", c.catalog.Describe(f.row), err)
		}
	}
	return nil
}

// addWitness keeps one if it is the first of its value in its group, and says how it differs if it does.
func (c *shapeCheck) addWitness(value int, added witness) error {
	group := c.groupOf(added.row)
	if c.firstOf == nil {
		c.firstOf = map[string][]witness{}
	}
	if c.firstOf[group] == nil {
		c.firstOf[group] = make([]witness, len(c.Values))
	}
	first, groupFirst := &c.first[value], &c.firstOf[group][value]
	*first, *groupFirst = cmp.Or(*first, added), cmp.Or(*groupFirst, added)
	name := c.Values[value].Name
	switch {
	case !c.Collator.Uses(value):
		return nil
	case added.rate != first.rate && name == job.AudioValue:
		return fmt.Errorf("%s is at %d Hz, but %s (utterance %q) is at %d Hz: %s",
			c.fileOf(added.row), added.rate, c.fileOf(first.row), c.catalog.Key(first.row), first.rate,
			cmp.Or(c.Job.Mends().MixedRates, fmt.Sprintf("add the stage resample: {rate: %d}", first.rate)))
	case added.rate != first.rate:
		return fmt.Errorf("its %s is at %d Hz, but that of utterance %q is at %d Hz: add the stage resample: {rate: %[4]d, value: %[1]s}",
			name, added.rate, c.catalog.Key(first.row), first.rate)
	case added.width != groupFirst.width && c.Values[value].Kind == featurize.Audio:
		return fmt.Errorf("its %s has %d channels, but that of %s has %d: choose a channel, or keep them in different groups with batch.group_by",
			name, added.width, c.catalog.Describe(groupFirst.row), groupFirst.width)
	case added.width != groupFirst.width:
		return fmt.Errorf("its %s from %s is %d wide, but that of %s is %d wide: make them alike, or keep them in different groups",
			name, c.fileOf(added.row), added.width, c.catalog.Describe(groupFirst.row), groupFirst.width)
	}
	return nil
}
