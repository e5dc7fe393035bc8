package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// valueRoles says which of a program's values the filter, the budgets and the totals look at. Each role is a
// column or an index into the program's values, and may be [order.Absent], except for length and signal. It never changes.
type valueRoles struct {
	*order.Program
	// limits and mixes are the job's, worked out once since every row asks.
	limits job.Limits
	mixes  bool

	// These are columns, so they are seen as they are stored.

	// seconds is what the filter's seconds and ticks measure: audio, or a text that spells a number.
	// samples is the audio whose samples the filter counts.
	seconds, samples catalog.ColumnID
	// groupBy is the text of batch.group_by, and perGroup that of batch.per_group.
	groupBy, perGroup catalog.ColumnID

	// These are seen after all stages.

	// audio, frames and tokens are the values with the usual names, if they are of a kind that can be measured.
	audio, frames, tokens int
	// ownTokens is the tokens without a previous text, which is not spoken in the row.
	ownTokens int
	// isChat says that the tokens are those of a chat.
	isChat bool
	// tokensFollowSignals says that only an epoch's measurement tells the tokens' length, so the filter must wait for that.
	tokensFollowSignals bool
	// signal is what the model takes in: the features, or else the audio, or else what stands for them.
	signal int
	// length is what the plan sorts and budgets. The others are named after their keys under batch.
	length, labels      int
	widths, labelWidths int
	omitEmpty           int
	// packedAudio is what batch.pack.max_seconds sums.
	packedAudio []int
	// totalled is what a step's totals count.
	totalled order.Totalled
	// counted has the value that fills each of an item's counts.
	counted [itemCounts]int
}

// newValueRoles refuses a job whose filter or budgets measure something that it does not have.
func newValueRoles(p *order.Program) (*valueRoles, error) {
	filter, batch := &p.Job.Filter, &p.Job.Batch
	v := &valueRoles{
		Program: p,
		limits:  filter.Limits(),
		mixes:   p.Job.Mixes(),
		seconds: p.Column(cmp.Or(filter.SecondsFrom, job.AudioValue)),
		tokens:  p.FirstMeasurable(job.TokensValue),
		frames:  p.FirstMeasurable(job.FeaturesValue),
		groupBy: p.Column(batch.GroupBy),
		audio:   p.FirstValue(job.AudioValue),
		signal:  p.FirstMeasurable(job.FeaturesValue, job.AudioValue),
	}
	v.perGroup = p.Column(batch.GroupColumn())
	if stored := p.Column(job.FeaturesValue); filter.SecondsFrom == "" && v.seconds == order.Absent && stored != order.Absent && p.Columns[stored].FrameRate > 0 {
		v.seconds = p.Column(job.SecondsValue)
	}
	v.findChat()
	v.ownTokens = v.tokens
	if v.tokens != order.Absent && !v.isChat {
		v.ownTokens = p.Pipeline.Counted(v.tokens)
	}
	v.samples = v.seconds
	if v.seconds != order.Absent && v.Columns[v.seconds].Kind.IsText() {
		v.samples = v.Column(job.AudioValue)
	}
	if v.audio != order.Absent && v.Values[v.audio].Kind != featurize.Audio {
		v.audio = order.Absent
	}
	if v.signal != order.Absent {
		v.signal = p.Pipeline.Mixture(v.signal)
	}
	if filter.CTC != nil && (v.signal == order.Absent || v.tokens == order.Absent || !v.Pipeline.FromText(v.tokens)) {
		return v, strict.At(strict.Errorf("ctc", "it compares audio or features with the tokens of a transcript, "+
			"but the job makes no tokens or has neither: add text: {tokenizer: ...}"), "filter")
	}
	err := cmp.Or(
		strict.At(v.RequireColumn(filter.SecondsFrom), "filter", "seconds_from"),
		strict.At(v.RequireColumn(batch.GroupBy), "batch", "group_by"),
		strict.At(v.RequireColumn(batch.GroupColumn()), "batch", "per_group", "column"),
		strict.At(v.checkFilter(), "filter"))
	if err != nil {
		return v, err
	}
	return v, cmp.Or(v.findBatchRoles(), v.findPackedAudio())
}

