package dataset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
)

// placeSeparator parts a key from its manifest and line, in a name such as "0001 in extra.list:17".
const placeSeparator = " in "

// A Match is the utterances that a user's name stands for. A name is a key. To tell apart
// utterances that share a key, it may go on with a manifest and line: "0001 in extra.list:17".
type Match struct {
	Rows []catalog.RowID
	// Unreadable holds positions in the catalog's list of unreadable utterances, which have no row.
	Unreadable []int
}

func (m Match) empty() bool { return len(m.Rows)+len(m.Unreadable) == 0 }

// matchName returns the utterances that a name stands for. If there are none, the error names the nearest keys.
func matchName(c *catalog.Catalog, name string) (Match, error) {
	match := matchNames(c, []string{name})[0]
	if match.empty() {
		return match, c.UnknownKey(name)
	}
	return match, nil
}

// matchNames returns a match for each name. It goes through the catalog once, however many they are.
func matchNames(c *catalog.Catalog, names []string) []Match {
	// A key may itself hold the separator, so each name is looked up both whole and cut.
	byKey := map[string]*Match{}
	for _, name := range names {
		key, _, _ := strings.CutLast(name, placeSeparator)
		byKey[name], byKey[key] = new(Match), new(Match)
	}
	for row := range c.Rows() {
		if m := byKey[c.Key(row)]; m != nil {
			m.Rows = append(m.Rows, row)
		}
	}
	for i := range c.Unreadable() {
		if m := byKey[c.UnreadableKey(i)]; m != nil {
			m.Unreadable = append(m.Unreadable, i)
		}
	}
	matches := make([]Match, len(names))
	for i, name := range names {
		matches[i] = *byKey[name]
		if key, place, hasPlace := strings.CutLast(name, placeSeparator); hasPlace && matches[i].empty() {
			matches[i] = byKey[key].listedAt(c, place)
		}
	}
	return matches
}

// listedAt keeps the utterances whose manifest and line are place, which may lack the leading folders.
func (m Match) listedAt(c *catalog.Catalog, place string) Match {
	elsewhere := func(described string) bool { return !strings.HasSuffix("/"+placeOf(described), "/"+place) }
	return Match{
		Rows:       slices.DeleteFunc(slices.Clone(m.Rows), func(row catalog.RowID) bool { return elsewhere(c.Describe(row)) }),
		Unreadable: slices.DeleteFunc(slices.Clone(m.Unreadable), func(i int) bool { return elsewhere(c.WhyUnreadable(i)) }),
	}
}

// placeOf takes the manifest and line from the start of what [catalog.Describe] wrote.
func placeOf(described string) string {
	place, _, _ := strings.Cut(described, `: utterance "`)
	return place
}

// requireOneUtterance lets several rows pass only if they are repeats of one utterance, as when a manifest is listed twice.
func (m Match) requireOneUtterance(c *catalog.Catalog) error {
	var namesake string
	switch other := slices.IndexFunc(m.Rows, func(row catalog.RowID) bool { return !sameUtterance(c, m.Rows[0], row) }); {
	case other >= 0:
		namesake = c.Describe(m.Rows[other])
	case len(m.Rows) > 0 && len(m.Unreadable) > 0:
		namesake = c.WhyUnreadable(m.Unreadable[0])
	default:
		return nil
	}
	key, first := c.Key(m.Rows[0]), placeOf(c.Describe(m.Rows[0]))
	return fmt.Errorf("different utterances have the key %q, at %s and at %s: name the one that you mean, as in %q",
		key, first, placeOf(namesake), key+placeSeparator+first)
}

func sameUtterance(c *catalog.Catalog, a, b catalog.RowID) bool {
	for i, column := range catalog.EachColumn(c.Columns) {
		textA, _ := c.Text(i, a)
		textB, _ := c.Text(i, b)
		if textA != textB || !column.Kind.IsText() && c.Source(i, a) != c.Source(i, b) {
			return false
		}
		if column.Kind == catalog.AudioList && !slices.Equal(c.Sources(nil, i, a), c.Sources(nil, i, b)) {
			return false
		}
	}
	return true
}
