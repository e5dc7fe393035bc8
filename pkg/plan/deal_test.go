package plan_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestLastStep(t *testing.T) {
	items := lengths(5, 5, 5, 5, 9, 9, 9, 9, 3, 2)
	for _, tt := range []struct {
		name  string
		world int
		last  plan.Last
		want  batches // nil is filler
	}{
		{"a whole step needs nothing", 3, plan.LastDrop, batches{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}}},
		{"split is the default", 2, "", batches{{0, 1, 2, 3}, {4, 5, 6, 7}, {8}, {9}}},
		{"fill", 2, plan.LastFill, batches{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}, nil}},
		{"drop", 2, plan.LastDrop, batches{{0, 1, 2, 3}, {4, 5, 6, 7}}},
		{"the dearest batch splits first", 4, plan.LastSplit, batches{{0, 1, 2, 3}, {4, 5}, {6, 7}, {8, 9}}},
		{"too few rows end in filler", 11, plan.LastSplit, batches{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}, nil}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			o := ranks(tt.world)
			o.Last = tt.last
			s := deal(t, pack(t, items, options{Size: 4}), o)
			if got := takeAll(s, o); !equalBatches(got, tt.want) {
				t.Errorf("batches = %v, want %v", got, tt.want)
			}
			if b := s.Batch(tt.world-1, s.Steps()-1); b.Filler && !slices.Equal(b.Items, []uint32{9}) {
				t.Errorf("filler = %v, want the shortest row", b.Items)
			}
		})
	}
}

func TestStats(t *testing.T) {
	items := lengths(4, 2, 2, 2, 6, 1, 7, 7)
	items.Omit = []bool{5: true, 7: false}
	o := ranks(2)
	got := deal(t, pack(t, items, options{Size: 2, MaxBatches: 3}), o).Stats()
	want := plan.Stats{
		Batches: 3, Rows: 5, Filler: 1, UnbatchedRows: 2, OmittedRows: 1,
		Length: 16, Padded: 18, Padding: 2.0 / 18, MeanSpread: 0.5, MaxSpread: 0.5, Idle: 0.25,
	}
	if got != want {
		t.Errorf("Stats() = %+v, want %+v", got, want)
	}
}

func TestAnEpochWithoutStepsSaysWhy(t *testing.T) {
	o := ranks(4)
	o.Last = plan.LastDrop
	for text, p := range map[string]*plan.Packing{
		"has no utterances":              pack(t, lengths(), options{Size: 2}),
		"2 batches are fewer than the 4": pack(t, lengths(1, 2, 3), options{Size: 2}),
		"do not fill a batch":            pack(t, lengths(1), options{Size: 2, DropShort: true}),
		"removed after planning":         pack(t, plan.Items{Lengths: []uint32{1}, Omit: []bool{true}}, options{Size: 2}),
	} {
		_, err := plan.Deal(p, o)
		wantError(t, err, text)
		if !errors.Is(err, plan.ErrNoSteps) {
			t.Errorf("%v does not wrap ErrNoSteps", err)
		}
	}
}

func TestDealRefusesBadOptions(t *testing.T) {
	p := pack(t, uniform(10, 1, 9), options{Size: 1})
	saved := func(segments ...plan.Segment) plan.Checkpoint {
		c := plan.Start("job", 0)
		c.Segments = segments
		return c
	}
	for _, tt := range []struct {
		text    string
		options plan.DealOptions
	}{
		{"world size is -1", ranks(-1)},
		{"product at most", plan.DealOptions{Layout: plan.Layout{WorldSize: math.MaxInt, Accumulate: math.MaxInt}}},
		{`"pad"`, plan.DealOptions{Last: "pad"}},
		{"is in epoch 1", plan.DealOptions{From: plan.Checkpoint{Epoch: 1}}},
		{"damaged", plan.DealOptions{From: saved(plan.Segment{})}},
		{"past the end", plan.DealOptions{From: saved(plan.Segment{Batches: 1, Steps: 11})}},
		{"past the end", plan.DealOptions{From: saved(plan.Segment{Batches: 4, Steps: 4})}},
		{"past the end", plan.DealOptions{From: saved(plan.Segment{Batches: 4, Steps: 3}, plan.Segment{Batches: 1, Steps: 1})}},
		{"inside an optimizer step", plan.DealOptions{
			Layout: plan.Layout{WorldSize: 4, Accumulate: 1}, From: saved().Advance(plan.Layout{WorldSize: 2, Accumulate: 2}),
		}},
	} {
		_, err := plan.Deal(p, tt.options)
		wantError(t, err, tt.text)
	}
}

// longEpoch has one item a batch, and enough batches for several runs on 2 or 3 ranks.
func longEpoch(t *testing.T) (p *plan.Packing, n int) {
	n = 20001
	return pack(t, readSpeech(n), options{Shuffle: true, Size: 1}), n
}

func TestRegroupingStaysNearThePackedOrder(t *testing.T) {
	p, n := longEpoch(t)
	packedAt := make([]int, n)
	for i, members := range batchesOf(p) {
		packedAt[members[0]] = i
	}
	lengths := readSpeech(n).Lengths
	all := takeAll(deal(t, p, ranks(2)), ranks(2))
	rises, firstRankDearer := 0, 0
	for i, members := range all[:n] {
		if moved := packedAt[members[0]] - i; max(moved, -moved) >= 2*2048 {
			t.Fatalf("batch %d moved by %d", i, moved)
		}
		if i%2 == 1 && i > 1 && lengths[members[0]] > lengths[all[i-2][0]] {
			rises++
		}
		if i%2 == 1 && lengths[members[0]] < lengths[all[i-1][0]] {
			firstRankDearer++
		}
	}
	for name, count := range map[string]int{"cost rose": rises, "rank 0 had the dearer batch": firstRankDearer} {
		if share := float64(count) / float64(n/2); math.Abs(share-0.5) > 0.02 {
			t.Errorf("%s in %.0f%% of the steps, want half", name, 100*share)
		}
	}
}

func TestResumeAcrossRuns(t *testing.T) {
	p, n := longEpoch(t)
	for _, last := range []plan.Last{plan.LastSplit, plan.LastDrop} {
		// With 2 ranks the first run ends after step 1999.
		for _, steps := range []int{1, 1999, 2000, 2001, 4500} {
			var seen batches
			o := plan.DealOptions{Last: last}
			for _, world := range []int{2, 1, 3, 7} {
				o.Layout = ranks(world).Layout
				s := deal(t, p, o)
				unbroken := takeAll(s, o)
				var taken batches
				taken, o.From = take(s, o, min(steps, s.Steps()-s.First()))
				seen = append(seen, taken...)
				if !equalBatches(takeAll(deal(t, p, o), o), unbroken[len(taken):]) {
					t.Fatalf("resuming at %+v changed the batches", o.From)
				}
			}
			s := deal(t, p, o)
			wantEachOnce(t, slices.Concat(seen, takeAll(s, o), batches{s.Dropped()}), n)
		}
	}
}
