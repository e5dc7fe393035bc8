package plan

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
)

// Budget names one of the limits of [PackOptions].
type Budget string

// The budgets that one item can exceed by itself.
const (
	BudgetPadded       Budget = "padded length"
	BudgetPaddedLabels Budget = "padded labels"
	BudgetPaddedBoth   Budget = "padded length and labels"
	BudgetTotal        Budget = "total length"
	BudgetBuckets      Budget = "buckets"
	BudgetPack         Budget = "places in a pack"
	BudgetPackAudio    Budget = "audio"
)

// OversizeError reports an item that fits in no batch.
type OversizeError struct {
	Item   int // Its index in [Items].
	Budget Budget
	// Needs and Limit are 0 for [BudgetBuckets].
	Needs, Limit uint64
}

func (e *OversizeError) Error() string {
	if e.Budget == BudgetBuckets {
		return fmt.Sprintf("no bucket holds item %d: add one, or filter the item out", e.Item)
	}
	return fmt.Sprintf("item %d needs %d, but a batch's budget of %s is %d: raise it, or filter the item out",
		e.Item, e.Needs, e.Budget, e.Limit)
}

// Oversize lists the items that fit in no batch. It refuses the items and options that [Pack] finds invalid,
// except that it needs no [Items.Classes].
func Oversize(items Items, options PackOptions) ([]OversizeError, error) {
	if err := prepare(&items, &options); err != nil {
		return nil, err
	}
	return slices.Collect(eachOversize(&items, &options)), nil
}

func eachOversize(items *Items, o *PackOptions) iter.Seq[OversizeError] {
	return func(yield func(OversizeError) bool) {
		for i, length := range items.Lengths {
			label := valueOr(items.Labels, uint32(i), 0)
			budget, needs, limit := batchLoad{}.with(uint64(length), label).exceeded(o)
			if len(o.Buckets) > 0 && o.bucketOf(length, uint32(label)) == len(o.Buckets) {
				budget, needs, limit = BudgetBuckets, 0, 0
			}
			if o.packs() {
				budget, needs, limit = o.Packs.exceeded(uint64(length), valueOr(items.Audio, uint32(i), 0))
			}
			if budget != "" && !yield(OversizeError{Item: i, Budget: budget, Needs: needs, Limit: limit}) {
				return
			}
		}
	}
}

// batchLoad is what the budgets see of a batch. Products of its fields fit in 64
// bits, as rows stay under 2^31 and lengths under 2^32.
type batchLoad struct {
	rows, longest, longestLabel, total uint64
}

// with returns the load after one more row.
func (l batchLoad) with(length, label uint64) batchLoad {
	return batchLoad{l.rows + 1, max(l.longest, length), max(l.longestLabel, label), l.total + length}
}

// exceeded returns the first budget that l is over, or an empty name.
func (l batchLoad) exceeded(o *PackOptions) (budget Budget, needs, limit uint64) {
	padded, paddedLabels := l.rows*l.longest, l.rows*l.longestLabel
	switch {
	case o.MaxPadded > 0 && padded > o.MaxPadded:
		return BudgetPadded, padded, o.MaxPadded
	case o.MaxPaddedLabels > 0 && paddedLabels > o.MaxPaddedLabels:
		return BudgetPaddedLabels, paddedLabels, o.MaxPaddedLabels
	case o.MaxPaddedBoth > 0 && padded+paddedLabels > o.MaxPaddedBoth:
		return BudgetPaddedBoth, padded + paddedLabels, o.MaxPaddedBoth
	case o.MaxTotal > 0 && l.total > o.MaxTotal:
		return BudgetTotal, l.total, o.MaxTotal
	}
	return "", 0, 0
}

const maxBuckets = 4096

// Bucket is a size for batches of items up to a length and a number of labels.
type Bucket struct {
	// MaxLabels is no bound when it is 0.
	MaxLength, MaxLabels uint32
	Size                 int
}

// BucketRule says which of the buckets that hold an item takes it.
type BucketRule string

