package plan_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// speakers returns items whose i-th class has counts[i] rows.
func speakers(counts ...int) plan.Items {
	var classes []uint32
	for class, count := range counts {
		classes = append(classes, slices.Repeat([]uint32{uint32(class)}, count)...)
	}
	items := uniform(len(classes), second, 10*second)
	items.Classes = classes
	return items
}

func perClass(size, rows int) plan.PackOptions {
	return plan.PackOptions{Shuffle: true, Sort: plan.SortAuto, Size: size, PerClass: rows}
}

// planned returns the batches of the first steps that remain, less filler.
func planned(s *plan.Schedule, o plan.DealOptions, steps int) (all []plan.Batch) {
	for step := s.First(); step < s.First()+steps; step++ {
		for rank := range o.Layout.WorldSize {
			if b := s.Batch(rank, step); !b.Filler {
				all = append(all, b)
			}
		}
	}
	return all
}

// resumed goes through an epoch with each number of ranks in turn, for a share of the steps that remain.
func resumed(t fataler, p *plan.Packing, worlds ...int) (all []plan.Batch) {
	var at plan.Checkpoint
	for i, world := range worlds {
		o := ranks(world)
		o.From = at
		s := deal(t, p, o)
		steps := (s.Steps() - s.First()) / (len(worlds) - i)
		all = append(all, planned(s, o, steps)...)
		_, at = take(s, o, steps)
	}
	return all
}

// bundlesOf lists the bundles of the batches in the order of their first items.
func bundlesOf(all []plan.Batch) (bundles batches) {
	for _, b := range all {
		bundles = slices.AppendSeq(bundles, b.Bundles())
	}
	slices.SortFunc(bundles, slices.Compare)
	return bundles
}

// greedyFullBatches always takes from the classes with the most bundles left, which is known to fill the most batches.
func greedyFullBatches(counts []int, rows, width int) (full int) {
	left := make([]int, len(counts))
	for i, count := range counts {
		left[i] = (count + rows - 1) / rows
	}
	for ; len(left) >= width; full++ {
		slices.Sort(left)
		if left[len(left)-width] == 0 {
			break
		}
		for i := range width {
			left[len(left)-1-i]--
		}
	}
	return full
}

func TestBatchesHaveAsManyClassesAsTheItemsAllow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counts := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 12), rapid.IntRange(1, 150)), 1, 30).Draw(t, "counts")
		rows, width := rapid.IntRange(1, 5).Draw(t, "rows"), rapid.IntRange(1, 8).Draw(t, "width")
		items, o := speakers(counts...), perClass(rows*width, rows)
		o.Seed, o.Shuffle = rapid.Uint64().Draw(t, "seed"), rapid.Bool().Draw(t, "shuffle")
		p := pack(t, items, o)
		alone, full := resumed(t, p, 1), greedyFullBatches(counts, rows, width)
		if p.Short() != len(alone)-full {
			t.Fatalf("%d of %d batches are short, but %d can be full", p.Short(), len(alone), full)
		}
		remainders := map[uint32]int{}
		for i, b := range alone {
			seen := map[uint32]bool{}
			for bundle := range b.Bundles() {
				class := items.Classes[bundle[0]]
				if len(bundle) < rows {
					remainders[class]++
				}
				mixed := slices.ContainsFunc(bundle, func(item uint32) bool { return items.Classes[item] != class })
				if mixed || seen[class] || len(bundle) > rows || remainders[class] > 1 {
					t.Fatalf("batch %d, %v, has a wrong bundle of class %d", i, b.Items, class)
				}
				seen[class] = true
			}
			if len(seen) > width || (len(seen) == width) != (i < full) {
				t.Fatalf("batch %d has %d classes, and the first %d can have %d", i, len(seen), full, width)
			}
		}
		wantEachOnce(t, bundlesOf(alone), len(items.Lengths))
		worlds := rapid.SliceOfN(rapid.IntRange(1, 9), 1, 3).Draw(t, "worlds")
		if !equalBatches(bundlesOf(resumed(t, p, worlds...)), bundlesOf(alone)) {
			t.Fatalf("the ranks %v get other bundles than one rank", worlds)
		}
		o.DropShort = true
		if kept := pack(t, items, o).Len(); kept != full {
			t.Fatalf("DropShort keeps %d batches, want %d", kept, full)
		}
	})
}

