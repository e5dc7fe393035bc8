package plan_test

import (
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Saved checkpoints point into these plans: if one changes, Version must rise.
func TestPlansOfThisVersionStayTheSame(t *testing.T) {
	if plan.Version != 1 {
		t.Fatal("record the digests of the new version")
	}
	within := plan.EqualBuckets{Count: 1000, Min: second, Max: 16 * second}
	from := plan.Start("", 3)
	from.Segments = []plan.Segment{{Batches: 2, Steps: 300}}
	for _, tt := range []struct {
		rules             options
		last              plan.Last
		packing, schedule string
	}{
		{bySeconds(120), plan.LastSplit, "666041513e72b796", "1aac455b078e74b2"},
		{options{Shuffle: true, Sort: plan.SortAuto, Size: 3, DropShort: true}, plan.LastDrop, "652fba51c1fc465e", "6bfc8883d324dac8"},
		{options{Shuffle: true, Sort: plan.SortAscending, SortRun: 500, Size: 16}, plan.LastFill, "e57ead23d9189c2b", "24b722211a124863"},
		{options{Sort: plan.SortAscending, ShuffleWithin: within, MaxTotal: 90 * second, ShuffleBatches: true}, plan.LastSplit, "71255e63e669d36e", "821dfa97d02dc667"},
		{options{Shuffle: true, Boundaries: []uint32{5 * second, 13 * second}, MaxPadded: 90 * second, MergeLeftovers: true}, plan.LastSplit, "c60d2e38257dde41", "4b12898b30802647"},
		{options{Sort: plan.SortDescending, MaxElements: 90 * second, MinSize: 8}, plan.LastSplit, "02378b909ab6bbcd", "bfdc789561fcc377"},
	} {
		tt.rules.Seed, tt.rules.Epoch = 7, from.Epoch
		p := pack(t, readSpeech(20000), tt.rules)
		s := deal(t, p, plan.DealOptions{Layout: plan.Layout{WorldSize: 7}, From: from, Last: tt.last})
		if packing, schedule := p.Digest()[:16], s.Digest()[:16]; packing != tt.packing || schedule != tt.schedule {
			t.Errorf("digests = %s %s, want %s %s", packing, schedule, tt.packing, tt.schedule)
		}
	}
}
