package catalog

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// leftOutMark starts the reason of a computed cell whose row is left out on purpose. No other reason starts so.
const leftOutMark = "\x00"

// LeftOut returns the [Cell.Unfit] of a computed cell whose row is sound, but not wanted.
func LeftOut(reason string) string { return leftOutMark + reason }

// Join adds the columns of a catalog that has been computed from this one, row for row. Each takes the place
// of any column of its name. The other catalog is closed with this one. Call it before the catalog is shared.
func (c *Catalog) Join(computed *Catalog) {
	for i, column := range computed.Columns {
		at := slices.IndexFunc(c.Columns, func(own Column) bool { return own.Name == column.Name })
		if at < 0 {
			at = len(c.Columns)
			c.Columns, c.columns, c.optionalDigests = append(c.Columns, column), append(c.columns, columnData{}), append(c.optionalDigests, "")
		}
		c.Columns[at], c.columns[at], c.optionalDigests[at] = column, computed.columns[i], computed.optionalDigests[i]
	}
	c.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, c.Digest, computed.Digest, computed.optionalDigests)))
	c.joined, c.Notes = append(c.joined, computed), append(c.Notes, computed.Notes...)
}

// WhyNotComputed returns "" for a row that has all its computed cells. For any other it gives
// the first reason, and says whether that was marked with [LeftOut].
func (c *Catalog) WhyNotComputed(row RowID) (reason string, leftOut bool) {
	for _, computed := range c.joined {
		for column := range EachColumn(computed.Columns) {
			if reason := computed.WhyUnfit(column, row); reason != "" {
				return strings.CutPrefix(reason, leftOutMark)
			}
		}
	}
	return "", false
}
