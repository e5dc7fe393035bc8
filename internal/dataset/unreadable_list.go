package dataset

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
)

// examplesShown bounds the utterances that a warning or an error names.
const examplesShown = 10

// An unreadableList is the utterances that indexing could not read, followed by the rows that lack something that the job needs.
type unreadableList struct {
	catalog *catalog.Catalog
	// faults is empty until the rows have been selected.
	faults []fault
}

func (l *unreadableList) count() int { return l.catalog.Unreadable() + len(l.faults) }

// describe names the ith, with its reason.
func (l *unreadableList) describe(i int) string {
	if i < l.catalog.Unreadable() {
		return strings.Clone(l.catalog.WhyUnreadable(i))
	}
	fault := l.faults[i-l.catalog.Unreadable()]
	return l.catalog.Describe(fault.Row) + ": " + fault.Reason
}

// errorsLeft returns how many more the job allows, or fails it if they are too many already. Those on the skip list do not count.
// In evaluation the rows of leftOut that a stage cannot use count too, as the job does not ask to leave them out.
func (l *unreadableList) errorsLeft(j *job.Job, skipped skipList, leftOut leftOut) (int, error) {
	var count int
	var examples []string
	add := func(describe func() string) {
		count++
		if len(examples) < examplesShown {
			examples = append(examples, describe())
		}
	}
	for i := range l.catalog.Unreadable() {
		if !skipped.unreadable[i] {
			add(func() string { return l.describe(i) })
		}
	}
	for _, f := range l.faults {
		if !skipped.rows[f.Row] {
			add(func() string { return l.catalog.Describe(f.Row) + ": " + f.Reason })
		}
	}
	for _, group := range leftOut {
		for _, row := range group.Unusable {
			if j.Evaluates() && !skipped.rows[row] {
				add(func() string { return l.catalog.Describe(row) + ": " + group.Reason })
			}
		}
	}
	total := l.catalog.Len() + l.catalog.Unreadable()
	return j.ErrorsAllowed(total) - count, checkUnreadable(j, "utterance", count, total, examples)
}

func (l *unreadableList) each(tell func(message string)) {
	for i := range l.count() {
		tell(l.describe(i))
	}
}

// checkUnreadable holds a count to the job's max_errors.
func checkUnreadable(j *job.Job, noun string, count, total int, examples []string) error {
	allowed := j.ErrorsAllowed(total)
	var mend string
	switch {
	case count <= allowed:
		return nil
	case count == total:
		mend = "none is left: check the paths, which start at " + j.Root
	case j.MaxErrors == nil && j.Evaluates():
		mend = fmt.Sprintf("mode: %s is of exactly the named set: mend or skip them, or set max_errors", j.Mode)
	default:
		mend = fmt.Sprintf("max_errors allows %d: mend or skip them, or raise it", allowed)
	}
	return fmt.Errorf("%d of %s cannot be read, and %s\n  %s", count, plural.Count(total, noun), mend, strings.Join(examples, "\n  "))
}

// unreadableWarnings names the examples of a count of unreadable files, and tells of the rest.
func unreadableWarnings(prefix, noun string, count int, examples []string) (warnings []string) {
	for _, message := range examples {
		warnings = append(warnings, prefix+"left out "+message)
	}
	if more := count - len(examples); more > 0 {
		warnings = append(warnings, fmt.Sprintf("%sleft out %s: speechfeed index lists all", prefix, plural.Count(more, "more unreadable "+noun)))
	}
	return warnings
}
