package dataset

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Outside training each utterance comes exactly once, since a score must be of the whole set and
// count nothing twice. One job file often serves both training and validation, so the keys that
// repeat or drop utterances are passed over with a warning, and are not refused.

// withoutRepeatsOrDrops returns the job as it is planned, and the keys that were turned off for that.
// In training it is j itself. Weights stay in the job: [newMix] passes them over.
func withoutRepeatsOrDrops(j *job.Job) (planned *job.Job, ignored []string) {
	if j.Training() {
		return j, nil
	}
	once := *j
	if once.Cycle > 1 {
		once.Cycle, ignored = 0, append(ignored, "cycle")
	}
	if once.Batch.Last == plan.LastDrop {
		once.Batch.Last, ignored = "", append(ignored, "batch.last: drop")
	}
	if once.Batch.DropShort {
		once.Batch.DropShort, ignored = false, append(ignored, "batch.drop_short")
	}
	return &once, ignored
}

// evaluationWarnings names the keys that a job's mode keeps from applying.
func evaluationWarnings(j *job.Job, ignored []string) []string {
	if j.Mixes() && !j.Training() {
		ignored = append([]string{"weights and mix"}, ignored...)
	}
	if len(ignored) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("mode: %s gives each utterance once, so it ignores the job's %s", j.Mode, strings.Join(ignored, ", "))}
}

// checkKeysAreUnique refuses a repeated key in evaluation, where a result must belong to one utterance.
func checkKeysAreUnique(j *job.Job, c *catalog.Catalog) error {
	if !j.Evaluates() || j.AllowRepeatedKeys {
		return nil
	}
	for row := range c.Rows() {
		if c.Origin(row).Repeat == 0 {
			continue
		}
		// Repeats are counted by the hashes of keys, so there may be no earlier row with the very key.
		for earlier := range row {
			if c.Key(earlier) == c.Key(row) {
				return fmt.Errorf("%s repeats the key of %s, but mode: %s gives each utterance once: list it once, give each a key of its own, or set allow_repeated_keys: true",
					c.Describe(row), placeOf(c.Describe(earlier)), j.Mode)
			}
		}
	}
	return nil
}
