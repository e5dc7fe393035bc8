package plan_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

type options = plan.PackOptions

var ruleTests = []struct {
	name    string
	items   plan.Items
	options options
	want    batches
}{
	{"no items make no batches", lengths(), options{Shuffle: true, Sort: plan.SortAuto, Size: 2}, batches{}},
	{"a size keeps the order and a short last batch", lengths(5, 1, 4, 2, 3), options{Size: 2}, batches{{0, 1}, {2, 3}, {4}}},
	{"a short last batch can be dropped", lengths(5, 1, 4, 2, 3), options{Size: 2, DropShort: true}, batches{{0, 1}, {2, 3}}},
	{"a full last batch is not dropped", lengths(5, 1, 4, 2), options{Size: 2, DropShort: true}, batches{{0, 1}, {2, 3}}},
	{
		"runs sort apart and stably, and batches cross them", lengths(5, 1, 5, 9, 2, 2, 0),
		options{Sort: plan.SortAscending, SortRun: 3, Size: 2}, batches{{1, 0}, {2, 4}, {5, 3}, {6}},
	},
	{"descending ties keep their order", lengths(1, 7, 1, 7), options{Sort: plan.SortDescending, Size: 4}, batches{{1, 3, 0, 2}}},
	{
		"sort keys break ties of lengths", plan.Items{Lengths: []uint32{4, 4, 4}, SortKeys: []uint32{42, 49, 40}},
		options{Sort: plan.SortDescending, Size: 3}, batches{{1, 0, 2}},
	},
	{
		"automatic buckets sort each pass when nothing is shuffled", plan.Items{Lengths: []uint32{3, 1, 2, 3, 1, 2}, PassStarts: []int{0, 3}},
		options{Sort: plan.SortAuto, Size: 2}, batches{{1, 2}, {0}, {4, 5}, {3}},
	},
	{"a padded budget may be met exactly", lengths(2, 4, 4, 1, 7, 5), options{MaxPadded: 12}, batches{{0, 1, 2}, {3}, {4}, {5}}},
	{"an oversize item goes alone", lengths(13, 1, 1, 13, 0), options{MaxPadded: 12, AllowOversize: true}, batches{{0}, {1, 2}, {3}, {4}}},
	{"a total counts no padding", lengths(1, 1, 10, 6, 7), options{MaxTotal: 12}, batches{{0, 1, 2}, {3}, {4}}},
	{"empty items cost nothing", lengths(0, 0, 0, 2), options{MaxPadded: 2}, batches{{0, 1, 2}, {3}}},
	{
		"the largest lengths do not overflow", lengths(math.MaxUint32, math.MaxUint32, math.MaxUint32),
		options{MaxPadded: 2 * math.MaxUint32}, batches{{0, 1}, {2}},
	},
	{
		"a boundary belongs to the upper bucket, which leaves when full", lengths(9, 10, 3, 20, 19, 4, 5, 12),
		options{Boundaries: []uint32{10, 20}, BucketSizes: []int{3, 2, 1}}, batches{{3}, {1, 4}, {0, 2, 5}, {6}, {7}},
	},
	{
		"part-filled buckets can be dropped", lengths(1, 10, 10, 10),
		options{Boundaries: []uint32{10}, Size: 2, DropShort: true}, batches{{1, 2}},
	},
	{
		"a bucket leaves before it overflows, and leftovers are cut again", lengths(9, 2, 8, 7, 5, 3),
		options{Boundaries: []uint32{4, 7}, MaxPadded: 17, MergeLeftovers: true}, batches{{0}, {1, 5, 4}, {2, 3}},
	},
	{
		"merged leftovers mix buckets", lengths(8, 2, 5),
		options{Boundaries: []uint32{4, 7}, MaxPadded: 16, MergeLeftovers: true}, batches{{1, 2}, {0}},
	},
	{
		"groups come in order of first appearance", plan.Items{Lengths: []uint32{1, 2, 3, 4, 5}, Groups: []uint32{7, 0, 7, 0, 7}},
		options{Sort: plan.SortDescending, Size: 2}, batches{{4, 2}, {0}, {3, 1}},
	},
	{
		"a size shrinks by the first item's length or labels",
		plan.Items{Lengths: []uint32{30, 10, 99, 9, 9, 9, 9, 9, 9}, Labels: []uint32{0, 0, 0, 5, 0, 4, 0, 0, 0}},
		options{Size: 4, ShrinkLength: 10, ShrinkLabels: 5}, batches{{0}, {1, 2}, {3, 4}, {5, 6, 7, 8}},
	},
	{
		"a size shrinks no further than the minimum, and the last batch stays short", lengths(90, 90, 90, 90, 90),
		options{Size: 4, ShrinkLength: 10, MinSize: 2}, batches{{0, 1}, {2, 3}, {4}},
	},
	{
		"elements price a batch by its newest row and the first item's widths",
		plan.Items{
			Lengths: []uint32{4, 10, 5, 3, 3}, Labels: []uint32{1, 2, 1, 1, 1},
			Widths: []uint32{9, 2, 9, 9, 9}, LabelWidths: []uint32{9, 3, 9, 9, 9},
		},
		options{Sort: plan.SortDescending, MaxElements: 43}, batches{{1, 2, 0}, {3, 4}},
	},
	{"elements met exactly close the batch", lengths(6, 6, 1, 1), options{MaxElements: 12}, batches{{0, 1}, {2, 3}}},
	{"elements take the minimum, then stop", lengths(20, 1, 1, 1, 1), options{MaxElements: 12, MinSize: 2}, batches{{0, 1}, {2, 3, 4}}},
	{"elements refuse no item", lengths(20, 20), options{MaxElements: 12}, batches{{0}, {1}}},
	{
		"each of three budgets closes a batch",
		plan.Items{Lengths: []uint32{6, 1, 1, 1, 5, 5, 5}, Labels: []uint32{0, 0, 4, 0, 3, 1, 1}},
		options{MaxPadded: 12, MaxPaddedLabels: 8, MaxPaddedBoth: 15}, batches{{0, 1}, {2, 3}, {4}, {5, 6}},
	},
	{
		"a short batch borrows from the front of the reversed one before", lengths(1, 2, 3, 4, 9),
		options{MaxPadded: 16, MinSize: 2, ReverseRows: true}, batches{{2, 1, 0}, {4, 3}},
	},
	{"borrowing repeats backwards", lengths(1, 1, 4, 6, 6, 12), options{MaxPadded: 12, MinSize: 2}, batches{{1, 2}, {4, 0}, {5, 3}}},
	{"a first batch left short joins the second", lengths(6, 6, 12), options{MaxPadded: 12, MinSize: 2}, batches{{2, 0, 1}}},
	{"a short first batch joins the next", lengths(12, 6, 6), options{MaxPadded: 12, MinSize: 2}, batches{{1, 2, 0}}},
	{
		"a group's only batch stays short", plan.Items{Lengths: []uint32{1, 1, 1, 1}, Groups: []uint32{0, 0, 0, 1}},
		options{MaxPadded: 12, MinSize: 2}, batches{{0, 1, 2}, {3}},
	},
	{
		"omitted rows go after the first batches are kept",
		plan.Items{Lengths: make([]uint32, 8), Omit: []bool{true, false, true, true, false, false, false, false}},
		options{Size: 2, MaxBatches: 3}, batches{{1}, {4, 5}},
	},
}

