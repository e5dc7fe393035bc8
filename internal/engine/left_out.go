package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const (
	restingReason   = "until the mix comes round to them in a later epoch"
	omittedReason   = "empty, by batch.omit_empty"
	unbatchedReason = "past batch.max_batches, or in a short batch under batch.drop_short"
	droppedReason   = "in an incomplete last step, by batch.last: drop"
)

// leftOut counts the rows that each reason keeps out of the plan.
type leftOut []leftOutGroup

type leftOutGroup struct {
	reason          string
	count, firstRow int
	// unusable is false where the job's own filter is the reason.
	unusable bool
}

func (l *leftOut) add(group leftOutGroup) {
	for i := range *l {
		if known := &(*l)[i]; known.reason == group.reason {
			known.count += group.count
			return
		}
	}
	*l = append(*l, group)
}

// admits counts the row and returns false if there is a reason, or an [*featurize.Unusable], to leave it out.
func (l *leftOut) admits(row int, reason string, err error) (bool, error) {
	if err != nil {
		unusable, ok := errors.AsType[*featurize.Unusable](err)
		if !ok {
			return false, err
		}
		reason = unusable.Reason
	}
	if reason != "" {
		l.add(leftOutGroup{reason: reason, count: 1, firstRow: row, unusable: err != nil})
	}
	return reason == "", nil
}

func (l leftOut) String() string {
	var reasons []string
	for _, group := range l {
		reasons = append(reasons, fmt.Sprintf("%d %s", group.count, group.reason))
	}
	return strings.Join(reasons, "; ")
}

// LeftOut counts the utterances that one reason keeps out of the epoch.
type LeftOut struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
}

// LeftOut counts, for each reason, the utterances that no rank gets in this epoch.
func (e *Epoch) LeftOut() []LeftOut { return e.leftOut }

func (e *Epoch) countLeftOut() []LeftOut {
	var groups []LeftOut
	for _, group := range e.measured.leftOut {
		groups = append(groups, LeftOut{group.reason, group.count})
	}
	stats := e.schedule.Losses()
	return slices.DeleteFunc(append(groups,
		LeftOut{"unreadable", e.dataset.unreadableCount()},
		LeftOut{"masked by skip", e.skipped},
		LeftOut{omittedReason, stats.OmittedRows},
		LeftOut{unbatchedReason, stats.UnbatchedRows},
		LeftOut{droppedReason, stats.DroppedRows},
	), func(group LeftOut) bool { return group.Count == 0 })
}
