package dataset

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/order"
)

// shortBatchDivisor lets 5% of an epoch's batches lack groups without a warning.
const shortBatchDivisor = 20

// setClasses tells the plan each item's value in the column of batch.per_group, if the job has one.
func (m *measurement) setClasses() error {
	column := m.roles.perGroup
	if column == order.Absent {
		return nil
	}
	name := m.Columns[column].Name
	if !m.Values[column].Kind.Spelled() {
		return fmt.Errorf("batch.per_group.column: %s holds neither a text nor a number: name a column such as speaker", name)
	}
	classes, numbers := make([]uint32, len(m.rows)), numbering[string]{}
	for item, row := range m.rows {
		value, _ := m.catalog.Text(column, row)
		if value == "" {
			return fmt.Errorf("%s: batch.per_group needs its %s, but it has none: fill that in, or filter the utterance out", m.catalog.Describe(row), name)
		}
		classes[item] = numbers.of(value)
	}
	m.items.Classes, m.items.Repeats = classes, m.turnNumbers
	return nil
}

// perGroupWarnings tells of data that is too uneven for batch.per_group.
func (m *measurement) perGroupWarnings() []string {
	batch := &m.Job.Batch
	if batch.PerGroup == nil || !m.Job.Training() {
		return nil
	}
	packing, err := m.pack(m.epoch) // Planning an epoch reports the error.
	if err != nil || packing.Short() <= max(1, packing.Len()/shortBatchDivisor) {
		return nil
	}
	return []string{fmt.Sprintf("the last %d of %d batches have fewer than %d groups, since too few values of %s have rows left: "+
		"lower batch.size, or set batch.drop_short to leave them out", packing.Short(), packing.Len(), batch.Size/batch.PerGroup.Rows, batch.PerGroup.Column)}
}
