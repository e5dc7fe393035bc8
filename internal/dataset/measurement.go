package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A measurement is one epoch's items, with the lengths that the stages will give them.
//
// [measure] builds it from parts, which are measurements too, and it never changes afterwards.
type measurement struct {
	*utterances
	epoch int
	itemColumns
	// rows has each item's catalog row, pieces its piece if rows have several, and turnNumbers, in a mix,
	// the number of its turn. A part has none of them, and no partners.
	rows                []catalog.RowID
	pieces, turnNumbers []uint32
	partners            partners
	// leftOut counts the turns that are no items. In the whole it includes what the selection has left out.
	leftOut    leftOut
	shapeCheck shapeCheck
	buckets    bucketFilter
	// seconds sums the stored audio that the items read.
	seconds float64
	// timeBySource has, in the whole of a mix, the time of the items from each entry of the job's data.
	timeBySource []float64

	// These serve only while the whole is built. times is a part's share of timeBySource,
	// as runs, since the entries may be thousands. dropped lists the turns that are no items, in ascending order.
	times   []sourceTime
	dropped []turnIndex
}

// A sourceTime is the time in a run of rows from one entry of the job's data.
type sourceTime struct {
	source int
	time   float64
}

func newMeasurement(u *utterances, epoch int, columns itemColumns) *measurement {
	return &measurement{utterances: u, epoch: epoch, itemColumns: columns, shapeCheck: newShapeCheck(u), buckets: newBucketFilter(u.Job)}
}

// lengthRate returns the samples or frames a second of the length that the plan measures, or 0 if that has no place in time.
func (m *measurement) lengthRate() float64 { return m.shapeCheck.first[m.roles.length].stepsPerSecond }

func (m *measurement) packOptions() plan.PackOptions {
	return m.Job.Batch.PackOptions(m.Job.Training(), m.lengthRate())
}

// pack divides the items into the batches of an epoch.
func (m *measurement) pack(epoch int) (*plan.Packing, error) {
	options := m.packOptions()
	options.Seed, options.Epoch = uint64(m.Job.Seed), epoch
	packing, err := plan.Pack(m.items, options)
	if oversize, ok := errors.AsType[*plan.OversizeError](err); ok {
		return nil, fmt.Errorf("%s: %s", m.catalog.Describe(m.rows[oversize.Item]), m.explainOversize(oversize))
	}
	return packing, err
}

// add predicts r, into which [selection.load] has put a turn of the nth row. It reports
// whether the turn has become an item. If not, and there is no error, it is counted in leftOut.
func (m *measurement) add(r *featurize.Row, s *selection, nth selectedIndex) (kept bool, err error) {
	var reason string
	row, listed := s.rows[nth], m.secondsListed(r)
	err = m.Pipeline.PredictSignals(r)
	if featurize.IsEmptyWindow(r.Piece, err) {
		reason, err = shortWindowReason, nil
	}
	if err == nil && reason == "" {
		reason = cmp.Or(m.roles.filterPredicted(r), m.buckets.refuses(m.roles, r))
	}
	if ctc := m.Job.Filter.CTC; ctc != nil && reason == "" {
		reason = ctc.Refuses(r.Values[m.roles.signal].Length, int(s.ctcFrames[nth]))
	}
	if m.roles.tokensFollowSignals && err == nil && reason == "" {
		seconds, _ := m.storedSeconds(r, row) // The selection has checked it.
		reason = s.filterTokens(r, seconds*m.roles.limits.TicksPerSecond)
	}
	if m.Job.Batch.Pack != nil && err == nil && reason == "" && r.Values[m.roles.tokens].Length == 0 {
		err = errEmptyExample
	}
	kept, err = m.leftOut.keeps(row, reason, err)
	if !kept {
		return false, err
	}
	if err := m.shapeCheck.add(r, row); err != nil {
		return false, err
	}
	seconds := m.secondsRead(r, row)
	m.seconds += cmp.Or(seconds, listed)
	if m.roles.mixes {
		m.addTime(m.sourceOf(row), m.timeOf(r, seconds))
	}
	return true, m.appendItem(m.roles, r)
}

