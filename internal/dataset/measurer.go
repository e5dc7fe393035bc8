package dataset

import (
	"errors"
	"fmt"
	"sync"
)

// A measurer gives the measurement of any epoch, and keeps the latest. It is safe for concurrent use.
type measurer struct {
	selected *selection
	// mix is nil unless the job trains on weighted sources.
	mix *mix

	// mu is held while measuring, so ranks that ask for an epoch together wait for one measurement.
	mu     sync.Mutex
	latest *measurement
}

// epochsDiffer reports whether epochs differ in their rows, or in the lengths that the stages give them.
// If they do not, one measurement serves all.
func (m *measurer) epochsDiffer() bool {
	return m.mix != nil || m.selected.Pipeline.DrawsLengths() && m.selected.Job.Training()
}

// turns returns how many each epoch has.
func (m *measurer) turns() (count int) {
	if m.mix == nil {
		return max(m.selected.Job.Cycle, 1) * len(m.selected.rows)
	}
	for _, source := range m.mix.sources {
		count += source.taken
	}
	return count
}

// measurementOf lists and measures the turns of an epoch.
func (m *measurer) measurementOf(epoch int) (*measurement, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && (m.latest.epoch == epoch || !m.epochsDiffer()) {
		return m.latest, nil
	}
	turns, err := listTurns(m.selected, m.mix, epoch)
	if err != nil {
		return nil, err
	}
	measured, err := measure(m.selected, turns, epoch)
	if err != nil {
		return nil, err
	}
	measured.items.Groups = m.selected.groupsOf(measured.rows)
	measured.items.Shards = m.selected.shardsOf(measured.rows, measured.items.PassStarts)
	measured.items.Sources = m.mix.sourcesOf(measured.rows)
	if err := measured.setClasses(); err != nil {
		return nil, err
	}
	m.latest = measured
	return measured, nil
}

// measure predicts every turn of an epoch, pass by pass and on all cores. It uses the turn list up.
func measure(s *selection, turns *turnList, epoch int) (*measurement, error) {
	whole := newMeasurement(s.utterances, epoch, reserveItems(s.roles, turns.size()))
	whole.timeBySource = make([]float64, len(s.Job.Data))
	whole.leftOut.join(s.leftOut)
	for pass := range turns.passes() {
		filled, start := len(whole.items.Lengths), turns.starts[pass]
		parts, err := inParts(s.utterances, int(turns.starts[pass+1]-start), func(c *cursor, from, to int) (*measurement, error) {
			// Each part writes into its own stretch of the whole's columns, behind the earlier passes.
			part := newMeasurement(s.utterances, epoch, whole.partOf(filled+from, filled+to))
			for i := start + turnIndex(from); i < start+turnIndex(to); i++ {
				nth, turnNumber := turns.at(pass, i)
				row := s.load(c, nth, epoch, turnNumber)
				kept, err := part.add(c.Row, s, nth)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", s.catalog.Describe(row), err)
				}
				if !kept {
					part.dropped = append(part.dropped, i)
				}
			}
			return part, nil
		})
		if err != nil {
			return nil, err
		}
		whole.items.PassStarts = append(whole.items.PassStarts, filled)
		for _, part := range parts {
			if err := whole.joinPart(part); err != nil {
				return nil, err
			}
		}
	}
	if len(whole.items.Lengths) == 0 {
		return nil, errors.New("no utterance is left: " + whole.leftOut.String())
	}
	if turns.undrawn > 0 {
		whole.leftOut.add(leftOutGroup{Reason: undrawnReason, Count: turns.undrawn})
	}
	whole.rows, whole.pieces, whole.turnNumbers = turns.without(s, whole.dropped)
	whole.partners = s.partners
	whole.dropped = nil
	whole.nameCounts(s.roles)
	return whole, nil
}
