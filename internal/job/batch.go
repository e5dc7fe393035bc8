package job

import (
	"cmp"
	"errors"
	"math"

	"github.com/speechfeed/speechfeed/internal/strict"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// SortNone is how a job file asks for [plan.SortNone]; an absent key means auto.
const SortNone plan.Sort = "none"

const maxBatchSeconds = 1e6

// Batch says how utterances are grouped. A key without a comment is the
// [plan.PackOptions] field of the same name.
type Batch struct {
	Size int `yaml:"size,omitempty"`
	// MaxSeconds and MaxFrames bound rows times the longest audio or features, after all stages.
	MaxSeconds       float64  `yaml:"max_seconds,omitempty"`
	MaxFrames        uint64   `yaml:"max_frames,omitempty"`
	MaxTokens        uint64   `yaml:"max_tokens,omitempty"`
	QuadraticSeconds float64  `yaml:"quadratic_seconds,omitempty"`
	QuadraticFrames  uint64   `yaml:"quadratic_frames,omitempty"`
	Buckets          []Bucket `yaml:"buckets,omitempty"`
	// Last says how the last step is evened out over the ranks.
	Last plan.Last `yaml:"last,omitempty"`

	// Length and Labels name what the planner measures: a value by its length
	// after all stages, or a column of numbers.
	Length string `yaml:"length,omitempty"`
	Labels string `yaml:"labels,omitempty"`
	// LengthScale multiplies a column of numbers, which is then rounded. Without it the fraction is cut off.
	LengthScale float64 `yaml:"length_scale,omitempty"`
	// Widths and LabelWidths name columns of numbers, for MaxElements.
	Widths      string `yaml:"widths,omitempty"`
	LabelWidths string `yaml:"label_widths,omitempty"`
	// GroupBy names a column whose different texts never share a batch.
	GroupBy string `yaml:"group_by,omitempty"`
	// OmitEmpty names a value, or a column of numbers. Rows where it is empty, or 0, are removed after planning.
	OmitEmpty string `yaml:"omit_empty,omitempty"`

	// Shuffle is on in training unless it is set to false.
	Shuffle       *bool        `yaml:"shuffle,omitempty"`
	Sort          plan.Sort    `yaml:"sort,omitempty"`
	SortRun       int          `yaml:"sort_run,omitempty"`
	ShuffleWithin EqualBuckets `yaml:"shuffle_within,omitempty"`
	ShardWindow   int          `yaml:"shard_window,omitempty"`

	MaxPadded       uint64   `yaml:"max_padded,omitempty"`
	MaxPaddedLabels uint64   `yaml:"max_padded_labels,omitempty"`
	MaxPaddedBoth   uint64   `yaml:"max_padded_both,omitempty"`
	MaxTotal        uint64   `yaml:"max_total,omitempty"`
	MaxElements     uint64   `yaml:"max_elements,omitempty"`
	ShrinkLength    float64  `yaml:"shrink_length,omitempty"`
	ShrinkLabels    float64  `yaml:"shrink_labels,omitempty"`
	AllowOversize   bool     `yaml:"allow_oversize,omitempty"`
	MinSize         int      `yaml:"min_size,omitempty"`
	ReverseRows     bool     `yaml:"reverse_rows,omitempty"`
	Boundaries      []uint32 `yaml:"boundaries,omitempty"`
	BucketSizes     []int    `yaml:"bucket_sizes,omitempty"`
	MergeLeftovers  bool     `yaml:"merge_leftovers,omitempty"`
	DropShort       bool     `yaml:"drop_short,omitempty"`

	MaxBatches     int  `yaml:"max_batches,omitempty"`
	ShuffleBatches bool `yaml:"shuffle_batches,omitempty"`
	OrderedEpochs  int  `yaml:"ordered_epochs,omitempty"`

	// SortRows names a value. A batch's rows are sorted stably by its length, longest first.
	SortRows string `yaml:"sort_rows,omitempty"`
	// SortRowsAsStored measures that value before the stages.
	SortRowsAsStored bool `yaml:"sort_rows_as_stored,omitempty"`
}

// EqualBuckets is [plan.EqualBuckets] in a job file.
type EqualBuckets struct {
	Count int    `yaml:"count"`
	Min   uint32 `yaml:"min"`
	Max   uint32 `yaml:"max"`
}

// PackOptions returns the planner's options, less seed and epoch, for audio that ends up at the given rate.
func (b *Batch) PackOptions(training bool, rate int) plan.PackOptions {
	options := plan.PackOptions{
		Shuffle: training && (b.Shuffle == nil || *b.Shuffle),
		Sort:    b.Sort, SortRun: b.SortRun, ShardWindow: b.ShardWindow,
		Size: b.Size, ShrinkLength: b.ShrinkLength, ShrinkLabels: b.ShrinkLabels,
		MaxPadded:       cmp.Or(b.MaxPadded, b.MaxFrames, samplesIn(b.MaxSeconds, rate)),
		Quadratic:       cmp.Or(b.QuadraticFrames, samplesIn(b.QuadraticSeconds, rate)),
		MaxPaddedLabels: cmp.Or(b.MaxPaddedLabels, b.MaxTokens), MaxPaddedBoth: b.MaxPaddedBoth, MaxTotal: b.MaxTotal, MaxElements: b.MaxElements,
		AllowOversize: b.AllowOversize, MinSize: b.MinSize, ReverseRows: b.ReverseRows,
		Boundaries: b.Boundaries, BucketSizes: b.BucketSizes, MergeLeftovers: b.MergeLeftovers, DropShort: b.DropShort,
		MaxBatches: b.MaxBatches, ShuffleBatches: training && b.ShuffleBatches, OrderedEpochs: b.OrderedEpochs,
	}
	for _, bucket := range b.Buckets {
		longest := min(cmp.Or(uint64(bucket.MaxFrames), samplesIn(bucket.MaxSeconds, rate)), math.MaxUint32)
		options.Buckets = append(options.Buckets, plan.Bucket{MaxLength: uint32(longest), MaxLabels: bucket.MaxTokens, Size: bucket.Size})
	}
	if training {
		options.ShuffleWithin = plan.EqualBuckets(b.ShuffleWithin)
	}
	switch {
	case b.Sort == SortNone:
		options.Sort = plan.SortNone
	case b.Sort == "" && len(b.Boundaries) == 0:
		options.Sort = plan.SortAuto
	}
	return options
}

func (b *Batch) check(training bool) error {
	budgets := 0
	for _, set := range []bool{b.MaxSeconds > 0, b.MaxFrames > 0, b.MaxPadded > 0} {
		if set {
			budgets++
		}
	}
	switch {
	case b.Size < 0:
		return strict.Errorf("size", "must be at least 1")
	case b.MaxSeconds < 0 || b.MaxSeconds > maxBatchSeconds:
		return strict.Errorf("max_seconds", "must be above 0 and at most %g", maxBatchSeconds)
	case b.ShardWindow < 0:
		return strict.Errorf("shard_window", "must be at least 1")
	case b.LengthScale < 0:
		return strict.Errorf("length_scale", "must be above 0")
	case budgets > 1:
		return errors.New("max_seconds, max_frames and max_padded each bound the padded batch: keep one")
	case b.Length != "" && (b.InSeconds() || b.InFrames()):
		return strict.Errorf("length", "max_seconds measures the audio and max_frames the features: to bound another length, use max_padded")
	case budgets == 0 && b.Size == 0 && len(b.BucketSizes)+len(b.Buckets) == 0 && max(b.MaxTokens, b.MaxPaddedLabels, b.MaxPaddedBoth, b.MaxTotal, b.MaxElements) == 0:
		return errors.New("nothing limits a batch: write, for example, batch: {max_seconds: 600} or batch: {size: 32}")
	}
	return cmp.Or(
		b.checkBudgets(),
		strict.OneOf("sort", b.Sort, "", SortNone, plan.SortAuto, plan.SortAscending, plan.SortDescending),
		strict.OneOf("last", b.Last, "", plan.LastSplit, plan.LastFill, plan.LastDrop),
		b.PackOptions(training, 1).Validate())
}