func TestRules(t *testing.T) {
	for _, tt := range ruleTests {
		t.Run(tt.name, func(t *testing.T) {
			if got := batchesOf(pack(t, tt.items, tt.options)); !equalBatches(got, tt.want) {
				t.Errorf("batches = %v, want %v", got, tt.want)
			}
		})
	}
}

func TestOversizeNamesTheItemAndTheBudget(t *testing.T) {
	items := plan.Items{Lengths: []uint32{1, 9, 2}, Labels: []uint32{1, 1, 9}}
	for _, tt := range []struct {
		options options
		want    plan.OversizeError
	}{
		{options{MaxPadded: 8}, plan.OversizeError{Item: 1, Budget: plan.BudgetPadded, Needs: 9, Limit: 8}},
		{options{MaxTotal: 8}, plan.OversizeError{Item: 1, Budget: plan.BudgetTotal, Needs: 9, Limit: 8}},
		{options{MaxPaddedLabels: 8}, plan.OversizeError{Item: 2, Budget: plan.BudgetPaddedLabels, Needs: 9, Limit: 8}},
		{options{MaxPaddedBoth: 10}, plan.OversizeError{Item: 2, Budget: plan.BudgetPaddedBoth, Needs: 11, Limit: 10}},
	} {
		_, err := plan.Pack(items, tt.options)
		if got, ok := errors.AsType[*plan.OversizeError](err); !ok || *got != tt.want {
			t.Errorf("Pack = %v, want %v", err, &tt.want)
		}
		if got, err := plan.Oversize(items, tt.options); err != nil || !slices.Equal(got, []plan.OversizeError{tt.want}) {
			t.Errorf("Oversize() = %v, want item %d", got, tt.want.Item)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one that says %q", err, text)
	}
}

func TestPackRefusesBadInput(t *testing.T) {
	for text, o := range map[string]options{
		"nothing limits":         {},
		"batch size is -1":       {Size: -1},
		"epoch is -1":            {Size: 1, Epoch: -1},
		"ordered epochs is -2":   {Size: 1, OrderedEpochs: -2},
		`unknown sort "up"`:      {Size: 1, Sort: "up"},
		"in runs needs":          {Size: 1, SortRun: 5},
		"inside buckets needs":   {Size: 1, ShuffleWithin: plan.EqualBuckets{Count: 2}},
		"above their end":        {Size: 1, Sort: plan.SortAscending, ShuffleWithin: plan.EqualBuckets{Count: 2, Min: 3}},
		"must not be negative":   {Size: 1, ShrinkLength: math.NaN()},
		"needs a batch size":     {MaxPadded: 9, ShrinkLength: 3},
		"only under a fixed":     {MaxPadded: 9, DropShort: true},
		"must ascend":            {Size: 1, Boundaries: []uint32{2, 1}},
		"minimum batch size":     {Size: 1, Boundaries: []uint32{1}, MinSize: 2},
		"need 2 batch sizes":     {Boundaries: []uint32{1}, BucketSizes: []int{1}},
		"must be at least 1":     {BucketSizes: []int{0}},
		"each bucket, not both":  {Size: 1, BucketSizes: []int{1}},
		"sizes cannot be merged": {BucketSizes: []int{1}, MergeLeftovers: true},
	} {
		_, err := plan.Pack(lengths(1), o)
		wantError(t, err, text)
	}
	for text, items := range map[string]plan.Items{
		"another column": {Lengths: []uint32{1, 2}, Labels: []uint32{1}},
		"passes":         {Lengths: []uint32{1, 2}, PassStarts: []int{3}},
	} {
		_, err := plan.Pack(items, options{Size: 1})
		wantError(t, err, text)
	}
}
