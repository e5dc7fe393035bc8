package dataset

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A turnIndex is an index into a turnList.
type turnIndex uint32

// A turnList lists the turns of an epoch. A turn is one taking of a selected row, and its number counts the
// turns that the row has had before in the epoch. The number goes into the draws, so each turn sounds different.
//
// The list is divided into passes, which are shuffled and batched apart, so that a row's turns lie far from each other.
type turnList struct {
	// starts has the index at which each pass begins, and then the end of the last.
	starts []turnIndex
	// selected has each turn's row, and numbers its number. Both are nil where
	// each pass takes every row once, since a turn's number is then that of its pass.
	selected []selectedIndex
	numbers  []uint32
	// undrawn counts the selected rows that have no turn.
	undrawn int
}

// listTurns follows the mix or, if that is nil, the job's cycle.
func listTurns(s *selection, m *mix, epoch int) (*turnList, error) {
	if m != nil {
		return m.draw(epoch), nil
	}
	passes := max(s.Job.Cycle, 1)
	if size := passes * len(s.rows); size > plan.MaxItems {
		return nil, fmt.Errorf("cycle: %d passes make %d utterances, over the limit of %d in an epoch", s.Job.Cycle, size, plan.MaxItems)
	}
	return repeatAll(s, passes), nil
}

// repeatAll returns a list in which each pass takes every row once.
func repeatAll(s *selection, passes int) *turnList {
	l := new(turnList)
	for pass := range passes + 1 {
		l.starts = append(l.starts, turnIndex(pass*len(s.rows)))
	}
	return l
}

func (l *turnList) passes() int { return len(l.starts) - 1 }
func (l *turnList) size() int   { return int(l.starts[l.passes()]) }

// at returns a turn, which must be of the given pass.
func (l *turnList) at(pass int, i turnIndex) (nth selectedIndex, number int) {
	if l.selected == nil {
		return selectedIndex(i - l.starts[pass]), pass
	}
	return l.selected[i], int(l.numbers[i])
}

// without returns the catalog rows, the pieces and the numbers of the turns, less the dropped ones, which must ascend. The pieces are nil
// if the selection's are. The numbers are nil if the list's are, and otherwise overwrite them, so the list cannot be used afterwards.
func (l *turnList) without(s *selection, dropped []turnIndex) (rows []catalog.RowID, pieces, numbers []uint32) {
	if l.selected == nil && l.passes() == 1 && len(dropped) == 0 {
		return s.rows, s.pieces, nil
	}
	size := l.size() - len(dropped)
	rows, pieces, numbers = make([]catalog.RowID, 0, size), reserveIf[uint32](s.pieces != nil, size), l.numbers[:0]
	for pass := range l.passes() {
		for i := l.starts[pass]; i < l.starts[pass+1]; i++ {
			if len(dropped) > 0 && dropped[0] == i {
				dropped = dropped[1:]
				continue
			}
			nth, number := l.at(pass, i)
			rows = append(rows, s.rows[nth])
			if pieces != nil {
				pieces = append(pieces, s.pieces[nth])
			}
			if numbers != nil {
				numbers = append(numbers, uint32(number))
			}
		}
	}
	return rows, pieces, numbers
}
