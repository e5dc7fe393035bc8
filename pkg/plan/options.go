package plan

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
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
	// ShardWindow keeps about this many of [Items.Shards] in use at a time. Shuffle
	// then draws their order, and all else is done for a few shards at a time.
	ShardWindow int

	// Size is the most rows in a batch.
	Size int
	// PerClass makes batches of Size / PerClass different [Items.Classes], with this many rows of each side by side,
	// whatever their lengths. What remains of a class takes the place of a whole share. As many batches have that
	// many classes as the items allow. The others come last, unless DropShort is set. No other limit may be.
	PerClass int
	// MaxPadded bounds rows × the longest length.
	MaxPadded uint64
	// MaxPaddedLabels bounds rows × the longest label.
	MaxPaddedLabels uint64
	// Quadratic is the length at which attention costs as much as the rest of a model.
	// All limits, and [Deal], then take a length n for n + n²/Quadratic.
	Quadratic uint64
	// Buckets take the place of Size. An item goes to the one that BucketRule
	// picks among those that hold it, and is oversize if there is none.
	Buckets    []Bucket
	BucketRule BucketRule
	// Packs lay several items in each row, and take the place of all other limits.
	Packs Packs
	// AllowOversize gives an item that exceeds a budget a batch of its own, where
	// Pack would return an [*OversizeError].
	AllowOversize bool

	Quirks
}

// Validate reports an option that is out of range or contradicts another.
func (o PackOptions) Validate() error {
	return errors.Join(o.validateCounts(), o.validateLimits(), o.validatePerClass(), o.validatePacks(), o.validateQuirks())
}

// allowOnly refuses any option beside the named ones, the first of which is at
// odds with it, and those of the draws. The only sort that it allows is the automatic one.
func (o *PackOptions) allowOnly(names ...string) error {
	if o.sorts() {
		return fmt.Errorf("%s does not work with the sort %q", names[0], o.Sort)
	}
	names = append(names, "Seed", "Epoch", "Shuffle", "Sort")
	options := reflect.ValueOf(*o)
	for _, field := range reflect.VisibleFields(options.Type()) {
		if !field.Anonymous && !slices.Contains(names, field.Name) && !options.FieldByIndex(field.Index).IsZero() {
			return fmt.Errorf("%s does not work with %s: remove one of them", names[0], field.Name)
		}
	}
	return nil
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
		{"number of rows of a class", o.PerClass, 0},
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

func (o *PackOptions) validateLimits() error {
	switch {
	case !o.sorts() && o.Sort != SortNone && o.Sort != SortAuto:
		return fmt.Errorf("unknown sort %q: use %s, %s or %s", o.Sort, SortAuto, SortAscending, SortDescending)
	case !o.hasSize() && !o.hasBudget() && !o.packs():
		return errors.New("nothing limits a batch: give it a size or a budget")
	case !slices.Contains([]BucketRule{"", BucketLargest, BucketFirst, BucketStrict}, o.BucketRule):
		return fmt.Errorf("unknown bucket rule %q: use %s, %s or %s", o.BucketRule, BucketLargest, BucketFirst, BucketStrict)
	case len(o.Buckets) > maxBuckets:
		return fmt.Errorf("%d buckets are over the limit of %d", len(o.Buckets), maxBuckets)
	case len(o.Buckets) > 0 && (o.Size > 0 || len(o.Boundaries) > 0 || len(o.BucketSizes) > 0 || o.MinSize > 1 || o.MergeLeftovers):
		return errors.New("buckets have their own bounds and sizes: remove the batch size, minimum size, boundaries and merging of leftovers")
	case slices.ContainsFunc(o.Buckets, func(b Bucket) bool { return b.Size < 1 }):
		return errors.New("the batch size of every bucket must be at least 1")
	}
	return nil
}

// sorts reports whether the items are in plain ascending or descending order.
func (o *PackOptions) sorts() bool { return o.Sort == SortAscending || o.Sort == SortDescending }

func (o *PackOptions) hasSize() bool {
	return o.Size > 0 || len(o.BucketSizes) > 0 || len(o.Buckets) > 0
}

func (o *PackOptions) hasBudget() bool {
	return o.MaxPadded|o.MaxPaddedLabels|o.MaxPaddedBoth|o.MaxTotal|o.MaxElements != 0
}

// lengthBudget is a bound on the sum of a batch's lengths, or 0.
func (o *PackOptions) lengthBudget() uint64 {
	return cmp.Or(o.MaxPadded, o.MaxTotal, o.MaxPaddedBoth)
}

// ordered reports whether this epoch's batches stay in the order in which they are cut.
func (o *PackOptions) ordered() bool {
	return !o.Shuffle && !o.ShuffleBatches || o.OrderedEpochs < 0 || o.Epoch < o.OrderedEpochs
}
