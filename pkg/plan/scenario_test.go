package plan_test

import (
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestAnyNumberOfRanksCoversTheEpoch(t *testing.T) {
	const n = 10007
	items, rules := uniform(n, second, 20*second), bySeconds(120)
	for _, world := range []int{1, 3, 8, 64} {
		var firstRank [2][]uint32
		for rules.Epoch = range 2 {
			o := ranks(world)
			o.From.Epoch = rules.Epoch
			all := takeAll(deal(t, pack(t, items, rules), o), o)
			wantEachOnce(t, all, n)
			for step := range slices.Chunk(all, world) {
				firstRank[rules.Epoch] = append(firstRank[rules.Epoch], step[0]...)
			}
			if world > 1 {
				slices.Sort(firstRank[rules.Epoch])
			}
		}
		if slices.Equal(firstRank[0], firstRank[1]) {
			t.Errorf("of %d ranks, rank 0 got the same items in both epochs", world)
		}
	}
}

func TestEvaluationCountsEachItemOnceOnAnyRanks(t *testing.T) {
	p := pack(t, readSpeech(101), options{Sort: plan.SortAuto, MaxPadded: 120 * second})
	for _, world := range []int{1, 8, 128} {
		s := deal(t, p, ranks(world))
		wantEachOnce(t, takeAll(s, ranks(world)), 101)
		if filler := s.Stats().Filler; filler != max(0, world-101) {
			t.Errorf("%d ranks got %d filler batches", world, filler)
		}
	}
}

func TestOutliersKeepToTheBudget(t *testing.T) {
	longClip := plan.Items{Lengths: slices.Repeat([]uint32{second}, 501)}
	longClip.Lengths[250] = 30 * second
	longText := plan.Items{Lengths: slices.Repeat([]uint32{5 * second}, 501), Labels: slices.Repeat([]uint32{20}, 501)}
	longText.Labels[250] = 2000
	rules := bySeconds(60)
	rules.MaxPaddedLabels = 2000
	for most, items := range map[int]plan.Items{2: longClip, 1: longText} {
		all := batchesOf(pack(t, items, rules))
		wantEachOnce(t, all, 501)
		for _, members := range all {
			if slices.Contains(members, 250) && len(members) > most {
				t.Errorf("the outlier is among %d rows, want at most %d", len(members), most)
			}
		}
	}
}

func TestChainedJobsEqualAnUnbrokenOne(t *testing.T) {
	items, o := readSpeech(5000), plan.DealOptions{Layout: plan.Layout{WorldSize: 4, Accumulate: 3}}
	s := deal(t, pack(t, items, bySeconds(120)), o)
	want, steps := takeAll(s, o), s.Steps()
	var got batches
	for job := range 5 {
		s := deal(t, pack(t, items, bySeconds(120)), o)
		taken, saved := take(s, o, steps*(job+1)/5-s.First())
		got, o.From = append(got, taken...), throughJSON(t, saved)
	}
	if !equalBatches(got, want) {
		t.Error("five chained jobs got other batches than one")
	}
}

func TestResumeOnOtherRanks(t *testing.T) {
	p := pack(t, readSpeech(5000), bySeconds(120))
	s := deal(t, p, ranks(8))
	seen, saved := take(s, ranks(8), 20)

	o := plan.DealOptions{Layout: plan.Layout{WorldSize: 4, Accumulate: 2}, From: saved}
	if resumed := deal(t, p, o); resumed.First() != 40 || !equalBatches(takeAll(resumed, o), takeAll(s, ranks(8))[len(seen):]) {
		t.Errorf("4 ranks × 2 resumed at step %d, or with other batches than 8 ranks", resumed.First())
	}
	o.Layout = ranks(3).Layout
	wantEachOnce(t, append(seen, takeAll(deal(t, p, o), o)...), 5000)
}

func TestReadSpeechPadsLittleAndKeepsRanksEven(t *testing.T) {
	for _, n := range []int{5000, 28539, 281241} {
		items := readSpeech(n)
		for _, rules := range []options{bySeconds(120), bySeconds(600), bySize(32)} {
			p := pack(t, items, rules)
			for _, world := range []int{8, 64} {
				stats := deal(t, p, ranks(world)).Stats()
				spread := stats.MaxSpread
				if rules.Size > 0 {
					// Batches of one size differ as their lengths do, and short ones are rare.
					spread = stats.Idle
				}
				if stats.Padding >= 0.02 || spread >= 0.05 && (rules.Size == 0 || p.Len() > 10*world) {
					t.Errorf("%d items, size %d, budget %d, %d ranks: %+v", n, rules.Size, rules.MaxPadded, world, stats)
				}
			}
		}
	}
	unshuffled := options{Sort: plan.SortAuto, MaxPadded: 120 * second}
	if stats := deal(t, pack(t, readSpeech(2703), unshuffled), ranks(8)).Stats(); stats.Padding >= 0.01 {
		t.Errorf("an unshuffled plan pads %.1f%%", 100*stats.Padding)
	}
}
