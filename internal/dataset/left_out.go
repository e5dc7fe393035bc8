package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// The reasons that do not come from the filter or from a stage.
const (
	undrawnReason     = "until the mix comes round to them in a later epoch"
	shortWindowReason = "windows in which the recording ends before one frame"
	omittedReason     = "empty, by batch.omit_empty"
	unbatchedReason   = "past batch.max_batches, or in a short batch under batch.drop_short"
	droppedReason     = "in an incomplete last step, by batch.last: drop"
)

// leftOut counts the rows that each reason keeps out of the plan.
type leftOut []leftOutGroup

// A leftOutGroup's fields are exported for the selection's cache.
type leftOutGroup struct {
	Reason string
	Count  int
	// Unusable lists the rows if a stage cannot use them. It is nil where the job's own filter or mix is the reason.
	Unusable []catalog.RowID
}

func (l *leftOut) add(group leftOutGroup) {
	for i := range *l {
		if known := &(*l)[i]; known.Reason == group.Reason {
			known.Count += group.Count
			known.Unusable = append(known.Unusable, group.Unusable...)
			return
		}
	}
	group.Unusable = slices.Clone(group.Unusable)
	*l = append(*l, group)
}

func (l *leftOut) join(other leftOut) {
	for _, group := range other {
		l.add(group)
	}
}

// keeps returns true if a row stays in the plan. It does not if the filter has given a reason, or if
// err is a [*featurize.Unusable]: then the row is counted here. Any other error is returned.
func (l *leftOut) keeps(row catalog.RowID, reason string, err error) (bool, error) {
	if err != nil {
		unusable, ok := errors.AsType[*featurize.Unusable](err)
		if !ok {
			return false, err
		}
		if !unusable.Expected {
			l.add(leftOutGroup{Reason: unusable.Reason, Count: 1, Unusable: []catalog.RowID{row}})
			return false, nil
		}
		reason = unusable.Reason
	}
	if reason != "" {
		l.add(leftOutGroup{Reason: reason, Count: 1})
	}
	return reason == "", nil
}

// warnings tells of the rows that a stage cannot use. The job has asked for the others to be left out.
func (l leftOut) warnings(c *catalog.Catalog) (warnings []string) {
	for _, group := range l {
		if group.Unusable != nil {
			warnings = append(warnings, fmt.Sprintf("left out %s: %s; the first is %s",
				plural.Count(group.Count, "utterance"), group.Reason, c.Describe(group.Unusable[0])))
		}
	}
	return warnings
}

func (l leftOut) String() string {
	var reasons []string
	for _, group := range l {
		reasons = append(reasons, fmt.Sprintf("%d %s", group.Count, group.Reason))
	}
	return strings.Join(reasons, "; ")
}
