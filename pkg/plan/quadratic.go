package plan

import (
	"math"
	"slices"
)

// weigh gives items, and the bounds of buckets, their lengths under [PackOptions.Quadratic].
// It keeps the order of lengths, so each item stays in its bucket.
func weigh(items *Items, o *PackOptions) {
	weighed := func(length uint32) uint32 {
		return uint32(min(uint64(length)+uint64(length)*uint64(length)/o.Quadratic, math.MaxUint32))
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
}
