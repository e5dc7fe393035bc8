package dataset

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// utterances is a catalog as one job sees it. It never changes, so it is safe for concurrent use.
type utterances struct {
	*order.Program
	catalog *catalog.Catalog
	roles   *valueRoles
	where   *whereFilter
}

// newUtterances fits a job to its catalog.
func newUtterances(j *job.Job, c *catalog.Catalog) (*utterances, error) {
	if c.Len() == 0 {
		return nil, fmt.Errorf("%s lists no utterance", strings.Join(c.Manifests, ", "))
	}
	p, err := order.Compile(j, c.Columns)
	if err != nil {
		return nil, err
	}
	if err := p.Collator.CheckStages(); err != nil {
		return nil, err
	}
	where, err := newWhereFilter(j, c)
	if err != nil {
		return nil, err
	}
	roles, err := newValueRoles(p)
	if err != nil {
		return nil, err
	}
	u := &utterances{Program: p, catalog: c, roles: roles, where: where}
	return u, u.fillAutoTables()
}

// sourceOf returns the entry of the job's data that lists a row.
func (u *utterances) sourceOf(row catalog.RowID) int { return int(u.catalog.Origin(row).Manifest) }

// occurrence tells a key's repeats apart, whether the manifest has it twice or the epoch gives it several turns.
func (u *utterances) occurrence(row catalog.RowID, turnNumber int) int {
	return turnNumber<<32 | int(u.catalog.Origin(row).Repeat)
}

// fileOf returns the path of the first file that a row reads, or its key if it reads none.
func (u *utterances) fileOf(row catalog.RowID) string {
	return cmp.Or(u.firstFile(row), u.catalog.Key(row))
}

// firstFile returns the path of the first file that a row reads, or "". Lists come after the other columns.
func (u *utterances) firstFile(row catalog.RowID) (path string) {
	for _, i := range u.Loaded {
		if path == "" && u.Values[i].Kind.HasSteps() && !u.Values[i].List {
			if source := u.catalog.Source(i, row); source.Inline == "" {
				path = source.Path
			}
		}
	}
	for _, i := range u.Loaded {
		if path == "" && u.Values[i].List && u.catalog.Extent(i, row).Length > 0 {
			path = u.catalog.Sources(nil, i, row)[0].Path
		}
	}
	return path
}

// groupOf returns a row's text in the column batch.group_by. Without one, all rows are of one group.
func (u *utterances) groupOf(row catalog.RowID) (name string) {
	if u.roles.groupBy != order.Absent {
		name, _ = u.catalog.Text(u.roles.groupBy, row)
	}
	return name
}

// groupsOf numbers the groups of the rows in order of appearance, if the job has batch.group_by.
func (u *utterances) groupsOf(rows []catalog.RowID) []uint32 {
	if u.roles.groupBy == order.Absent {
		return nil
	}
	groups, numbers := make([]uint32, len(rows)), numbering[string]{}
	for i, row := range rows {
		groups[i] = numbers.of(u.groupOf(row))
	}
	return groups
}

// shardsOf numbers the files of the rows in order of appearance in each pass, if the job has a window of shards.
// A row that reads none, such as a chat without audio, goes with the row before it.
func (u *utterances) shardsOf(rows []catalog.RowID, passStarts []int) []uint32 {
	if u.Job.Batch.ShardWindow == 0 {
		return nil
	}
	shards, numbers := make([]uint32, len(rows)), numbering[string]{}
	var file string
	for i, row := range rows {
		for ; len(passStarts) > 0 && passStarts[0] == i; passStarts = passStarts[1:] {
			clear(numbers)
		}
		file = cmp.Or(u.firstFile(row), file)
		shards[i] = numbers.of(file)
	}
	return shards
}

// storedSeconds returns the length that the filter sees: that of the stored audio, or the number in filter.seconds_from.
// It is 0 if the data has neither. r must hold the row.
func (u *utterances) storedSeconds(r *featurize.Row, row catalog.RowID) (float64, error) {
	switch column := u.roles.seconds; {
	case column == order.Absent:
		return 0, nil
	case u.Values[column].Kind.Spelled():
		// Any number will do: one that a plan could not hold is for the filter to refuse.
		if seconds, err := strconv.ParseFloat(r.Values[column].Text, 64); err == nil && !math.IsNaN(seconds) {
			return seconds, nil
		}
		return u.roles.quantity(r, order.ValueOf(column))
	default:
		return u.catalog.Extent(column, row).Seconds(), nil
	}
}

func (u *utterances) hasTextStages() bool {
	for i := range u.Values {
		if u.Pipeline.FromText(i) {
			return true
		}
	}
	return false
}

// checkTexts refuses a job that reads transcripts if none has a word, as when the wrong column was taken for them.
// One manifest of empty texts is fine beside others: it may list the noise that a model should not transcribe.
func (u *utterances) checkTexts() error {
	column := u.Column(job.TextValue)
	if !slices.Contains(u.Loaded, column) || u.Columns[column].Kind != catalog.Text {
		return nil
	}
	for row := range u.catalog.Rows() {
		if text, _ := u.catalog.Text(column, row); strings.TrimSpace(text) != "" {
			return nil
		}
	}
	return fmt.Errorf("the text is empty in every row of %s: name the field that holds it with columns: {text: NAME}, or ask for no text",
		strings.Join(u.catalog.Manifests, ", "))
}