func TestClassesAndTheirRowsMeetAtRandom(t *testing.T) {
	const classes, rows, epochs = 12, 6, 2000
	items, o := speakers(slices.Repeat([]int{rows}, classes)...), perClass(8, 2)
	var met [classes * rows]float64 // How often each item has shared a batch with item 0.
	for o.Epoch = range epochs {
		for _, members := range batchesOf(pack(t, items, o)) {
			if slices.Contains(members, 0) {
				for _, item := range members {
					met[item]++
				}
			}
		}
	}
	for item := 1; item < len(met); item++ {
		chance := 6.0 / ((classes - 1) * rows)
		if item < rows {
			chance = 1.0 / (rows - 1)
		}
		if want := chance * epochs; math.Abs(met[item]-want) > 4*math.Sqrt(want) {
			t.Errorf("item %d met item 0 in %v epochs, want about %.0f", item, met[item], want)
		}
	}
}

func TestUnevenClassesAreSpreadOverTheEpoch(t *testing.T) {
	counts := make([]int, 400)
	for i := range counts {
		counts[i] = 5 + 4000/(i+20)
	}
	items := speakers(counts...)
	all := batchesOf(pack(t, items, perClass(128, 4)))
	for quarter := range 4 {
		taken := slices.Concat(all[quarter*len(all)/4 : (quarter+1)*len(all)/4]...)
		if share := float64(len(taken)) / float64(len(items.Lengths)); math.Abs(share-0.25) > 0.015 {
			t.Errorf("quarter %d has %.3f of the rows", quarter, share)
		}
		got := make([]int, len(counts))
		for _, item := range taken {
			got[items.Classes[item]]++
		}
		for class, count := range counts {
			if math.Abs(float64(got[class])-float64(count)/4) > 8 {
				t.Errorf("quarter %d has %d of the %d rows of class %d", quarter, got[class], count, class)
			}
		}
	}
}

func TestBatchesByClassKeepRepeatsApart(t *testing.T) {
	const utterances = 21
	once := speakers(3, 3, 5, 10)
	cycled := plan.Items{Lengths: slices.Repeat(once.Lengths, 3), Classes: slices.Repeat(once.Classes, 3), PassStarts: []int{0, utterances, 2 * utterances}}
	// A mix's passes may be smaller than a round of its utterances.
	mixed := cycled
	mixed.PassStarts = nil
	for item := range mixed.Lengths {
		mixed.PassStarts, mixed.Repeats = append(mixed.PassStarts, item), append(mixed.Repeats, uint32(item/utterances))
	}
	for _, items := range []plan.Items{cycled, mixed} {
		bundles := bundlesOf(resumed(t, pack(t, items, perClass(8, 4)), 1))
		if len(bundles) != 3*(1+1+2+3) {
			t.Errorf("there are %d bundles", len(bundles))
		}
		for _, bundle := range bundles {
			if slices.Min(bundle)/utterances != slices.Max(bundle)/utterances {
				t.Errorf("bundle %v is of several repeats", bundle)
			}
		}
	}
}

func TestBatchesByClassRefuseWhatWouldPartThem(t *testing.T) {
	for want, change := range map[string]func(*plan.Items, *plan.PackOptions){
		"multiple of the 4 rows": func(_ *plan.Items, o *plan.PackOptions) { o.Size = 6 },
		"with MaxPadded":         func(_ *plan.Items, o *plan.PackOptions) { o.MaxPadded = 100 * second },
		"with MinSize":           func(_ *plan.Items, o *plan.PackOptions) { o.MinSize = 2 },
		`sort "ascending"`:       func(_ *plan.Items, o *plan.PackOptions) { o.Sort = plan.SortAscending },
		"each item's class":      func(items *plan.Items, _ *plan.PackOptions) { items.Classes = nil },
		"keep groups apart":      func(items *plan.Items, _ *plan.PackOptions) { items.Groups = items.Classes },
	} {
		items, o := speakers(4, 4), perClass(8, 4)
		change(&items, &o)
		if _, err := plan.Pack(items, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
