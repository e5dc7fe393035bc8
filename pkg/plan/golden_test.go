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
	buckets := []plan.Bucket{{MaxLength: 8 * second, MaxLabels: 40, Size: 20}, {MaxLength: 16 * second, Size: 8}}
	items := readSpeech(20000)
	for i := range uint32(len(items.Lengths)) {
		items.Classes, items.Audio = append(items.Classes, i*i%701), append(items.Audio, i%7)
		items.Shards = append(items.Shards, i/500)
	}
	from := plan.Start("", 3)
	from.Segments = []plan.Segment{{Batches: 2, Steps: 300}}
	for _, tt := range []struct {
		rules  options
		last   plan.Last
		digest string
	}{
		{bySeconds(120), plan.LastSplit, "1aac455b078e74b2"},
		{options{Shuffle: true, Sort: plan.SortAuto, Size: 3, DropShort: true}, plan.LastDrop, "6bfc8883d324dac8"},
		{options{Shuffle: true, Sort: plan.SortAscending, SortRun: 500, Size: 16}, plan.LastFill, "24b722211a124863"},
		{options{Sort: plan.SortAscending, ShuffleWithin: within, MaxTotal: 90 * second, ShuffleBatches: true}, plan.LastSplit, "821dfa97d02dc667"},
		{options{Shuffle: true, Boundaries: []uint32{5 * second, 13 * second}, MaxPadded: 90 * second, MergeLeftovers: true}, plan.LastSplit, "4b12898b30802647"},
		{options{Sort: plan.SortDescending, MaxElements: 90 * second, MinSize: 8}, plan.LastSplit, "bfdc789561fcc377"},
		{options{Shuffle: true, Sort: plan.SortAuto, MaxPadded: 120 * second, ShardWindow: 8}, plan.LastSplit, "f969f8f370862dd6"},
		{options{Shuffle: true, Sort: plan.SortAuto, Buckets: buckets, Quadratic: 15 * second}, plan.LastSplit, "9f96fbd8eb982fbf"},
		{perClass(16, 4), plan.LastSplit, "512b8d5e8de89d05"},
		{options{Shuffle: true, Packs: plan.Packs{Length: 60 * second, Rows: 2, MaxAudio: 36}}, plan.LastSplit, "79ae44746a870b7e"},
	} {
		tt.rules.Seed, tt.rules.Epoch = 7, from.Epoch
		if tt.rules.Buckets != nil {
			items.Labels = uniform(len(items.Lengths), 1, 80).Lengths
		}
		p := pack(t, items, tt.rules)
		s := deal(t, p, plan.DealOptions{Layout: plan.Layout{WorldSize: 7}, From: from, Last: tt.last})
		if digest := s.Digest()[:16]; digest != tt.digest {
			t.Errorf("digest = %s, want %s", digest, tt.digest)
		}
	}
}
