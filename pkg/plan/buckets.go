package plan

import (
	"cmp"
	"slices"
	"sort"
)

const maxBuckets = 4096

// Bucket is a size for batches of items up to a length and a number of labels.
type Bucket struct {
	// MaxLabels is no bound when it is 0.
	MaxLength, MaxLabels uint32
	Size                 int
}

// largestFirst lets the first bucket that holds an item be the one with the largest batches.
func largestFirst(buckets []Bucket) []Bucket {
	return slices.SortedStableFunc(slices.Values(buckets), func(a, b Bucket) int { return cmp.Compare(b.Size, a.Size) })
}

// bucketCount includes one for the items that are past all bounds.
func (o *PackOptions) bucketCount() int { return max(len(o.Buckets), len(o.Boundaries)) + 1 }

func (o *PackOptions) bucketOf(length, labels uint32) int {
	if len(o.Buckets) == 0 {
		return sort.Search(len(o.Boundaries), func(i int) bool { return o.Boundaries[i] > length })
	}
	for i, b := range o.Buckets {
		if length <= b.MaxLength && (b.MaxLabels == 0 || labels <= b.MaxLabels) {
			return i
		}
	}
	return len(o.Buckets)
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
