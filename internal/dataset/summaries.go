package dataset

import (
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// summaries holds, for the selected rows, the numbers of the values that [featurize.Pipeline.Summarizes].
// With them an epoch can tell a chat's length from that of its audio, without tokenizing again.
type summaries struct {
	// values lists them. Each is among the selection's fromText, which has their lengths.
	values []int
	// numbers has those of one row after another, and starts, by catalog row, where a selected one's begin.
	numbers []uint32
	starts  []int
}

func (s *summaries) add(r *featurize.Row) {
	for _, index := range s.values {
		for _, number := range r.Values[index].Ints {
			s.numbers = append(s.numbers, uint32(number))
		}
	}
}

// load gives the values of a row their numbers. They must have their lengths.
func (s *summaries) load(r *featurize.Row, row catalog.RowID) {
	if s.values == nil {
		return
	}
	numbers := s.numbers[s.starts[row]:]
	for _, index := range s.values {
		value := &r.Values[index]
		value.Width = 1
		for k := range value.SizeInts() {
			value.Ints[k] = int64(numbers[k])
		}
		numbers = numbers[value.Length:]
	}
}

// indexSummaries finds each row's start. It is called once all rows are there, and before they are split into pieces.
func (s *selection) indexSummaries() {
	if s.summaries.values == nil {
		return
	}
	s.summaries.starts = make([]int, s.catalog.Len())
	next := 0
	for nth, row := range s.rows {
		s.summaries.starts[row] = next
		for k, index := range s.fromText {
			if slices.Contains(s.summaries.values, index) {
				next += int(s.textLengths[nth*len(s.fromText)+k])
			}
		}
	}
}
