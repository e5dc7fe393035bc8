package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// maxRowValues bounds what a worker allocates for one source: 1 GiB of floats.
const maxRowValues = 1 << 28

// A selectedIndex is an index into a selection's rows. A variable of this type is called nth.
type selectedIndex uint32

// A selection is the rows that any epoch may take, with all that is true of them in every epoch. Above all that
// is the length of their tokens, so that no epoch has to tokenize again. It never changes once [Open] has completed it.
//
// Each row of the catalog is in exactly one of rows, faults and leftOut.
type selection struct {
	*utterances
	// rows ascend. One that has several pieces is there for each, and pieces then numbers them. Otherwise that is nil.
	rows     []catalog.RowID
	pieces   []uint32
	partners partners
	faults   []fault
	leftOut  leftOut

	// fromText lists the values that are made from text and that the plan measures.
	// textLengths has their lengths, row after row, so len(fromText) entries for each of rows.
	fromText    []int
	textLengths []uint32
	summaries   summaries
	// ctcFrames has, for each of rows, the fewest frames that its tokens can be aligned to. It is nil without filter.ctc.
	ctcFrames []uint32

	// checked lists the values whose vocabulary must know most of a corpus, and coverage has an entry for each manifest.
	checked  []int
	coverage []coverage
	// revised says that some row's token ids are not those that the job's digest alone stands for.
	revised bool
}

// A fault is a row that lacks something that the job needs. It counts as unreadable. Its fields are exported for the selection's cache.
type fault struct {
	Row    catalog.RowID
	Reason string
}

// newSelection returns one without rows.
func newSelection(u *utterances) *selection {
	s := &selection{utterances: u}
	for _, index := range []int{s.roles.length, s.roles.labels, s.roles.omitEmpty, s.roles.tokens, s.roles.ownTokens, s.roles.totalled.Tokens} {
		if index != order.Absent && s.Pipeline.FromText(index) && !slices.Contains(s.fromText, index) {
			s.fromText = append(s.fromText, index)
		}
	}
	for i := range s.Values {
		if s.Pipeline.FromText(i) && s.Pipeline.FeedsSignals(i) && s.Values[i].Kind.HasSteps() && !slices.Contains(s.fromText, i) {
			s.fromText = append(s.fromText, i)
		}
		if s.Pipeline.Summarizes(i) {
			s.summaries.values = append(s.summaries.values, i)
		}
		if s.Pipeline.LimitsUnknown(i) {
			s.checked = append(s.checked, i)
		}
	}
	s.coverage = newCoverage(len(u.catalog.Manifests), len(s.checked))
	return s
}

// selectAll goes through the whole catalog, on all cores.
func selectAll(u *utterances) (*selection, error) {
	whole, n := newSelection(u), u.catalog.Len()
	lengths := len(whole.fromText)
	whole.rows, whole.textLengths = make([]catalog.RowID, 0, n), make([]uint32, 0, lengths*n)
	whole.ctcFrames = reserveIf[uint32](u.Job.Filter.CTC != nil, n)
	// Fetching the texts is much of the time, so a job that does not need them here goes without.
	readsText := u.hasTextStages() || u.roles.seconds != order.Absent && u.Columns[u.roles.seconds].Kind.IsText()
	var counting sync.Mutex
	parts, err := inParts(u, n, func(c *cursor, from, to int) (*selection, error) {
		part := newSelection(u)
		part.rows, part.textLengths = partOf(whole.rows, from, to), partOf(whole.textLengths, lengths*from, lengths*to)
		part.ctcFrames = partOf(whole.ctcFrames, from, to)
		for row := catalog.RowID(from); row < catalog.RowID(to); row++ {
			c.setSources(row)
			if readsText {
				c.setTexts(turn{row: row})
			}
			if err := part.add(c.Row, row, readsText); err != nil {
				return nil, fmt.Errorf("%s: %w", u.catalog.Describe(row), err)
			}
		}
		// The coverage is summed at once, since one for each part and manifest could take much memory.
		counting.Lock()
		defer counting.Unlock()
		for i := range whole.coverage {
			whole.coverage[i].add(part.coverage[i])
		}
		whole.revised, part.coverage = whole.revised || part.revised, nil
		return part, nil
	})
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		whole.rows = append(whole.rows, part.rows...)
		whole.textLengths = append(whole.textLengths, part.textLengths...)
		whole.summaries.numbers = append(whole.summaries.numbers, part.summaries.numbers...)
		whole.ctcFrames = append(whole.ctcFrames, part.ctcFrames...)
		whole.faults = append(whole.faults, part.faults...)
		whole.leftOut.join(part.leftOut)
	}
	return whole, nil
}

