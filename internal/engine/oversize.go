package engine

import (
	"fmt"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// explainOversize says in the job's words why an utterance fits in no batch.
func (d *Dataset) explainOversize(m *measurement, e *plan.OversizeError) string {
	batch, unit := &d.job.Batch, "frames"
	amount := func(length uint64) string { return fmt.Sprintf("%d frames", length) }
	if batch.InSeconds() {
		unit = "seconds"
		amount = func(length uint64) string {
			return fmt.Sprintf("%.6g s", float64(length)/float64(m.shapes[d.measures.length].Rate))
		}
	}
	length := uint64(m.items.Lengths[e.Item])
	has := "it is " + amount(length) + " long after the stages"
	switch {
	case e.Budget == plan.BudgetBuckets:
		if m.items.Labels != nil {
			has += fmt.Sprintf(" and has %d tokens", m.items.Labels[e.Item])
		}
		return fmt.Sprintf("%s, and none of batch.buckets holds that: add one, or set filter.max_%s and max_tokens to leave it out", has, unit)
	case e.Budget == plan.BudgetPadded && batch.MaxPadded == 0:
		if e.Needs != length {
			has += ", which counts as " + amount(e.Needs) + " under batch.quadratic_" + unit
		}
		return fmt.Sprintf("%s, but a batch holds %s: raise batch.max_%s, or set filter.max_%[3]s to leave it out", has, amount(e.Limit), unit)
	case e.Budget == plan.BudgetPaddedLabels && batch.MaxTokens > 0:
		return fmt.Sprintf("it has %d tokens, but a batch holds %d: raise batch.max_tokens, or set filter.max_tokens to leave it out", e.Needs, e.Limit)
	default:
		return fmt.Sprintf("its %s alone is %d, but a batch holds %d: raise that limit, or leave the utterance out", e.Budget, e.Needs, e.Limit)
	}
}

func (d *Dataset) oversizeWarning(m *measurement) string {
	options := d.packOptions(m)
	if !options.AllowOversize {
		return ""
	}
	oversize, _ := plan.Oversize(m.items, options) // Planning an epoch reports the error.
	if len(oversize) == 0 {
		return ""
	}
	return fmt.Sprintf("%d utterances are over a batch's budget, and each goes alone; the first is %s: %s",
		len(oversize), d.catalog.Describe(int(m.rows[oversize[0].Item])), d.explainOversize(m, &oversize[0]))
}
