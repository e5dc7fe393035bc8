package dataset

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
)

// A whereFilter is filter.where, fitted to a catalog. It never changes, so it is safe for concurrent use.
type whereFilter struct {
	catalog *catalog.Catalog
	// conditions are in the order of their names. A row is counted under the first that it fails.
	conditions []condition
	// leftOut is the column with which a format leaves rows out by itself. It may be absent.
	leftOut catalog.ColumnID
}

// A condition is what the filter asks of one column.
type condition struct {
	name     string
	column   catalog.ColumnID
	bounded  bool
	min, max float64
	// in is nil where any value will do.
	in, not valueSet
	// spelling gives all the texts that stand for one value the same form.
	spelling func(text string) string
	// These are the reasons under which rows are counted.
	below, above, unlisted, excluded, lacking string
}

type valueSet map[string]bool

func newWhereFilter(j *job.Job, c *catalog.Catalog) (*whereFilter, error) {
	f := &whereFilter{catalog: c, leftOut: catalog.ColumnID(slices.Index(c.Columns, catalog.Column{Name: catalog.LeftOutColumn, Kind: catalog.Text}))}
	for _, name := range slices.Sorted(maps.Keys(j.Filter.Where)) {
		named := func(name string) int {
			return slices.IndexFunc(c.Columns, func(column catalog.Column) bool { return column.Name == name })
		}
		column := named(job.ComparedColumn(name))
		if column < 0 || j.Computes(name) {
			column = named(name)
		}
		if column < 0 || !c.Columns[column].Kind.IsText() {
			return nil, strict.At(errors.New("no utterance has a text or a number of this name: check its spelling in the data"), "filter", "where", name)
		}
		f.conditions = append(f.conditions, newCondition(name, catalog.ColumnID(column), j.Filter.Where[name], j.KeptColumns().Named(name)))
	}
	return f, nil
}

// newCondition takes the column as the job keeps it, or nil.
func newCondition(name string, column catalog.ColumnID, asked job.Condition, kept *job.KeptColumn) condition {
	key := "filter.where." + name
	c := condition{
		name: name, column: column, bounded: asked.Bounded(), min: math.Inf(-1), max: math.Inf(1),
		below: "below " + key + ".min", above: "above " + key + ".max",
		unlisted: "not among " + key, excluded: "among " + key + ".not", lacking: "without a value for " + key,
	}
	if asked.Min != nil {
		c.min = *asked.Min
	}
	if asked.Max != nil {
		c.max = *asked.Max
	}
	switch {
	case kept == nil:
		c.spelling = spellingOfAnyType
	case kept.IsNumber():
		c.spelling = spellingOfNumber
	default:
		c.spelling = func(text string) string { return text }
	}
	setOf := func(values []string) (set valueSet) {
		if values != nil {
			set = make(valueSet, len(values))
		}
		for _, value := range values {
			set[c.spelling(value)] = true
		}
		return set
	}
	c.in, c.not = setOf(asked.In), setOf(asked.Not)
	return c
}

func spellingOfNumber(text string) string {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(whole, 10)
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// spellingOfAnyType takes 1.0 for 1 and True for true, as pandas writes them. A name such as 007 stays what it is.
func spellingOfAnyType(text string) string {
	switch {
	case strings.Contains(text, "."):
		return spellingOfNumber(text)
	case strings.EqualFold(text, "true"):
		return "true"
	case strings.EqualFold(text, "false"):
		return "false"
	default:
		return text
	}
}

// refuses returns the reason for which the filter leaves a row out or, if it cannot tell, what is wrong with the row. Both are empty for a row that stays.
func (f *whereFilter) refuses(row catalog.RowID) (reason, fault string) {
	if f.leftOut != order.Absent {
		if reason, isLeftOut := f.catalog.Text(f.leftOut, row); isLeftOut {
			return strings.Clone(reason), ""
		}
	}
	for i := range f.conditions {
		c := &f.conditions[i]
		text, present := f.catalog.Text(c.column, row)
		if !present && f.catalog.WhyUnfit(c.column, row) != "" {
			fault = f.catalog.WhyUnfit(c.column, row)
			continue
		}
		reason, err := c.refuses(text, present)
		if reason != "" {
			return reason, ""
		}
		if err != nil {
			fault = err.Error()
		}
	}
	return "", fault
}

func (c *condition) refuses(text string, present bool) (reason string, err error) {
	if !present {
		if c.bounded || c.in != nil {
			return c.lacking, nil
		}
		return "", nil
	}
	if c.in != nil || c.not != nil {
		switch value := c.spelling(text); {
		case c.in != nil && !c.in[value]:
			return c.unlisted, nil
		case c.not[value]:
			return c.excluded, nil
		}
	}
	if !c.bounded {
		return "", nil
	}
	text = strings.TrimSpace(text)
	switch number, err := strconv.ParseFloat(text, 64); {
	case text == "" || math.IsNaN(number):
		return c.lacking, nil
	case err != nil:
		return "", fmt.Errorf("its %s is %.40q, but filter.where needs a number there, such as 1.5", c.name, text)
	case number < c.min:
		return c.below, nil
	case number > c.max:
		return c.above, nil
	default:
		return "", nil
	}
}
