package dataset

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// maxAutoSymbols bounds a table that the data decides. More than that is a column of keys or sentences, and not of classes.
const maxAutoSymbols = 1 << 22

// fillAutoTables numbers the units of all rows, before any filter, so that a change of the filter leaves the ids as they are.
func (u *utterances) fillAutoTables() error {
	for _, table := range u.Pipeline.AutoTables() {
		symbols, err := u.unitsFor(table)
		if err == nil {
			err = table.Fill(symbols)
		}
		if err != nil {
			return fmt.Errorf("the table: auto of %s: %w", u.Values[table.Value].Name, err)
		}
	}
	return nil
}

// unitsFor returns them sorted by code point, as UTF-8's bytes sort.
func (u *utterances) unitsFor(table *featurize.AutoTable) ([]string, error) {
	var mu sync.Mutex
	all, inputs := map[string]bool{}, table.Inputs()
	_, err := inParts(u, u.catalog.Len(), func(c *cursor, from, to int) (none struct{}, _ error) {
		units := map[string]bool{}
		for row := catalog.RowID(from); row < catalog.RowID(to); row++ {
			lacks := func(input int) bool {
				_, present := u.catalog.Text(catalog.ColumnID(input), row)
				return !present
			}
			if !slices.ContainsFunc(inputs, lacks) {
				c.setTexts(turn{row: row})
				table.Units(c.Row, units)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		for unit := range units {
			if !all[unit] {
				all[strings.Clone(unit)] = true
			}
		}
		if len(all) > maxAutoSymbols {
			return none, fmt.Errorf("the data has over %d different units: name a column of classes, or give a table", maxAutoSymbols)
		}
		return none, nil
	})
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("no row of %s has any unit: name another column", strings.Join(u.catalog.Manifests, ", "))
	}
	return slices.Sorted(maps.Keys(all)), err
}
