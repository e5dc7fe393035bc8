package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Sort says how items are ordered before they are cut into batches.
type Sort string

const (
	// SortNone leaves the items in their given or shuffled order.
	SortNone Sort = ""
	// SortAuto puts items of similar length together. With Shuffle it draws the
	// members of each batch, and the order of the batches, anew each epoch;
	// without, it sorts each pass in ascending order.
	SortAuto Sort = "auto"
	// SortAscending is a stable sort, smallest key first.
	SortAscending Sort = "ascending"
	// SortDescending is a stable sort, largest key first.
	SortDescending Sort = "descending"
)

// EqualBuckets divides the keys (Min-1, Max+1] into Count equal parts, each
// closed at the top.
type EqualBuckets struct {
	Count    int
	Min, Max uint32
}

// PackOptions say how items are ordered, cut into batches and arranged, in that
// order. A zero field is off. A batch keeps to all the limits that are set, and
// at least one must be.
//
// A plan is ordered, and [Deal] keeps its order, unless Shuffle or
// ShuffleBatches is set and the epoch is past OrderedEpochs.
type PackOptions struct {
	Seed  uint64
	Epoch int

	// Shuffle permutes the items uniformly.
	Shuffle bool
	// Sort orders the items by their sort keys.
	Sort Sort
	// SortRun sorts each run of this many items by itself, instead of all.
	SortRun int
	// ShuffleWithin permutes sorted items inside each bucket of their keys.
	ShuffleWithin EqualBuckets
	// ShardWindow keeps about this many of [Items.Shards] in use at a time. Shuffle
	// then draws their order, and all else is done for a few shards at a time.
	ShardWindow int

	// Size is the most rows in a batch.
	Size int
	// ShrinkLength and ShrinkLabels divide Size by 1+k, where k is the larger of
	// floor(length/ShrinkLength) and floor(labels/ShrinkLabels) of the batch's first item.
	ShrinkLength, ShrinkLabels float64
	// MaxPadded bounds rows × the longest length.
	MaxPadded uint64
	// MaxPaddedLabels bounds rows × the longest label.
	MaxPaddedLabels uint64
	// MaxPaddedBoth bounds rows × (the longest length + the longest label).
	MaxPaddedBoth uint64
	// MaxTotal bounds the sum of the lengths.
	MaxTotal uint64
	// MaxElements bounds rows × (the newest row's length × width + the longest
	// label × label width), and closes a batch that meets it exactly. It refuses
	// no item, and does not bound the padded size of a descending batch.
	MaxElements uint64
	// Quadratic is the length at which attention costs as much as the rest of a model.
	// All limits, and [Deal], then take a length n for n + n²/Quadratic.
	Quadratic uint64
	// AllowOversize gives an item that exceeds a budget a batch of its own, where
	// Pack would return an [*OversizeError].
	AllowOversize bool
	// MinSize is the fewest rows in a batch, and wins over all limits. Under Size
	// alone the last batch stays short. Under a budget a short batch takes rows
	// from the front of the one before, and so on backwards; a first batch left
	// short is appended to the second.
	MinSize int
	// ReverseRows reverses each batch as it is cut, before MinSize moves rows.
	ReverseRows bool
	// Boundaries, ascending, keep one batch open for each bucket. An item's bucket
	// is the number of boundaries that are at most its length.
	Boundaries []uint32
	// BucketSizes is Size for each bucket, so it has one entry more than Boundaries.
	BucketSizes []int
	// Buckets take the place of Boundaries, BucketSizes and Size. An item goes to the one
	// with the largest size that holds it, and is oversize if none does.
	Buckets []Bucket
	// MergeLeftovers lines up what the buckets hold at the end, and cuts it again.
	MergeLeftovers bool
	// DropShort leaves out the batches that have not reached their size at the end.
	DropShort bool

	// MaxBatches keeps only the first batches, counted before they are shuffled.
	MaxBatches int
	// ShuffleBatches permutes the batches uniformly.
	ShuffleBatches bool
	// OrderedEpochs keeps the batches in the order in which they were cut during
	// this many first epochs, or always if it is -1.
	OrderedEpochs int
}

// Validate reports an option that is out of range or contradicts another.
func (o PackOptions) Validate() error {
	return errors.Join(o.validateCounts(), o.validateOrder(), o.validateLimits(), o.validateBuckets())
}

