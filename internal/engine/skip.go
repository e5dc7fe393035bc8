package engine

import (
	"fmt"
	"slices"
)

// skipList is the job's, fitted to the catalog. Its rows keep their places in the plan, so no other batch changes.
type skipList struct {
	rows map[uint32]bool
	// unknown lists the keys that no row has.
	unknown []string
}

func (d *Dataset) findSkipped() skipList {
	list, listed, present := skipList{rows: map[uint32]bool{}}, map[string]bool{}, map[string]bool{}
	for _, key := range d.job.Skip.Keys {
		listed[key] = true
	}
	for row := 0; len(listed) > 0 && row < d.catalog.Len(); row++ {
		if key := d.catalog.Key(row); listed[key] {
			list.rows[uint32(row)], present[key] = true, true
		}
	}
	list.unknown = slices.DeleteFunc(slices.Clone(d.job.Skip.Keys), func(key string) bool { return present[key] })
	return list
}

func (s *skipList) warnings() []string {
	if len(s.unknown) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("skip lists %d keys that no readable utterance has, such as %.200q: check their spelling",
		len(s.unknown), s.unknown[:min(len(s.unknown), examplesShown)])}
}

// skips reports whether an item of the epoch is on the skip list.
func (e *Epoch) skips(item uint32) bool {
	listed := e.dataset.skipped.rows
	return len(listed) > 0 && listed[e.measured.rows[item]]
}

// standIn returns the item to repeat in the place of a batch's skipped ones. It is the
// shortest of the others, so that the padded batch does not grow. There may be none.
func (e *Epoch) standIn(items []uint32) (shortest uint32, found bool) {
	lengths := e.measured.items.Lengths
	for _, item := range items {
		if !e.skips(item) && (!found || lengths[item] < lengths[shortest]) {
			shortest, found = item, true
		}
	}
	return shortest, found
}

// countSkipped counts the skipped rows in the steps that remain.
func (e *Epoch) countSkipped() (count int) {
	if len(e.dataset.skipped.rows) == 0 {
		return 0
	}
	for _, planned := range e.batches(e.First(), e.Steps()) {
		for _, item := range planned.Items {
			if !planned.Filler && e.skips(item) {
				count++
			}
		}
	}
	return count
}
