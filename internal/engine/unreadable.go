package engine

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// examplesShown bounds the utterances that a warning or an error names.
const examplesShown = 10

// errorsLeft fails the job if more utterances are unreadable than it allows.
func (d *Dataset) errorsLeft(j *job.Job) (int, error) {
	total, count := d.catalog.Len()+d.catalog.Unreadable(), d.unreadableCount()
	return j.ErrorsAllowed(total) - count, checkUnreadable(j, "utterances", count, total, d.Unreadable(examplesShown))
}

// checkUnreadable holds a count to the job's max_errors.
func checkUnreadable(j *job.Job, what string, count, total int, examples []string) error {
	allowed := j.ErrorsAllowed(total)
	if count <= allowed {
		return nil
	}
	mend := fmt.Sprintf("max_errors allows %d: mend them, or raise it", allowed)
	if count == total {
		mend = "none is left: check the paths, which start at " + j.Root
	}
	return fmt.Errorf("%d of %d %s cannot be read, and %s\n  %s", count, total, what, mend, strings.Join(examples, "\n  "))
}

// leftOutWarnings names the examples of a count of unreadable files, and tells of the rest.
func leftOutWarnings(prefix, what string, count int, examples []string) (warnings []string) {
	for _, message := range examples {
		warnings = append(warnings, prefix+"left out "+message)
	}
	if more := count - len(examples); more > 0 {
		warnings = append(warnings, fmt.Sprintf("%sleft out %d more unreadable %s: speechfeed index lists them", prefix, more, what))
	}
	return warnings
}

// tellUnreadable goes through the utterances, and then the stages' recordings.
func (d *Dataset) tellUnreadable(tell func(message string)) {
	for i := range d.unreadableCount() {
		tell(d.whyUnreadable(i))
	}
	for _, c := range d.corpora {
		for _, message := range c.unreadable {
			tell(c.Stage + ": " + message)
		}
	}
}

func (d *Dataset) unreadableCount() int { return d.catalog.Unreadable() + len(d.survey.faults) }

// Readable counts the utterances that can be read, before any filter.
func (d *Dataset) Readable() int { return d.catalog.Len() - len(d.survey.faults) }

// Unreadable names, with their reasons, up to limit of the utterances that cannot be read.
func (d *Dataset) Unreadable(limit int) []string {
	messages := make([]string, min(limit, d.unreadableCount()))
	for i := range messages {
		messages[i] = storage.Redact(d.whyUnreadable(i))
	}
	return messages
}

func (d *Dataset) whyUnreadable(i int) string {
	if i < d.catalog.Unreadable() {
		return strings.Clone(d.catalog.WhyUnreadable(i))
	}
	fault := d.survey.faults[i-d.catalog.Unreadable()]
	return d.catalog.Describe(fault.row) + ": " + fault.reason
}