func (o *PackOptions) validateCounts() error {
	for _, count := range []struct {
		name         string
		value, least int
	}{
		{"epoch", o.Epoch, 0},
		{"size of a sorted run", o.SortRun, 0},
		{"number of buckets to shuffle in", o.ShuffleWithin.Count, 0},
		{"window of shards", o.ShardWindow, 0},
		{"batch size", o.Size, 0},
		{"minimum batch size", o.MinSize, 0},
		{"number of batches to keep", o.MaxBatches, 0},
		{"number of ordered epochs", o.OrderedEpochs, -1},
	} {
		if count.value < count.least || count.value > MaxItems {
			return fmt.Errorf("the %s is %d, but must be from %d to %d", count.name, count.value, count.least, MaxItems)
		}
	}
	return nil
}

func (o *PackOptions) validateOrder() error {
	sorted := o.Sort == SortAscending || o.Sort == SortDescending
	switch within := o.ShuffleWithin; {
	case !sorted && o.Sort != SortNone && o.Sort != SortAuto:
		return fmt.Errorf("unknown sort %q: use %s, %s or %s", o.Sort, SortAuto, SortAscending, SortDescending)
	case !sorted && o.SortRun > 0:
		return errors.New("sorting in runs needs an ascending or descending sort")
	case !sorted && within.Count > 0:
		return errors.New("shuffling inside buckets needs an ascending or descending sort")
	case within.Count > 0 && within.Min > within.Max:
		return fmt.Errorf("the buckets to shuffle in start at %d, above their end, %d", within.Min, within.Max)
	}
	return nil
}

func (o *PackOptions) validateLimits() error {
	sized := o.Size > 0 || len(o.BucketSizes) > 0 || len(o.Buckets) > 0
	switch {
	case !sized && !o.hasBudget():
		return errors.New("nothing limits a batch: give it a size or a budget")
	case !(o.ShrinkLength >= 0 && o.ShrinkLabels >= 0):
		return errors.New("the lengths at which a batch shrinks must not be negative")
	case !sized && o.shrinks():
		return errors.New("shrinking batches of long utterances needs a batch size")
	case o.DropShort && o.hasBudget():
		return errors.New("short batches can be dropped only under a fixed size: remove the budget, or keep them")
	}
	return nil
}

func (o *PackOptions) validateBuckets() error {
	switch {
	case len(o.Buckets) > maxBuckets:
		return fmt.Errorf("%d buckets are over the limit of %d", len(o.Buckets), maxBuckets)
	case len(o.Buckets) > 0 && (o.Size > 0 || len(o.Boundaries) > 0 || len(o.BucketSizes) > 0 || o.MinSize > 1 || o.MergeLeftovers):
		return errors.New("buckets have their own bounds and sizes: remove the batch size, minimum size, boundaries and merging of leftovers")
	case slices.ContainsFunc(o.Buckets, func(b Bucket) bool { return b.Size < 1 }):
		return errors.New("the batch size of every bucket must be at least 1")
	case !slices.IsSorted(o.Boundaries):
		return errors.New("the bucket boundaries must ascend")
	case len(o.Boundaries) > 0 && o.MinSize > 1:
		return errors.New("a minimum batch size does not work with bucket boundaries: remove one of them")
	case len(o.BucketSizes) == 0:
		return nil
	case len(o.BucketSizes) != len(o.Boundaries)+1:
		return fmt.Errorf("%d bucket boundaries need %d batch sizes, but there are %d",
			len(o.Boundaries), len(o.Boundaries)+1, len(o.BucketSizes))
	case slices.Min(o.BucketSizes) < 1:
		return errors.New("the batch size of every bucket must be at least 1")
	case o.Size > 0:
		return errors.New("give one batch size or a size for each bucket, not both")
	case o.MergeLeftovers:
		return errors.New("leftovers of buckets that have their own sizes cannot be merged")
	}
	return nil
}

func (o *PackOptions) hasBudget() bool {
	return o.MaxPadded|o.MaxPaddedLabels|o.MaxPaddedBoth|o.MaxTotal|o.MaxElements != 0
}

// lengthBudget is a bound on the sum of a batch's lengths, or 0.
func (o *PackOptions) lengthBudget() uint64 {
	return cmp.Or(o.MaxPadded, o.MaxTotal, o.MaxPaddedBoth)
}

func (o *PackOptions) shrinks() bool {
	return o.ShrinkLength > 0 || o.ShrinkLabels > 0
}

func (o *PackOptions) ordered() bool {
	return !o.Shuffle && !o.ShuffleBatches || o.OrderedEpochs < 0 || o.Epoch < o.OrderedEpochs
}
