package plan_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func drawItems(t *rapid.T) plan.Items {
	n := rapid.IntRange(1, 300).Draw(t, "items")
	column := func(name string, top uint32) []uint32 {
		return rapid.SliceOfN(rapid.Uint32Range(0, top), n, n).Draw(t, name)
	}
	items := plan.Items{Lengths: column("lengths", 100), Labels: column("labels", 20)}
	if rapid.Bool().Draw(t, "grouped") {
		items.Groups = column("groups", 3)
	}
	items.PassStarts = rapid.SliceOfN(rapid.IntRange(0, n), 0, 3).Draw(t, "passes")
	slices.Sort(items.PassStarts)
	return items
}

// drawOptions draws rules that keep every item and every limit.
func drawOptions(t *rapid.T) plan.PackOptions {
	budget := func(name string, least uint64) uint64 {
		return rapid.OneOf(rapid.Just[uint64](0), rapid.Uint64Range(least, 8*least)).Draw(t, name)
	}
	o := plan.PackOptions{
		Seed:            rapid.Uint64().Draw(t, "seed"),
		Epoch:           rapid.IntRange(0, 3).Draw(t, "epoch"),
		Shuffle:         rapid.Bool().Draw(t, "shuffle"),
		Sort:            rapid.SampledFrom([]plan.Sort{plan.SortAuto, plan.SortNone, plan.SortAscending, plan.SortDescending}).Draw(t, "sort"),
		Size:            rapid.IntRange(0, 12).Draw(t, "size"),
		MaxPadded:       budget("padded", 100),
		MaxPaddedLabels: budget("labels", 20),
		MaxPaddedBoth:   budget("both", 120),
		MaxTotal:        budget("total", 100),
		ReverseRows:     rapid.Bool().Draw(t, "reverse"),
		Boundaries:      rapid.SliceOfN(rapid.Uint32Range(0, 100), 0, 3).Draw(t, "boundaries"),
		MergeLeftovers:  rapid.Bool().Draw(t, "merge"),
		ShuffleBatches:  rapid.Bool().Draw(t, "shuffle batches"),
	}
	slices.Sort(o.Boundaries)
	if o.Sort == plan.SortAscending || o.Sort == plan.SortDescending {
		o.SortRun = rapid.IntRange(0, 100).Draw(t, "run")
		o.ShuffleWithin = plan.EqualBuckets{Count: rapid.IntRange(0, 9).Draw(t, "within"), Min: 10, Max: 90}
	}
	if o.Validate() != nil {
		o.Size = 3
	}
	return o
}

func drawLayout(t *rapid.T) plan.Layout {
	return plan.Layout{WorldSize: rapid.IntRange(1, 9).Draw(t, "ranks"), Accumulate: rapid.IntRange(1, 3).Draw(t, "accumulate")}
}

func drawLast(t *rapid.T) plan.Last {
	return rapid.SampledFrom([]plan.Last{plan.LastSplit, plan.LastFill, plan.LastDrop}).Draw(t, "last")
}

// drawEpoch draws a plan that has a step.
func drawEpoch(t *rapid.T, p *plan.Packing, epoch int) (*plan.Schedule, plan.DealOptions) {
	o := plan.DealOptions{Layout: drawLayout(t), Last: drawLast(t), From: plan.Checkpoint{Epoch: epoch}}
	if o.Last == plan.LastDrop && p.Len() < o.Layout.WorldSize*o.Layout.Accumulate {
		if _, err := plan.Deal(p, o); !errors.Is(err, plan.ErrNoSteps) {
			t.Fatalf("Deal of %d batches = %v, want ErrNoSteps", p.Len(), err)
		}
		o.Last = plan.LastSplit
	}
	return deal(t, p, o), o
}

func wantLimitsHeld(t *rapid.T, items plan.Items, o plan.PackOptions, members []uint32) {
	var longest, longestLabel, total uint64
	for _, item := range members {
		longest = max(longest, uint64(items.Lengths[item]))
		longestLabel = max(longestLabel, uint64(items.Labels[item]))
		total += uint64(items.Lengths[item])
		if items.Groups != nil && items.Groups[item] != items.Groups[members[0]] {
			t.Fatalf("batch %v mixes groups", members)
		}
	}
	rows := uint64(len(members))
	for _, pair := range [][2]uint64{
		{rows, uint64(o.Size)},
		{rows * longest, o.MaxPadded},
		{rows * longestLabel, o.MaxPaddedLabels},
		{rows * (longest + longestLabel), o.MaxPaddedBoth},
		{total, o.MaxTotal},
	} {
		if used, limit := pair[0], pair[1]; limit > 0 && used > limit {
			t.Fatalf("batch %v uses %d of %d", members, used, limit)
		}
	}
}

func TestEachItemComesOnceWithinTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items, rules := drawItems(t), drawOptions(t)
		s, o := drawEpoch(t, pack(t, items, rules), rules.Epoch)
		all := takeAll(s, o)
		wantEachOnce(t, append(all, s.Dropped()), len(items.Lengths))
		if s.First() != 0 || s.Steps() == 0 || s.Steps()%o.Layout.Accumulate != 0 {
			t.Fatalf("steps run from %d to %d", s.First(), s.Steps())
		}
		filler := 0
		for i, members := range all {
			b := s.Batch(i%o.Layout.WorldSize, i/o.Layout.WorldSize)
			if len(b.Items) == 0 || b.Filler && len(b.Items) != 1 {
				t.Fatalf("batch %d is %+v", i, b)
			}
			if b.Filler {
				filler++
			}
			wantLimitsHeld(t, items, rules, members)
		}
		size := o.Layout.WorldSize * o.Layout.Accumulate
		if lastRows := len(slices.Concat(all[len(all)-size:]...)); o.Last != plan.LastFill && filler != max(0, size-lastRows) {
			t.Fatalf("%d filler batches, with %d rows for a last step of %d", filler, lastRows, size)
		}
		stats := s.Stats()
		if stats.Filler != filler || stats.Batches != len(all)-filler || stats.Rows+stats.DroppedRows != len(items.Lengths) {
			t.Fatalf("Stats() = %+v for %d batches, %d of them filler", stats, len(all), filler)
		}
	})
}

func TestEqualInputsGiveEqualOptimizerSteps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items, rules := drawItems(t), drawOptions(t)
		s, o := drawEpoch(t, pack(t, items, rules), rules.Epoch)
		swapped := o
		swapped.Layout = plan.Layout{WorldSize: o.Layout.Accumulate, Accumulate: o.Layout.WorldSize}
		again := deal(t, pack(t, items, rules), swapped)
		if !equalBatches(takeAll(s, o), takeAll(again, swapped)) || s.Digest() != again.Digest() {
			t.Fatalf("%+v and %+v got different batches", o.Layout, swapped.Layout)
		}
	})
}

func throughJSON(t fataler, c plan.Checkpoint) plan.Checkpoint {
	var back plan.Checkpoint
	text, err := json.Marshal(c)
	if err = cmp.Or(err, json.Unmarshal(text, &back)); err != nil {
		t.Fatalf("saving %+v: %v", c, err)
	}
	return back
}

func TestResumeIsUnbrokenAfterAnyChangesOfLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items, rules := drawItems(t), drawOptions(t)
		p := pack(t, items, rules)
		s, o := drawEpoch(t, p, rules.Epoch)
		var seen batches
		for range rapid.IntRange(1, 6).Draw(t, "restarts") {
			unbroken := takeAll(s, o)
			steps := rapid.IntRange(0, s.Steps()-s.First()).Draw(t, "steps")
			taken, saved := take(s, o, steps)
			seen = append(seen, taken...)
			o.From = throughJSON(t, saved)
			resumed := deal(t, p, o)
			if resumed.First() != s.First()+steps || !equalBatches(takeAll(resumed, o), unbroken[len(taken):]) {
				t.Fatalf("resuming at %+v changed the batches", saved)
			}
			if saved.MicroStep == 0 && len(saved.Segments) > 0 {
				o.Layout = drawLayout(t)
			}
			s = deal(t, p, o)
		}
		wantEachOnce(t, slices.Concat(seen, takeAll(s, o), batches{s.Dropped()}), len(items.Lengths))
	})
}

func TestSortIsStableForAnyKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := rapid.SliceOfN(rapid.Uint32(), 1, 50).Draw(t, "pool")
		n := rapid.IntRange(1, 400).Draw(t, "items")
		keys := rapid.SliceOfN(rapid.SampledFrom(pool), n, n).Draw(t, "keys")
		for order, sign := range map[plan.Sort]int{plan.SortAscending: 1, plan.SortDescending: -1} {
			got := pack(t, plan.Items{Lengths: make([]uint32, n), SortKeys: keys}, plan.PackOptions{Sort: order, Size: n}).Batch(0)
			wantEachOnce(t, batches{got}, n)
			if !slices.IsSortedFunc(got, func(a, b uint32) int {
				return cmp.Or(sign*cmp.Compare(keys[a], keys[b]), cmp.Compare(a, b))
			}) {
				t.Fatalf("%s order is %v", order, got)
			}
		}
	})
}

// borrowOneByOne moves rows between batches exactly as MinSize is worded.
func borrowOneByOne(cut batches, least int) batches {
	var out batches
	for _, members := range cut {
		out = append(out, slices.Clone(members))
		i := len(out) - 1
		for ; i > 0 && len(out[i]) < least; i-- {
			lent := min(least-len(out[i]), len(out[i-1]))
			out[i], out[i-1] = append(out[i], out[i-1][:lent]...), out[i-1][lent:]
		}
		if len(out) > 1 && len(out[0]) < least {
			out[1] = append(out[1], out[0]...)
			out = out[1:]
		}
	}
	return out
}

func TestBorrowingMatchesItsWording(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := drawItems(t)
		items.Groups = nil
		o := plan.PackOptions{
			Sort:        rapid.SampledFrom([]plan.Sort{plan.SortNone, plan.SortAscending, plan.SortDescending}).Draw(t, "sort"),
			MaxPadded:   rapid.Uint64Range(100, 600).Draw(t, "budget"),
			ReverseRows: rapid.Bool().Draw(t, "reverse"),
		}
		cut := batchesOf(pack(t, items, o))
		o.MinSize = rapid.IntRange(1, 12).Draw(t, "least")
		if got, want := batchesOf(pack(t, items, o)), borrowOneByOne(cut, o.MinSize); !equalBatches(got, want) {
			t.Fatalf("batches = %v, want %v", got, want)
		}
	})
}