// secondsRead returns the stored audio that a predicted row uses.
func (m *measurement) secondsRead(r *featurize.Row, row catalog.RowID) float64 {
	if column := m.roles.seconds; column != order.Absent && m.Columns[column].Kind == catalog.Audio {
		if part, isPart := r.Needs(order.ValueOf(column)); isPart {
			return float64(part.Length) / float64(m.catalog.Extent(column, row).Rate)
		}
	}
	seconds, _ := m.storedSeconds(r, row) // The selection has checked it.
	return seconds
}

// secondsListed returns the audio in a row's lists, which is as stored until the row is predicted.
func (m *measurement) secondsListed(r *featurize.Row) (seconds float64) {
	for _, column := range m.Loaded {
		for k := range r.Values[column].Items {
			seconds += r.Values[column].Items[k].Seconds()
		}
	}
	return seconds
}

// timeOf returns what a predicted row counts for in a mix: its seconds or, where the data tells none, its chat's tokens or its frames.
func (m *measurement) timeOf(r *featurize.Row, storedSeconds float64) float64 {
	switch audio := m.roles.audio; {
	case audio != order.Absent:
		return float64(r.Values[audio].Length) / float64(max(r.Values[audio].Rate, 1))
	case m.roles.seconds != order.Absent:
		return storedSeconds
	case m.roles.isChat:
		return float64(r.Values[m.roles.tokens].Length)
	default:
		frames, _ := m.roles.quantity(r, m.roles.signal) // appendItem reports the error.
		return frames
	}
}

func (m *measurement) addTime(source int, time float64) {
	if n := len(m.times); n == 0 || m.times[n-1].source != source {
		m.times = append(m.times, sourceTime{source: source})
	}
	m.times[len(m.times)-1].time += time
}

// joinPart must get the parts in order.
func (m *measurement) joinPart(part *measurement) error {
	m.leftOut.join(part.leftOut)
	if err := m.shapeCheck.join(&part.shapeCheck); err != nil {
		return err
	}
	m.seconds += part.seconds
	for _, run := range part.times {
		m.timeBySource[run.source] += run.time
	}
	m.dropped = append(m.dropped, part.dropped...)
	m.join(&part.itemColumns)
	return nil
}

// turnNumber returns how often the epoch has taken an item's row before. Outside a mix that is the item's pass.
func (m *measurement) turnNumber(item Item) int {
	if m.turnNumbers != nil {
		return int(m.turnNumbers[item])
	}
	after, _ := slices.BinarySearch(m.items.PassStarts, int(item)+1)
	return after - 1
}

// dimensions returns what a model needs to size its input and its output. Either is 0 if the job has no such thing.
func (m *measurement) dimensions() (featDim, vocabSize int) {
	if features := m.roles.frames; features != order.Absent {
		featDim = m.shapeCheck.widthOf(features)
	}
	if tokens := m.roles.totalled.Tokens; tokens != order.Absent {
		vocabSize = m.Pipeline.Vocabulary(tokens)
	}
	if vocabSize == 0 && m.items.LabelWidths != nil {
		vocabSize = int(m.items.LabelWidths[0])
	}
	return featDim, vocabSize
}

// leastWindowRows is where a window's groups become too small to fill and sort batches.
const leastWindowRows = 4096

func (m *measurement) windowWarnings() []string {
	window, shards := m.Job.Batch.ShardWindow, 0
	for _, shard := range m.items.Shards {
		shards = max(shards, int(shard)+1)
	}
	rows := len(m.rows) / len(m.items.PassStarts)
	if window >= shards || rows*window/shards >= leastWindowRows {
		return nil
	}
	return []string{fmt.Sprintf("a batch.shard_window of %s holds only about %s, so batches will be short or much padded: raise it",
		plural.Count(window, "file"), plural.Count(rows*window/shards, "utterance"))}
}

