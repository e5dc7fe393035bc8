package job

import (
	"reflect"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// PerGroup divides a batch into groups of rows that agree in a column, each with another value.
type PerGroup struct {
	// Column names what the rows of a group share, such as `speaker`.
	Column string `yaml:"column" required:"true"`
	// Rows is the rows in a group. `size` must be a multiple of it.
	Rows int `yaml:"rows" required:"true"`
}

// GroupColumn returns the column of per_group, or "" without one.
func (b *Batch) GroupColumn() string {
	if b.PerGroup == nil {
		return ""
	}
	return b.PerGroup.Column
}

func (b *Batch) checkPerGroup() error {
	g := b.PerGroup
	if g == nil {
		return nil
	}
	other := b.keyBeside("per_group", "size", "last", "shuffle", "sort", "drop_short", "length", "length_scale")
	switch {
	case g.Column == "":
		return strict.Errorf("per_group", "it needs a column, as in per_group: {column: speaker, rows: 4}")
	case g.Rows < 1:
		return strict.At(strict.Errorf("rows", "must be at least 1"), "per_group")
	case other != "":
		return strict.Errorf(other, "it does not work with per_group, which picks rows by their %s and is limited by size alone: remove one of them", g.Column)
	case b.Sort == plan.SortAscending || b.Sort == plan.SortDescending:
		return strict.Errorf("sort", "it does not work with per_group, which picks rows by their %s: remove one of them", g.Column)
	case b.Size < 1:
		return strict.Errorf("per_group", "it needs batch.size, the rows of all groups together")
	case b.Size%g.Rows != 0:
		return strict.Errorf("size", "%d is no multiple of per_group.rows, which is %d: use %d", b.Size, g.Rows, b.Size-b.Size%g.Rows+g.Rows)
	}
	return nil
}

// keyBeside returns the first key that is set and is not among the allowed ones, or "".
func (b *Batch) keyBeside(allowed ...string) string {
	batch := reflect.ValueOf(*b)
	for _, field := range reflect.VisibleFields(batch.Type()) {
		key := strict.Key(field)
		if key != "" && !slices.Contains(allowed, key) && !batch.FieldByIndex(field.Index).IsZero() {
			return key
		}
	}
	return ""
}