// add puts a row into rows, faults or leftOut. r must hold its sources, and its texts if readsText is true.
// An error fails the whole job, as an unknown token does.
func (s *selection) add(r *featurize.Row, row catalog.RowID, readsText bool) error {
	uncomputed, unwanted := s.catalog.WhyNotComputed(row)
	refusal, doubt := s.where.refuses(row)
	if unwanted {
		refusal = cmp.Or(refusal, uncomputed)
	}
	if refusal != "" {
		s.leftOut.add(leftOutGroup{Reason: refusal, Count: 1})
		return nil
	}
	reason, ticks, err := s.filterStored(r, row)
	kept, err := s.leftOut.keeps(row, reason, err)
	if !kept {
		return err
	}
	if reason := cmp.Or(uncomputed, doubt, s.faultOf(r, row)); reason != "" {
		s.faults = append(s.faults, fault{row, reason})
		return nil
	}
	if readsText {
		err = s.Pipeline.PredictText(r)
	}
	if unreadable, isFault := errors.AsType[*featurize.Unreadable](err); isFault {
		s.faults = append(s.faults, fault{row, unreadable.Reason})
		return nil
	}
	covered := &s.coverage[s.sourceOf(row)]
	if err == nil {
		for i, index := range s.checked {
			covered.Checked[i].add(tokenCountOf(&r.Values[index]))
		}
		s.revised = s.revised || s.Pipeline.Revised(r)
	}
	if err == nil && !s.roles.tokensFollowSignals {
		reason = s.filterTokens(r, ticks)
	}
	kept, err = s.leftOut.keeps(row, reason, err)
	if !kept {
		return err
	}
	s.rows = append(s.rows, row)
	for _, index := range s.fromText {
		s.textLengths = append(s.textLengths, uint32(r.Values[index].Length))
	}
	s.summaries.add(r)
	if index := s.roles.totalled.Tokens; index != order.Absent {
		covered.Selected.add(tokenCountOf(&r.Values[index]))
	}
	if s.ctcFrames != nil {
		tokens := &r.Values[s.roles.tokens]
		s.ctcFrames = append(s.ctcFrames, uint32(s.Job.Filter.CTC.Needs(tokens.Ints[:tokens.Length])))
	}
	return nil
}

// load readies a cursor for predicting the signals of one turn of a selected row, and returns the row.
// The values that are made from text get their lengths from the selection, and no content.
func (s *selection) load(c *cursor, nth selectedIndex, epoch, turnNumber int) (row catalog.RowID) {
	row = s.rows[nth]
	c.setSources(row)
	c.setTexts(turn{row, pieceAt(s.pieces, nth), epoch, turnNumber})
	c.setPartners(s.partners, row)
	for k, index := range s.fromText {
		c.Values[index].Length = int(s.textLengths[int(nth)*len(s.fromText)+k])
	}
	s.summaries.load(c.Row, row)
	return row
}

