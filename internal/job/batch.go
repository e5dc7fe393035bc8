package job

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// SortNone is how a job file asks for [plan.SortNone]; an absent key means auto.
const SortNone plan.Sort = "none"

const maxBatchSeconds = 1e6

// Batch says how utterances are grouped. A batch keeps to all the limits that are set, and at least one must be.
type Batch struct {
	// Size is the most rows. A budget balances the ranks better.
	Size int `yaml:"size,omitempty"`
	// MaxSeconds bounds rows × the longest audio, after all stages. Without audio, it measures features that have a frame rate.
	MaxSeconds float64 `yaml:"max_seconds,omitempty"`
	// MaxFrames bounds rows × the longest features.
	MaxFrames uint64 `yaml:"max_frames,omitempty"`
	// MaxTokens bounds rows × the most tokens.
	MaxTokens uint64 `yaml:"max_tokens,omitempty"`
	// QuadraticSeconds is the length at which attention costs as much as the rest of the model.
	// Audio of s seconds then counts as s + s² / `quadratic_seconds`.
	QuadraticSeconds float64 `yaml:"quadratic_seconds,omitempty"`
	// QuadraticFrames is the same for `max_frames`.
	QuadraticFrames uint64 `yaml:"quadratic_frames,omitempty"`
	// Buckets gives a size to each range of lengths and tokens, in place of `size`.
	Buckets []Bucket `yaml:"buckets,omitempty"`
	// BucketRule says [which bucket takes an utterance](batching.md#buckets). Under `first` and `strict`,
	// one that has none is left out and counted. The default is `largest`.
	BucketRule plan.BucketRule `yaml:"bucket_rule,omitempty" choices:"largest,first,strict"`
	// PerGroup makes batches of so many speakers, or the like, with several rows of each. It needs `size`.
	PerGroup *PerGroup `yaml:"per_group,omitempty"`
	// Pack lays [several examples end to end](llm.md#packing) in rows of one length, in place of all other limits.
	Pack *Pack `yaml:"pack,omitempty"`
	// Last says how the last step is evened out over the ranks. The default is `split`.
	Last plan.Last `yaml:"last,omitempty"`

	// Length names what `max_padded` and the sort measure: a value, by its length after all stages, or a column
	// of numbers. The default is a chat's tokens, or else the features, or else the audio.
	Length string `yaml:"length,omitempty"`
	// Labels names a second length in the same way. The default is the tokens.
	Labels string `yaml:"labels,omitempty"`

	// Shuffle is on in training unless it is set to false.
	Shuffle *bool `yaml:"shuffle,omitempty"`
	// Sort orders the utterances before they are cut into batches. The default is `auto`, which makes
	// length buckets, or `none` where there are `boundaries`.
	Sort plan.Sort `yaml:"sort,omitempty" choices:"auto,none,ascending,descending"`
	// ShardWindow shuffles within a moving window of so many shards, so that each is read once.
	ShardWindow int `yaml:"shard_window,omitempty"`

	// MaxPadded bounds rows × the longest `length`.
	MaxPadded uint64 `yaml:"max_padded,omitempty"`
	// MaxPaddedLabels bounds rows × the longest `labels`.
	MaxPaddedLabels uint64 `yaml:"max_padded_labels,omitempty"`
	// AllowOversize lets an utterance that fits no batch go alone, with a warning, instead of failing the job.
	AllowOversize bool `yaml:"allow_oversize,omitempty"`

	// SortRows names a value. A batch's rows are sorted stably by its length, longest first.
	SortRows string `yaml:"sort_rows,omitempty"`

	BatchQuirks `yaml:",inline" reference:"apart"`
}

// PackOptions returns the planner's options, less seed and epoch, for audio or features that end up at the given rate.
func (b *Batch) PackOptions(training bool, rate float64) plan.PackOptions {
	options := plan.PackOptions{
		Shuffle: training && (b.Shuffle == nil || *b.Shuffle),
		Sort:    b.Sort, ShardWindow: b.ShardWindow, Size: b.Size, AllowOversize: b.AllowOversize, BucketRule: b.BucketRule,
		MaxPadded:       cmp.Or(b.MaxPadded, b.MaxFrames, samplesIn(b.MaxSeconds, rate)),
		MaxPaddedLabels: cmp.Or(b.MaxPaddedLabels, b.MaxTokens),
		Quadratic:       cmp.Or(b.QuadraticFrames, samplesIn(b.QuadraticSeconds, rate)),
		Quirks:          b.planQuirks(training),
		Packs:           b.Pack.planPacks(),
	}
	if b.PerGroup != nil {
		options.PerClass = b.PerGroup.Rows
	}
	for _, bucket := range b.Buckets {
		longest := min(cmp.Or(uint64(bucket.MaxFrames), samplesIn(bucket.MaxSeconds, rate)), math.MaxUint32)
		options.Buckets = append(options.Buckets, plan.Bucket{MaxLength: uint32(longest), MaxLabels: bucket.MaxTokens, Size: bucket.Size})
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
	if err := cmp.Or(b.checkPack(), b.checkPerGroup()); err != nil {
		return err
	}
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
	case budgets == 0 && b.Size == 0 && b.Pack == nil && len(b.BucketSizes)+len(b.Buckets) == 0 && max(b.MaxTokens, b.MaxPaddedLabels, b.MaxPaddedBoth, b.MaxTotal, b.MaxElements) == 0:
		return errors.New("nothing limits a batch: write, for example, batch: {max_seconds: 600} or batch: {size: 32}")
	}
	return cmp.Or(
		b.checkBudgets(),
		strict.OneOf("sort", b.Sort, "", SortNone, plan.SortAuto, plan.SortAscending, plan.SortDescending),
		strict.OneOf("last", b.Last, "", plan.LastSplit, plan.LastFill, plan.LastDrop),
		b.PackOptions(training, 1).Validate())
}

