package plan

import (
	"fmt"
	"math"
	"slices"
)

// weigh gives items, and the bounds of buckets, their lengths under [PackOptions.Quadratic].
// It keeps the order of lengths, so each item stays in its bucket.
func weigh(items *Items, o *PackOptions) error {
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
