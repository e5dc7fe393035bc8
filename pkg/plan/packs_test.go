package plan_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

func chats(n int) plan.Items { return uniform(n, 50, 1500) }

func packsOf(length, rows int) plan.PackOptions {
	return plan.PackOptions{Shuffle: true, Sort: plan.SortAuto, Packs: plan.Packs{Length: length, Rows: rows}}
}

// sumOver adds up a column's values for some items, each raised to a power.
func sumOver(column, items []uint32, power float64) (sum float64) {
	for _, item := range items {
		sum += math.Pow(float64(column[item]), power)
	}
	return sum
}

// spreads tells, for each step but the last, how far the cheapest batch falls short of the dearest in attention.
func spreads(items plan.Items, all []plan.Batch, world int) (shares []float64) {
	for ; len(all) > world; all = all[world:] {
		var costs []float64
		for _, b := range all[:world] {
			costs = append(costs, sumOver(items.Lengths, b.Items, 2))
		}
		shares = append(shares, 1-slices.Min(costs)/slices.Max(costs))
	}
	return shares
}

func TestPacksAreFullAndBalancedOnAnyRanks(t *testing.T) {
	const n = 100_000
	items := chats(n)
	for _, rows := range []int{1, 2} {
		p := pack(t, items, packsOf(4096, rows))
		alone := bundlesOf(resumed(t, p, 1))
		wantEachOnce(t, alone, n)
		fill := sumOver(items.Lengths, slices.Concat(alone...), 1) / float64(4096*len(alone))
		if stats := deal(t, p, ranks(8)).Stats(); fill < 0.995 || stats.Fill != fill || stats.Packs != len(alone) {
			t.Errorf("%d packs are %.4f full, and the statistics are %+v", len(alone), fill, stats)
		}
		var at plan.Checkpoint
		var taken []plan.Batch
		for i, world := range []int{8, 3, 5} {
			o := ranks(world)
			o.From = at
			s := deal(t, p, o)
			steps := (s.Steps() - s.First()) / (3 - i)
			part := planned(s, o, steps)
			if worst := slices.Max(spreads(items, part, world)); worst >= 0.05 {
				t.Errorf("with %d rows, %d ranks differ by %.3f in a step", rows, world, worst)
			}
			taken = append(taken, part...)
			_, at = take(s, o, steps)
		}
		if !equalBatches(bundlesOf(taken), alone) {
			t.Errorf("with %d rows, the resumed run has other packs than one rank", rows)
		}
	}
}

func TestPacksKeepTheirLimitsWhateverTheRanks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := packsOf(rapid.IntRange(1, 60).Draw(t, "length"), rapid.IntRange(1, 4).Draw(t, "rows"))
		o.Seed, o.Shuffle = rapid.Uint64().Draw(t, "seed"), rapid.Bool().Draw(t, "shuffle")
		o.Packs.MaxAudio, o.ShardWindow = rapid.Uint64Range(0, 1).Draw(t, "bounded")*20, rapid.IntRange(0, 3).Draw(t, "window")
		n := rapid.IntRange(1, 150).Draw(t, "items")
		column := func(name string, most int) []uint32 {
			return rapid.SliceOfN(rapid.Uint32Range(0, uint32(most)), n, n).Draw(t, name)
		}
		items := plan.Items{
			Lengths: column("lengths", o.Packs.Length), Audio: column("audio", 20), Shards: column("shards", min(n-1, 5)),
			Sources: column("sources", 1), Groups: column("groups", 1), PassStarts: []int{0, n / 2},
		}
		p := pack(t, items, o)
		all := resumed(t, p, rapid.SliceOfN(rapid.IntRange(1, 9), 1, 3).Draw(t, "worlds")...)
		for _, b := range all {
			packs := slices.Collect(b.Bundles())
			overfull := slices.ContainsFunc(packs, func(pack []uint32) bool {
				return len(pack) > o.Packs.Length || int(sumOver(items.Lengths, pack, 1)) > o.Packs.Length
			})
			strays := slices.ContainsFunc(b.Items, func(item uint32) bool {
				return items.Groups[item] != items.Groups[b.Items[0]] || (int(item) < n/2) != (int(b.Items[0]) < n/2)
			})
			if overfull || strays || len(packs) > o.Packs.Rows || o.Packs.MaxAudio > 0 && sumOver(items.Audio, b.Items, 1) > 20 {
				t.Fatalf("the packs %v may not share a batch", packs)
			}
		}
		wantEachOnce(t, bundlesOf(all), n)
		if !equalBatches(bundlesOf(all), bundlesOf(resumed(t, p, 1))) {
			t.Fatalf("the packs depend on the ranks")
		}
	})
}

func TestPacksDifferBetweenEpochsUnlessUnshuffled(t *testing.T) {
	items := chats(3000)
	for shuffle, want := range map[bool]float64{true: 0, false: 1} {
		o := packsOf(4096, 1)
		o.Shuffle = shuffle
		first := pack(t, items, o)
		o.Epoch++
		if shared := sharedBatches(first, pack(t, items, o)); shared != want {
			t.Errorf("with Shuffle %v, two epochs share %.3f of their packs", shuffle, shared)
		}
	}
}