// faultOf says why the job cannot read a row, or returns "".
func (s *selection) faultOf(r *featurize.Row, row catalog.RowID) (reason string) {
	for _, i := range s.Loaded {
		value := &r.Values[i]
		if size := value.Length * value.Width; 0 < size && size <= maxRowValues && value.Items == nil {
			continue // Nearly every source is sound, and that shows without a look at its path.
		}
		if _, present := s.catalog.Text(i, row); !present {
			return s.catalog.WhyAbsent(i, row)
		}
		for item := range value.Items {
			if s.isFaulty(r, i, &value.Items[item]) {
				return s.describeFault(s.catalog.Sources(nil, i, row)[item], i, &value.Items[item])
			}
		}
		if s.Values[i].Kind.HasSteps() && !s.Values[i].List && s.isFaulty(r, i, value) {
			return s.describeFault(s.catalog.Source(i, row), i, value)
		}
	}
	return s.Alignment.Fault(r)
}

// isFaulty reports whether a column's value, or an item of it, is audio without samples or too large to read.
func (s *selection) isFaulty(r *featurize.Row, column catalog.ColumnID, value *featurize.Value) bool {
	size := value.Length * value.Width
	if size <= maxRowValues {
		return size == 0 && s.Values[column].Kind == featurize.Audio
	}
	// A cut may need only a part. Predicting changes the shapes, so that takes a row of its own.
	trial := s.Pipeline.NewRow()
	for i := range s.Columns {
		trial.Values[i].Shape = r.Values[i].Shape
	}
	_ = s.Pipeline.PredictSignals(trial) // The measurement reports an error.
	part, isPart := trial.Needs(order.ValueOf(column))
	return !isPart || part.Length*value.Width > maxRowValues
}

func (s *selection) describeFault(source catalog.Source, column catalog.ColumnID, value *featurize.Value) string {
	file := source.Path
	if name := s.Columns[column].Name; name != job.AudioValue {
		file = fmt.Sprintf("its %s, %s,", name, file)
	}
	switch {
	case value.Width == 0:
		return fmt.Sprintf("%s has %d channels, counted from 0, and the job takes channel %v", file, source.Width, s.Job.Channel.Numbers)
	case value.Length == 0:
		return file + " holds no samples"
	default:
		return fmt.Sprintf("%s is over the limit of %d values in one utterance: list segments of it, or cut it with the stage windows", file, maxRowValues)
	}
}

// filterStored returns why the filter refuses a row's audio as it is stored, or "". The ticks are for filterTokens.
func (s *selection) filterStored(r *featurize.Row, row catalog.RowID) (reason string, ticks float64, err error) {
	column, limits := s.roles.seconds, &s.roles.limits
	if column == order.Absent || s.Job.Filter.AfterStages {
		return "", 0, nil
	}
	seconds, err := s.storedSeconds(r, row)
	ticks = seconds * limits.TicksPerSecond
	reason = cmp.Or(limits.Seconds.Refuses(seconds), limits.Ticks.Refuses(ticks))
	if samples := s.roles.samples; reason == "" && samples != order.Absent {
		reason = limits.Samples.Refuses(float64(r.Values[samples].Length))
	}
	return reason, ticks, err
}

// filterTokens returns why the filter refuses a row's predicted tokens, or "".
func (s *selection) filterTokens(r *featurize.Row, ticks float64) (reason string) {
	if s.roles.tokens == order.Absent {
		return ""
	}
	limits := &s.roles.limits
	reason = limits.Tokens.Refuses(float64(r.Values[s.roles.tokens].Length))
	if reason == "" && ticks > 0 {
		reason = limits.TokensPerTick.Refuses(float64(r.Values[s.roles.ownTokens].Length) / ticks)
	}
	return reason
}

// averagesByDefault reports whether some row gets the average of several channels because nothing names one.
func (s *selection) averagesByDefault() bool {
	if !s.Job.Channel.IsZero() {
		return false
	}
	return slices.ContainsFunc(s.Loaded, func(column catalog.ColumnID) bool {
		return s.Columns[column].Kind == catalog.Audio && slices.ContainsFunc(s.rows, func(row catalog.RowID) bool {
			extent := s.catalog.Extent(column, row)
			return extent.Encoding == 0 && extent.Width > 1 && extent.Channel == 0
		})
	})
}