// Bucket is a batch size for utterances up to a length and a number of tokens.
type Bucket struct {
	// MaxSeconds is the longest audio that the bucket holds, after the stages. Give this or `max_frames`.
	MaxSeconds float64 `yaml:"max_seconds,omitempty"`
	// MaxFrames is the longest features that it holds.
	MaxFrames uint32 `yaml:"max_frames,omitempty"`
	// MaxTokens is the most tokens of one utterance. Without it there is no bound.
	MaxTokens uint32 `yaml:"max_tokens,omitempty"`
	// MaxTokensPerSecond leaves out, and counts, an utterance of this bucket that has more. It needs `max_seconds`.
	MaxTokensPerSecond float64 `yaml:"max_tokens_per_second,omitempty"`
	// Size is the rows in its batches.
	Size int `yaml:"size" required:"true"`
}

// InSeconds reports whether the limits measure the audio.
func (b *Batch) InSeconds() bool {
	return b.MaxSeconds > 0 || slices.ContainsFunc(b.Buckets, func(bucket Bucket) bool { return bucket.MaxSeconds > 0 })
}

// InFrames reports whether the limits measure the features.
func (b *Batch) InFrames() bool {
	return b.MaxFrames > 0 || slices.ContainsFunc(b.Buckets, func(bucket Bucket) bool { return bucket.MaxFrames > 0 })
}

// LimitsLabels reports whether the limits need each utterance's tokens, or other labels.
func (b *Batch) LimitsLabels() bool {
	return max(b.MaxTokens, b.MaxPaddedLabels, b.MaxPaddedBoth) > 0 || b.ShrinkLabels > 0 ||
		slices.ContainsFunc(b.Buckets, func(bucket Bucket) bool { return bucket.MaxTokens > 0 || bucket.MaxTokensPerSecond > 0 })
}

// LeavesOutUnbucketed reports whether an utterance that no bucket takes is left out, where it would else fail the job.
func (b *Batch) LeavesOutUnbucketed() bool {
	return b.BucketRule == plan.BucketFirst || b.BucketRule == plan.BucketStrict
}

// samplesIn is 0 only for no seconds.
func samplesIn(seconds, rate float64) uint64 {
	if seconds <= 0 {
		return 0
	}
	// The nudge keeps a product such as 4.1 * 16000 from falling just short of a whole sample.
	return max(1, uint64(math.Nextafter(seconds*rate, math.Inf(1))))
}

func (b *Batch) checkBudgets() error {
	for i, bucket := range b.Buckets {
		switch {
		case bucket.Size < 1:
			return strict.At(errors.New("it needs a size of at least 1"), "buckets", i)
		case bucket.MaxSeconds < 0 || bucket.MaxSeconds > maxBatchSeconds:
			return strict.At(strict.Errorf("max_seconds", "must be above 0 and at most %g", maxBatchSeconds), "buckets", i)
		case bucket.MaxSeconds == 0 && bucket.MaxFrames == 0:
			return strict.At(errors.New("it needs max_seconds or max_frames"), "buckets", i)
		case bucket.MaxTokensPerSecond < 0 || bucket.MaxTokensPerSecond > 0 && bucket.MaxSeconds == 0:
			return strict.At(strict.Errorf("max_tokens_per_second", "must be above 0, and needs max_seconds"), "buckets", i)
		}
	}
	switch {
	case b.BucketRule != "" && len(b.Buckets) == 0:
		return strict.Errorf("bucket_rule", "it chooses among buckets: list some, or remove it")
	case b.InSeconds() && b.InFrames():
		return strict.Errorf("buckets", "the limits are in seconds and in frames: use max_seconds in all of them, or max_frames")
	case b.MaxTokens > 0 && (b.MaxPaddedLabels > 0 || b.Labels != ""):
		return strict.Errorf("max_tokens", "it measures the tokens: with labels, or beside max_padded_labels, use max_padded_labels alone")
	case b.QuadraticSeconds < 0 || b.QuadraticSeconds > maxBatchSeconds:
		return strict.Errorf("quadratic_seconds", "must be above 0 and at most %g", maxBatchSeconds)
	case b.QuadraticSeconds > 0 && !b.InSeconds():
		return strict.Errorf("quadratic_seconds", "it weighs the seconds of a budget: set max_seconds too")
	case b.QuadraticFrames > 0 && !b.InFrames():
		return strict.Errorf("quadratic_frames", "it weighs the frames of a budget: set max_frames too")
	}
	return nil
}