func TestPacksMixLengthsAndSourcesAllThroughTheEpoch(t *testing.T) {
	const short, n = 14_000, 20_000
	items := plan.Items{
		Lengths: slices.Concat(uniform(short, 50, 300).Lengths, uniform(n-short, 600, 1500).Lengths),
		Sources: slices.Concat(make([]uint32, short), slices.Repeat([]uint32{1}, n-short)),
	}
	windowed := items
	for item := range n {
		windowed.Shards = append(windowed.Shards, uint32(item%40))
	}
	for window, items := range map[int]plan.Items{0: items, 16: windowed} {
		o := packsOf(4096, 1)
		o.ShardWindow = window
		p := pack(t, items, o)
		if stats := deal(t, p, ranks(4)).Stats(); stats.Fill < 0.99 || stats.Idle > 0.02 {
			t.Errorf("window %d: the statistics are %+v", window, stats)
		}
		all, mixed := resumed(t, p, 4), 0
		for _, b := range all {
			if slices.Min(b.Items) < short && slices.Max(b.Items) >= short {
				mixed++
			}
		}
		if mixed < len(all)*9/10 {
			t.Errorf("window %d: %d of %d packs have both sources", window, mixed, len(all))
		}
		for tenth := range 10 {
			taken := slices.Concat(bundlesOf(all[tenth*len(all)/10 : (tenth+1)*len(all)/10])...)
			if share := sumOver(items.Sources, taken, 1) / float64(len(taken)); math.Abs(share-0.3) > 0.03 {
				t.Errorf("window %d: the long source has %.3f of the items in tenth %d, want 0.3", window, share, tenth)
			}
		}
	}
}

func TestABoundOnAudioCostsLittleRoom(t *testing.T) {
	// Every other chat has audio, about 10,600 units to a full batch.
	items := chats(10_000)
	items.Audio = make([]uint32, len(items.Lengths))
	var audio, tokens float64
	for i, length := range items.Lengths {
		items.Audio[i] = uint32(i % 2 * (i * 37 % 4000))
		audio, tokens = audio+float64(items.Audio[i]), tokens+float64(length)
	}
	for _, bound := range []uint64{7000, 12_000} {
		o := packsOf(4096, 2)
		o.Packs.MaxAudio = bound
		fewest := max(audio/float64(bound), tokens/(2*4096))
		if got := pack(t, items, o).Len(); float64(got) > 1.05*fewest {
			t.Errorf("a bound of %d makes %d batches, where %.0f could do", bound, got, fewest)
		}
	}
}

func TestTheLastStepDividesBatchesButNoPack(t *testing.T) {
	p := pack(t, lengths(6, 4, 6, 4, 6, 4), packsOf(10, 3))
	s := deal(t, p, ranks(4))
	if stats := s.Stats(); stats.Batches != 3 || stats.Filler != 1 || stats.Packs != 3 || stats.Fill != 1 || stats.Padded != 90 {
		t.Errorf("the statistics are %+v", stats)
	}
	filler := s.Batch(3, 0)
	if packs := slices.Collect(filler.Bundles()); !filler.Filler || len(packs) != 1 || len(packs[0]) != 1 {
		t.Errorf("the last rank gets %v", packs)
	}
}

func TestAnItemThatFitsNoPackIsNamed(t *testing.T) {
	items, o := plan.Items{Lengths: []uint32{10, 11, 3}, Audio: []uint32{5, 0, 6}}, packsOf(10, 2)
	o.Packs.MaxAudio = 5
	want := []plan.OversizeError{{Item: 1, Budget: plan.BudgetPack, Needs: 11, Limit: 10}, {Item: 2, Budget: plan.BudgetPackAudio, Needs: 6, Limit: 5}}
	if got, err := plan.Oversize(items, o); err != nil || !slices.Equal(got, want) {
		t.Errorf("Oversize() = %v, %v", got, err)
	}
	_, err := plan.Pack(items, o)
	if first, ok := errors.AsType[*plan.OversizeError](err); !ok || *first != want[0] {
		t.Errorf("Pack() fails with %v", err)
	}
}

func TestPacksRefuseOtherLimits(t *testing.T) {
	for want, change := range map[string]func(*plan.Items, *plan.PackOptions){
		"a pack has 0 places": func(_ *plan.Items, o *plan.PackOptions) { o.Packs.Length = 0 },
		"a batch has 0 packs": func(_ *plan.Items, o *plan.PackOptions) { o.Packs.Rows = 0 },
		"from 1 to 524287":    func(_ *plan.Items, o *plan.PackOptions) { o.Packs.Rows = 1 << 19 },
		"with Size":           func(_ *plan.Items, o *plan.PackOptions) { o.Size = 6 },
		"with AllowOversize":  func(_ *plan.Items, o *plan.PackOptions) { o.AllowOversize = true },
		"each item's audio":   func(_ *plan.Items, o *plan.PackOptions) { o.Packs.MaxAudio = 1 },
		"cannot omit":         func(items *plan.Items, _ *plan.PackOptions) { items.Omit = make([]bool, 4) },
	} {
		items, o := chats(4), packsOf(4096, 1)
		change(&items, &o)
		if _, err := plan.Pack(items, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