// findChat takes the tokens of the job's first chat for the job's own, unless others have the usual name.
func (v *valueRoles) findChat() {
	if tokens, found := v.Pipeline.Chat(); found && (v.tokens == order.Absent || v.tokens == tokens) {
		v.tokens, v.isChat = tokens, true
	}
	v.tokensFollowSignals = v.tokens >= len(v.Columns) && !v.Pipeline.FromText(v.tokens)
}

// findBatchRoles finds the values that the keys under batch measure.
func (v *valueRoles) findBatchRoles() error {
	batch := &v.Job.Batch
	for _, named := range []struct {
		key, name string
		index     *int
	}{
		{"length", batch.Length, &v.length}, {"labels", batch.Labels, &v.labels},
		{"widths", batch.Widths, &v.widths}, {"label_widths", batch.LabelWidths, &v.labelWidths},
		{"omit_empty", batch.OmitEmpty, &v.omitEmpty},
	} {
		var err error
		if *named.index, err = v.Value(named.name); err != nil {
			return strict.At(err, "batch", named.key)
		}
	}
	if v.labels == order.Absent && batch.LimitsLabels() {
		v.labels = v.tokens
		if v.labels == order.Absent {
			return strict.Errorf("batch", "it limits tokens or labels, but the job makes no tokens: add text, or name batch.labels")
		}
	}
	if v.labels == order.Absent && (batch.MaxElements > 0 || v.isChat) {
		v.labels = v.tokens
	}
	var missing string
	switch {
	case v.length != order.Absent:
	case batch.Pack != nil:
		v.length = v.tokens
	case batch.InSeconds() && v.FirstValue(job.AudioValue) == order.Absent && v.frames != order.Absent && v.Pipeline.Aligned(v.frames):
		v.length = v.frames
	case batch.InSeconds():
		v.length, missing = v.Pipeline.Mixture(v.FirstValue(job.AudioValue)), "max_seconds needs audio, which the data lacks: use max_frames"
	case batch.InFrames():
		v.length, missing = v.frames, "max_frames needs features: add a stage such as fbank, or use max_seconds"
	case v.isChat:
		v.length = v.tokens // They hold a place for each frame that the model makes of the audio.
	default:
		v.length, missing = v.signal, "there is neither audio nor an array to measure: set length"
		if v.length == order.Absent {
			v.length = v.standInSignal()
		}
	}
	if v.length == order.Absent {
		return strict.At(errors.New(missing), "batch")
	}
	if v.signal == order.Absent {
		v.signal = v.storedSignal(v.length)
	}
	v.totalled = v.totalledValues()
	v.counted = v.countedValues()
	return nil
}

// standInSignal returns what the plan measures in data with neither features nor audio: the first delivered value on the
// timeline, or else the tokens, or else the first delivered value that has a length.
func (v *valueRoles) standInSignal() int {
	first := v.tokens
	for i, value := range v.Values {
		switch {
		case !value.Kind.HasSteps() || !v.Collator.Delivers(i):
		case v.Pipeline.Aligned(i):
			return i
		case first == order.Absent:
			first = i
		}
	}
	return first
}

// totalledValues prefers the values that filters and budgets measure. Where the batch does not
// hold one of those, it takes what stands in its place, such as tokens under another name.
func (v *valueRoles) totalledValues() order.Totalled {
	t := order.Totalled{Frames: v.signal, Tokens: v.tokens}
	for i := 0; i < len(v.Values) && !v.Collator.Delivers(t.Frames); i++ {
		if v.Values[i].Kind == featurize.Frames && v.Values[i].Axes != 1 && v.Collator.Delivers(i) {
			t.Frames = i
		}
	}
	if delivered := v.Collator.Tokens(); len(delivered) > 0 && !v.isChat && !v.Collator.Delivers(t.Tokens) {
		t.Tokens = delivered[0]
	}
	if t.Tokens != order.Absent {
		t.Tokens = v.Pipeline.Counted(t.Tokens)
	}
	return t
}

