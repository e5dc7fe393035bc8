package coordinator

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/control"
)

// badRows sums one epoch's bad utterances over the ranks of a run. Ranks report
// their own totals, so a repeat counts once and a new leader catches up.
type badRows struct {
	byRank map[int]int
	total  int
	last   string
}

func (b *badRows) count(rank int, reported control.BadRows) {
	if more := reported.Count - b.byRank[rank]; more > 0 {
		if b.byRank == nil {
			b.byRank = map[int]int{}
		}
		b.byRank[rank], b.total, b.last = reported.Count, b.total+more, reported.Last
	}
}

// check returns nil while the epoch is within max_errors.
func (b *badRows) check(epoch, allowed int) *control.Failure {
	if b.total <= allowed {
		return nil
	}
	return &control.Failure{Epoch: epoch, Reason: fmt.Sprintf("%d ranks met %d bad utterances in epoch %d, and max_errors leaves room for %d; "+
		"the last is %s: mend or skip them, or raise max_errors", len(b.byRank), b.total, epoch, allowed, b.last)}
}
