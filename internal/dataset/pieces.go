package dataset

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// split gives a selection an entry for each piece of its rows, if the job makes several rows of the plan from one of the data.
func (s *selection) split() error {
	if !s.Pipeline.Splits() {
		return nil
	}
	counts := make([]int, len(s.rows))
	totals, _ := inParts(s.utterances, len(s.rows), func(c *cursor, from, to int) (total int, _ error) {
		c.Longest = true
		for nth := from; nth < to; nth++ {
			s.load(c, selectedIndex(nth), 0, 0)
			counts[nth] = s.Pipeline.Pieces(c.Row)
			total += counts[nth]
		}
		return total, nil
	})
	total := 0
	for _, part := range totals {
		total += part
	}
	if total > plan.MaxItems {
		longest := slices.Index(counts, slices.Max(counts))
		return fmt.Errorf("the data makes %d windows or chunks, over the limit of %d in an epoch, and %s alone %d: raise hop or per_seconds",
			total, plan.MaxItems, s.catalog.Describe(s.rows[longest]), counts[longest])
	}
	s.pieces = make([]uint32, 0, total)
	for _, count := range counts {
		for piece := range count {
			s.pieces = append(s.pieces, uint32(piece))
		}
	}
	s.rows = repeatEach(s.rows, counts, total)
	s.textLengths, s.ctcFrames = repeatEach(s.textLengths, counts, total), repeatEach(s.ctcFrames, counts, total)
	return nil
}

// repeatEach repeats each row's entries of a column as often as counts says, which add up to total.
func repeatEach[T catalog.RowID | uint32](column []T, counts []int, total int) []T {
	if len(column) == 0 {
		return column
	}
	width := len(column) / len(counts)
	repeated := make([]T, 0, total*width)
	for nth, count := range counts {
		for range count {
			repeated = append(repeated, column[nth*width:][:width]...)
		}
	}
	return repeated
}

// pieceAt returns an entry of a column of pieces, which is nil where every row is whole.
func pieceAt[I selectedIndex | Item](pieces []uint32, i I) int {
	if pieces == nil {
		return 0
	}
	return int(pieces[i])
}