// readColumns lists the columns that the job makes its batches or its plan from.
func (v *valueRoles) readColumns() (columns []catalog.ColumnID) {
	measured := append([]int{v.length, v.omitEmpty}, v.counted[:]...)
	for column := range catalog.EachColumn(v.Columns) {
		if slices.Contains(v.Loaded, column) || column == v.seconds || column == v.groupBy || column == v.perGroup || slices.Contains(measured, order.ValueOf(column)) {
			columns = append(columns, column)
		}
	}
	return columns
}

// storedSignal picks the signal of a job that has neither features nor audio. That is its
// length, unless the length is a column of numbers: then it is the first array that the job reads.
func (v *valueRoles) storedSignal(length int) int {
	for _, column := range v.Loaded {
		if v.Values[length].Kind.Spelled() && v.Values[column].Kind.HasSteps() {
			return order.ValueOf(column)
		}
	}
	return length
}

// knowsSeconds reports whether the rows have a length in seconds, and not only one in frames.
func (v *valueRoles) knowsSeconds() bool { return v.audio != order.Absent || v.seconds != order.Absent }

func (v *valueRoles) checkFilter() error {
	l := &v.limits
	switch {
	case v.seconds == order.Absent && (l.Seconds.Set() || l.Samples.Set() || l.Ticks.Set() || l.TokensPerTick.Set()):
		return errors.New("it bounds the audio's length, but the data has no audio: bound frames, or set seconds_from to a column of numbers")
	case v.audio == order.Absent && v.Job.Filter.AfterStages:
		return strict.Errorf("after_stages", "it measures the audio, but the data has none: bound frames")
	case v.samples == order.Absent && l.Samples.Set():
		return errors.New("it bounds the audio's samples, but the data has no audio: bound seconds or frames")
	case v.tokens == order.Absent && (l.Tokens.Set() || l.TokensPerTick.Set()):
		return errors.New("it bounds tokens, but the job makes none: add text: {tokenizer: ...}")
	case v.frames == order.Absent && l.Frames.Set():
		return errors.New("it bounds frames, but the job makes no features: add a stage such as fbank, or bound seconds")
	}
	return nil
}

// quantity is a value's length or, for a text, the number that it spells.
func (v *valueRoles) quantity(r *featurize.Row, index int) (float64, error) {
	if !v.Values[index].Kind.Spelled() {
		return float64(r.Values[index].Length), nil
	}
	return v.spelledNumber(r, index)
}

func (v *valueRoles) spelledNumber(r *featurize.Row, index int) (float64, error) {
	value := &r.Values[index]
	number, err := strconv.ParseFloat(strings.TrimSpace(value.Text), 64)
	if err != nil || !(0 <= number && number <= math.MaxUint32) {
		return 0, fmt.Errorf("its %s is %.40q, but planning needs a number from 0 to %d", v.Values[index].Name, value.Text, uint32(math.MaxUint32))
	}
	return number, nil
}

// countedValues returns the value that each count measures. Frames and tokens need no column where another holds them.
func (v *valueRoles) countedValues() [itemCounts]int {
	values := [itemCounts]int{countLabels: v.labels, countWidths: v.widths, countLabelWidths: v.labelWidths, countFrames: v.totalled.Frames, countTokens: v.totalled.Tokens}
	if v.totalled.Frames == v.length {
		values[countFrames] = order.Absent
	}
	if v.totalled.Tokens == v.labels {
		values[countTokens] = order.Absent
	}
	return values
}
