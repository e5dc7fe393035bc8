package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// Condition is what `filter.where` asks of one column. In a job it is a value, a list of values, or these keys.
type Condition struct {
	// Min is the lowest number to keep.
	Min *float64 `yaml:"min,omitempty"`
	// Max is the highest number to keep.
	Max *float64 `yaml:"max,omitempty"`
	// In lists the only values to keep.
	In []string `yaml:"in,omitempty"`
	// Not lists the values to leave out.
	Not []string `yaml:"not,omitempty"`
}

// DecodeValue reads any of the forms.
func (c *Condition) DecodeValue(value any) error {
	if _, isMap := value.(map[string]any); !isMap {
		return strict.Decode(value, &c.In)
	}
	type plainCondition Condition // without this method
	return strict.Decode(value, (*plainCondition)(c))
}

// Bounded reports whether the condition needs a number.
func (c *Condition) Bounded() bool { return c.Min != nil || c.Max != nil }

// check takes the column as some entry keeps it, or nil.
func (c *Condition) check(kept *KeptColumn) error {
	switch {
	case kept != nil && kept.Type != TextType && !kept.IsNumber():
		return fmt.Errorf("it is kept as %s, but only text and numbers can be compared", kept.Type)
	case c.In != nil && len(c.In) == 0:
		return errors.New("its list is empty, so nothing would be kept")
	case !c.Bounded() && c.In == nil && len(c.Not) == 0:
		return errors.New("it asks for nothing: list the values to keep, or give min, max or not")
	case c.Min != nil && c.Max != nil && *c.Max < *c.Min:
		return strict.Errorf("max", "%g is below min, %g, so nothing would be kept", *c.Max, *c.Min)
	case kept != nil && kept.IsNumber():
		return strict.Decode(slices.Concat(c.In, c.Not), new([]float64))
	}
	return nil
}

func (j *Job) checkWhere() error {
	for _, name := range slices.Sorted(maps.Keys(j.Filter.Where)) {
		condition := j.Filter.Where[name]
		if err := condition.check(j.KeptColumns().Named(name)); err != nil {
			return strict.At(err, "filter", "where", name)
		}
	}
	return nil
}

// ComparedColumn names the column that holds a field for `filter.where` or `compute` alone. It is apart
// from the job's values, so that a filter on a field such as tokens changes no batch's fields.
func ComparedColumn(field string) string { return "where." + field }

// DataToIndex returns the job's data, with [Data.Compared] set. It holds no bound, so a filter with other bounds finds the same catalog.
func (j *Job) DataToIndex() []Data {
	fields := append(slices.DeleteFunc(slices.Collect(maps.Keys(j.Filter.Where)), j.Computes), j.fieldsForComputing()...)
	slices.Sort(fields)
	compared := slices.DeleteFunc(slices.Compact(fields), func(name string) bool {
		return !slices.ContainsFunc(j.Data, func(data Data) bool { return data.Keep.Named(name) == nil })
	})
	entries := slices.Clone(j.Data)
	for i := range entries {
		entries[i].Compared = compared
	}
	return entries
}
