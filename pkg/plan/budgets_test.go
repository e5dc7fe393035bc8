package plan_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestAQuadraticTermMakesBatchesOfLongItemsSmaller(t *testing.T) {
	// Under a term of 10, a length of 10 counts as 20 and one of 30 as 120.
	items := lengths(10, 10, 10, 10, 10, 10, 10, 30, 30)
	packing := pack(t, items, plan.PackOptions{MaxPadded: 120, Quadratic: 10})
	if got, want := batchesOf(packing), (batches{{0, 1, 2, 3, 4, 5}, {6}, {7}, {8}}); !equalBatches(got, want) {
		t.Errorf("batches %v, want %v", got, want)
	}
	if stats := deal(t, packing, ranks(1)).Stats(); stats.Length != 130 || stats.Padded != 130 || items.Lengths[0] != 10 {
		t.Errorf("the statistics are not of the true lengths: %+v", stats)
	}
}

func TestRanksAreBalancedByTheQuadraticCost(t *testing.T) {
	items, options := uniform(20_000, second, 30*second), bySize(8)
	options.Quadratic = 15 * second
	if spread := deal(t, pack(t, items, options), ranks(4)).Stats().MeanSpread; spread == 0 || spread > 0.02 {
		t.Errorf("the spread is %v", spread)
	}
}

func TestAnItemGoesToTheLargestBucketThatHoldsIt(t *testing.T) {
	items := plan.Items{
		Lengths: []uint32{5, 5, 10, 11, 5, 5, 20, 5},
		Labels:  []uint32{3, 4, 3, 1, 9, 1, 9, 50},
	}
	options := plan.PackOptions{Buckets: []plan.Bucket{{MaxLength: 20, MaxLabels: 9, Size: 2}, {MaxLength: 10, MaxLabels: 3, Size: 3}}}
	_, err := plan.Pack(items, options)
	if got, ok := errors.AsType[*plan.OversizeError](err); !ok || got.Item != 7 || got.Budget != plan.BudgetBuckets {
		t.Fatalf("Pack = %v", err)
	}
	options.AllowOversize = true
	for _, options.Quadratic = range []uint64{0, 7} {
		if got, want := batchesOf(pack(t, items, options)), (batches{{1, 3}, {0, 2, 5}, {4, 6}, {7}}); !equalBatches(got, want) {
			t.Errorf("batches %v, want %v", got, want)
		}
	}
}

func TestALengthTooLongToWeighIsRefused(t *testing.T) {
	for _, options := range []plan.PackOptions{{MaxPadded: 1 << 34}, {Buckets: []plan.Bucket{{MaxLength: 1 << 17, Size: 2}}}} {
		options.Quadratic = 1
		if _, err := plan.Pack(lengths(1<<20, 1<<20), options); err == nil || !strings.Contains(err.Error(), "raise the term") {
			t.Errorf("Pack under %+v = %v", options, err)
		}
	}
}

func TestOversizeRefusesUnevenColumns(t *testing.T) {
	if _, err := plan.Oversize(plan.Items{Lengths: []uint32{1, 2}, Labels: []uint32{1}}, bySize(2)); err == nil {
		t.Error("no error")
	}
}