const (
	// BucketLargest takes the one with the largest batches. It is the default.
	BucketLargest BucketRule = "largest"
	// BucketFirst takes the first.
	BucketFirst BucketRule = "first"
	// BucketStrict finds the first bucket that is long enough, and takes the first of just that length that holds the labels too.
	BucketStrict BucketRule = "strict"
)

// BucketOf returns the index in Buckets of the one that takes an item, or their number if none does.
func (o *PackOptions) BucketOf(length, labels uint32) int {
	best, strictLength := len(o.Buckets), uint32(0)
	for i, b := range o.Buckets {
		if length > b.MaxLength {
			continue
		}
		if o.BucketRule == BucketStrict {
			strictLength = cmp.Or(strictLength, b.MaxLength)
		}
		switch {
		case b.MaxLabels > 0 && labels > b.MaxLabels, strictLength > 0 && b.MaxLength != strictLength:
		case o.BucketRule == BucketFirst, o.BucketRule == BucketStrict:
			return i
		case best == len(o.Buckets) || b.Size > o.Buckets[best].Size:
			best = i
		}
	}
	return best
}

// orderBuckets turns [BucketLargest] into [BucketFirst], which need not look at every bucket.
func (o *PackOptions) orderBuckets() {
	if o.BucketRule == "" || o.BucketRule == BucketLargest {
		o.Buckets = slices.SortedStableFunc(slices.Values(o.Buckets), func(a, b Bucket) int { return cmp.Compare(b.Size, a.Size) })
		o.BucketRule = BucketFirst
	}
}

// bucketCount includes one for the items that are past all bounds.
func (o *PackOptions) bucketCount() int { return max(len(o.Buckets), len(o.Boundaries)) + 1 }

// bucketOf returns the index of an item's bucket, which is below bucketCount.
func (o *PackOptions) bucketOf(length, labels uint32) int {
	if len(o.Buckets) == 0 {
		return sort.Search(len(o.Boundaries), func(i int) bool { return o.Boundaries[i] > length })
	}
	return o.BucketOf(length, labels)
}

// sizeOf returns the most rows in a bucket's batches, or 0 for no limit.
func (o *PackOptions) sizeOf(bucket int) int {
	switch {
	case len(o.BucketSizes) > 0:
		return o.BucketSizes[bucket]
	case len(o.Buckets) == 0:
		return o.Size
	case bucket < len(o.Buckets):
		return o.Buckets[bucket].Size
	default:
		return 1
	}
}

// applyQuadratic gives items, and the bounds of buckets, their lengths under [PackOptions.Quadratic].
// It keeps the order of lengths, so each item stays in its bucket.
func applyQuadratic(items *Items, o *PackOptions) error {
	weighed := func(length uint32) uint32 {
		return uint32(min(uint64(length)+uint64(length)*uint64(length)/o.Quadratic, math.MaxUint32))
	}
	// A length that saturates is over any smaller budget, but a larger one or a bucket would take it for less than it is.
	if budget := o.lengthBudget(); len(items.Lengths) > 0 && (budget == 0 || budget >= math.MaxUint32) {
		if longest := slices.Max(items.Lengths); weighed(longest) == math.MaxUint32 {
			return fmt.Errorf("under a quadratic term of %d, a length of %d counts as more than the limit of %d: raise the term, or filter long utterances out",
				o.Quadratic, longest, uint32(math.MaxUint32))
		}
	}
	items.SortKeys = items.sortKeys()
	items.Lengths, o.Boundaries, o.Buckets = slices.Clone(items.Lengths), slices.Clone(o.Boundaries), slices.Clone(o.Buckets)
	for _, lengths := range [][]uint32{items.Lengths, o.Boundaries} {
		for i, length := range lengths {
			lengths[i] = weighed(length)
		}
	}
	for i := range o.Buckets {
		o.Buckets[i].MaxLength = weighed(o.Buckets[i].MaxLength)
	}
	return nil
}
