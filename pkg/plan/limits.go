package plan

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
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

// Oversize lists the items that fit in no batch. It refuses the items and options that [Pack] finds invalid.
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
			budget, needs, limit := load{}.with(uint64(length), label).exceeded(o)
			if len(o.Buckets) > 0 && o.bucketOf(length, uint32(label)) == len(o.Buckets) {
				budget, needs, limit = BudgetBuckets, 0, 0
			}
			if budget != "" && !yield(OversizeError{Item: i, Budget: budget, Needs: needs, Limit: limit}) {
				return
			}
		}
	}
}

// load is what the budgets see of a batch. Products of its fields fit in 64
// bits, as rows stay under 2^31 and lengths under 2^32.
type load struct {
	rows, longest, longestLabel, total uint64
}

func (l load) with(length, label uint64) load {
	return load{l.rows + 1, max(l.longest, length), max(l.longestLabel, label), l.total + length}
}

// exceeded returns the first budget that l is over, or an empty name.
func (l load) exceeded(o *PackOptions) (budget Budget, needs, limit uint64) {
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

// rule applies the limits to the batches of one group.
type rule struct {
	options           *PackOptions
	width, labelWidth uint64
}

// openBatch is a batch that is being filled.
type openBatch struct {
	load
	size uint64 // The rows at which it is full.
}

func (b *openBatch) full() bool {
	return b.rows > 0 && b.rows >= b.size
}

// add puts a row into b unless a budget refuses it. An empty batch takes any row.
func (r *rule) add(b *openBatch, row row, bucket int) bool {
	o := r.options
	length, label := uint64(row.length), uint64(row.label)
	next := b.with(length, label)
	if b.rows == 0 {
		b.size = r.size(length, label, bucket)
	} else if budget, _, _ := next.exceeded(o); budget != "" {
		return false
	}
	if o.MaxElements > 0 {
		least := uint64(max(o.MinSize, 1))
		elements := r.elements(next, length)
		if elements > o.MaxElements && b.rows >= least {
			return false
		}
		if elements >= o.MaxElements {
			b.size = max(next.rows, least)
		}
	}
	b.load = next
	return true
}

// size is the most rows in a batch that starts with the given item.
func (r *rule) size(length, label uint64, bucket int) uint64 {
	o := r.options
	size := o.sizeOf(bucket)
	if size == 0 {
		return math.MaxUint64
	}
	size /= 1 + max(timesOver(length, o.ShrinkLength), timesOver(label, o.ShrinkLabels))
	return uint64(max(size, o.MinSize, 1))
}

func timesOver(length uint64, unit float64) int {
	if unit == 0 {
		return 0
	}
	return int(min(float64(length)/unit, MaxItems-1))
}

// elements prices a batch for MaxElements, and saturates.
func (r *rule) elements(l load, newest uint64) uint64 {
	row, carry := bits.Add64(newest*r.width, l.longestLabel*r.labelWidth, 0)
	high, elements := bits.Mul64(row, l.rows)
	if carry|high != 0 {
		return math.MaxUint64
	}
	return elements
}