// labelWarnings tells of the chats from which training learns nothing, as when the data has another name for the assistant.
func (m *measurement) labelWarnings() []string {
	first := slices.Index(m.tokens, 0)
	if !m.roles.isChat || !m.Job.Training() || first < 0 {
		return nil
	}
	count := 0
	for _, labels := range m.tokens[first:] {
		if labels == 0 {
			count++
		}
	}
	return []string{fmt.Sprintf(`no label bears loss in %s, for lack of a message with the role "assistant"; the first is %s`,
		plural.Count(count, "chat"), m.catalog.Describe(m.rows[first]))}
}

// explainOversize says in the job's words why an utterance fits in no batch.
func (m *measurement) explainOversize(e *plan.OversizeError) string {
	batch, unit := &m.Job.Batch, "frames"
	amount := func(length uint64) string { return fmt.Sprintf("%d frames", length) }
	if batch.InSeconds() {
		unit = "seconds"
		amount = func(length uint64) string {
			return fmt.Sprintf("%.6g s", float64(length)/m.lengthRate())
		}
	}
	length := uint64(m.items.Lengths[e.Item])
	mend := func(native string) string { return cmp.Or(m.Job.Mends().LongRow, native) }
	has := "it is " + amount(length) + " long after the stages"
	switch {
	case batch.Pack != nil:
		return explainOversizeOfPack(e)
	case e.Budget == plan.BudgetBuckets:
		if m.items.Labels != nil {
			has += fmt.Sprintf(" and has %d tokens", m.items.Labels[e.Item])
		}
		return fmt.Sprintf("%s, and none of batch.buckets holds that: %s", has, mend("add one, or set filter.max_"+unit+" and max_tokens to leave it out"))
	case e.Budget == plan.BudgetPadded && batch.MaxPadded == 0:
		if e.Needs != length {
			has += ", which counts as " + amount(e.Needs) + " under batch.quadratic_" + unit
		}
		return fmt.Sprintf("%s, but a batch holds %s: %s", has, amount(e.Limit), mend("raise batch.max_"+unit+", or set filter.max_"+unit+" to leave it out"))
	case e.Budget == plan.BudgetPadded && batch.LengthScale > 0:
		return fmt.Sprintf("its %s alone is %.6g, but a batch holds %.6g: %s",
			batch.Length, float64(e.Needs)/batch.LengthScale, float64(e.Limit)/batch.LengthScale, mend("raise that limit, or leave the utterance out"))
	case e.Budget == plan.BudgetPaddedLabels && batch.MaxTokens > 0:
		return fmt.Sprintf("it has %d tokens, but a batch holds %d: %s", e.Needs, e.Limit, mend("raise batch.max_tokens, or set filter.max_tokens to leave it out"))
	default:
		return fmt.Sprintf("its %s alone is %d, but a batch holds %d: %s", e.Budget, e.Needs, e.Limit, mend("raise that limit, or leave the utterance out"))
	}
}

// oversizeWarnings tells of the items that batch.allow_oversize lets pass.
func (m *measurement) oversizeWarnings() []string {
	options := m.packOptions()
	if !options.AllowOversize {
		return nil
	}
	oversize, _ := plan.Oversize(m.items, options) // Planning an epoch reports the error.
	if len(oversize) == 0 {
		return nil
	}
	count := "1 utterance is over a batch's budget, and goes alone; it is"
	if len(oversize) > 1 {
		count = fmt.Sprintf("%d utterances are over a batch's budget, and each goes alone; the first is", len(oversize))
	}
	return []string{fmt.Sprintf("%s %s: %s", count, m.catalog.Describe(m.rows[oversize[0].Item]), m.explainOversize(&oversize[0]))}
}
