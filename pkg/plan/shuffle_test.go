package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// outcomes counts the different plans of many epochs.
func outcomes(t *testing.T, items plan.Items, o options, epochs int) map[string]int {
	counts := map[string]int{}
	for o.Epoch = range epochs {
		counts[fmt.Sprint(batchesOf(pack(t, items, o)))]++
	}
	return counts
}

func TestShufflesAreUniformWithinTheirBounds(t *testing.T) {
	const each = 400
	for _, tt := range []struct {
		name    string
		items   plan.Items
		options options
		want    []string
	}{
		{
			"items", lengths(1, 2, 3), options{Shuffle: true, Size: 3},
			[]string{"[[0 1 2]]", "[[0 2 1]]", "[[1 0 2]]", "[[1 2 0]]", "[[2 0 1]]", "[[2 1 0]]"},
		},
		{
			"items inside their pass", plan.Items{Lengths: []uint32{1, 2, 1, 2}, PassStarts: []int{2}}, options{Shuffle: true, Size: 4},
			[]string{"[[0 1 2 3]]", "[[1 0 2 3]]", "[[0 1 3 2]]", "[[1 0 3 2]]"},
		},
		{
			// The buckets are (9, 14] and (14, 19].
			"items inside buckets closed at the top", lengths(15, 14, 10, 18),
			options{Sort: plan.SortAscending, ShuffleWithin: plan.EqualBuckets{Count: 2, Min: 10, Max: 18}, Size: 4},
			[]string{"[[2 1 0 3]]", "[[1 2 0 3]]", "[[2 1 3 0]]", "[[1 2 3 0]]"},
		},
		{
			"fixed batches, across groups", plan.Items{Lengths: []uint32{1, 2, 3}, Groups: []uint32{0, 0, 1}},
			options{Sort: plan.SortDescending, Size: 2, ShuffleBatches: true},
			[]string{"[[1 0] [2]]", "[[2] [1 0]]"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := outcomes(t, tt.items, tt.options, each*len(tt.want))
			for _, outcome := range tt.want {
				if n := got[outcome]; len(got) != len(tt.want) || n < each*0.8 || n > each*1.2 {
					t.Fatalf("outcomes = %v, want about %d of each of %v", got, each, tt.want)
				}
			}
		})
	}
}

func TestOrderedEpochsKeepTheBatchesAsCut(t *testing.T) {
	items := uniform(100, 1, 1000)
	o := options{Sort: plan.SortAscending, Size: 5}
	asCut := batchesOf(pack(t, items, o))
	o.ShuffleBatches = true
	for epochs, want := range map[int][]bool{0: {false, false, false}, 2: {true, true, false}, -1: {true, true, true}} {
		for epoch, ordered := range want {
			o.OrderedEpochs, o.Epoch = epochs, epoch
			p, dealing := pack(t, items, o), ranks(4)
			dealing.From.Epoch = epoch
			if kept := equalBatches(takeAll(deal(t, p, dealing), dealing), asCut); kept != ordered {
				t.Errorf("OrderedEpochs %d, epoch %d: kept the order = %v", epochs, epoch, kept)
			}
		}
	}
}

func TestAutomaticBatchesChangeTheirMembers(t *testing.T) {
	for _, n := range []int{96, 3000, 28539} {
		for _, o := range []options{bySeconds(120), bySeconds(600), bySize(8), bySize(32)} {
			first := pack(t, readSpeech(n), o)
			o.Epoch++
			if shared := sharedBatches(first, pack(t, readSpeech(n), o)); shared > 0.35 {
				t.Errorf("%d items, size %d, budget %d: %.0f%% of the batches came again", n, o.Size, o.MaxPadded, 100*shared)
			}
		}
	}
}

func TestDroppingSparesNoItemAndDoomsNone(t *testing.T) {
	const n, epochs = 47, 300
	items, o := uniform(n, second, 20*second), bySize(4)
	o.DropShort = true
	delivered := make([]int, n)
	for o.Epoch = range epochs {
		dealing := ranks(3)
		dealing.Last, dealing.From.Epoch = plan.LastDrop, o.Epoch
		s := deal(t, pack(t, items, o), dealing)
		if stats := s.Stats(); stats.UnbatchedRows != 3 || stats.DroppedRows != 8 {
			t.Fatalf("Stats() = %+v, want 3 rows in no batch and 8 in 2 dropped ones", stats)
		}
		for _, item := range slices.Concat(takeAll(s, dealing)...) {
			delivered[item]++
		}
	}
	const expected = epochs * 36 / n
	if least, most := slices.Min(delivered), slices.Max(delivered); least < expected-30 || most > expected+30 {
		t.Errorf("items came %d to %d times, want about %d", least, most, expected)
	}
}
