package plan

import (
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

const (
	// Batches trade while they are further from the average cost than a tolerance, which is halved from the first of these to the last.
	firstTolerance, lastTolerance = 0.16, 0.02
	// Each tolerance has so many rounds, in which a batch visits up to so many others.
	tradeRounds, visitsPerRound = 8, 128
	// All batches together make one visit for every few items, and fewer where the items are many.
	// That ends the search where lengths are too uneven for equal costs.
	itemsPerVisit, manyItems, itemsPerLaterVisit = 2, 400_000, 16
	// offeredItems is how many of a pack's items are on offer at one visit.
	offeredItems = 6
)

// A packTrader mends the batches that a [packFiller] leaves far from the others in cost, for which Deal
// would find no equals. One of their packs gives one or two items for one or two of another pack that
// are as long together, as in 1,200 for 500 and 700. Every trade brings two batches closer in cost.
type packTrader struct {
	// batches lack the last one if it is cheap. It is then not full, and no trade would mend that.
	batches    []filledBatch
	average    float64
	random     rng.Stream
	visitsLeft int
	// given and taken are scratch memory for visit.
	given, taken []offer
}

// An offer is one or two items of a pack, with their sums.
type offer struct {
	// first and second are positions in the pack. They are equal for one item, and ascend for two.
	first, second       int
	places, audio, cost int64
}

func tradeItems(batches []filledBatch) {
	// The draws are only a way to search. They are the same in every epoch, so that unshuffled packs are too.
	t := packTrader{batches: batches[:len(batches)-1], random: rng.New(rng.Hash("trade"))}
	items := 0
	for _, b := range t.batches {
		t.average += float64(b.cost) / float64(len(t.batches))
		for _, pack := range b.packs {
			items += len(pack.items)
		}
	}
	if float64(batches[len(batches)-1].cost) > t.average {
		t.batches = batches
	}
	t.visitsLeft = min(items, manyItems)/itemsPerVisit + max(items-manyItems, 0)/itemsPerLaterVisit
	for tolerance := firstTolerance; tolerance >= lastTolerance; tolerance /= 2 {
		// A trade can push the other batch out, which then has its turn in the next round.
		for range tradeRounds {
			t.round(float64(tolerance * t.average))
		}
	}
}

// round lets the batches trade whose costs are over a distance from the average.
func (t *packTrader) round(distance float64) {
	for i := 0; i < len(t.batches) && t.visitsLeft > 0; i++ {
		b := &t.batches[i]
		for left := min(t.visitsLeft, visitsPerRound); left > 0 && math.Abs(float64(b.cost)-t.average) > distance; left-- {
			t.visit(b, &t.batches[t.random.Below(len(t.batches))])
			t.visitsLeft--
		}
	}
}

// visit draws a pack of each batch, and makes the trade between them, if any, that leaves the batches closest in cost.
func (t *packTrader) visit(a, b *filledBatch) {
	ours, theirs := &a.packs[t.random.Below(len(a.packs))], &b.packs[t.random.Below(len(b.packs))]
	t.given, t.taken = t.appendOffers(t.given[:0], ours.items), t.appendOffers(t.taken[:0], theirs.items)
	gap := b.cost - a.cost
	least := max(gap, -gap)
	var given, taken *offer
	for i := range t.given {
		for k := range t.taken {
			out, in := &t.given[i], &t.taken[k]
			// This is -theirs.room <= in.places-out.places <= ours.room, in one branch that is seldom taken.
			if uint64(in.places-out.places+theirs.room) > uint64(ours.room+theirs.room) {
				continue
			}
			after := gap - 2*(in.cost-out.cost)
			if max(after, -after) < least && in.audio-out.audio <= a.audioRoom && out.audio-in.audio <= b.audioRoom {
				given, taken, least = out, in, max(after, -after)
			}
		}
	}
	if given != nil {
		leaving, coming := a.remove(ours, given), b.remove(theirs, taken)
		a.add(ours, coming...)
		b.add(theirs, leaving...)
	}
}

// appendOffers lists every one and every two of a drawn stretch of a pack's items.
func (t *packTrader) appendOffers(offers []offer, items []packedItem) []offer {
	start := t.random.Below(max(len(items)-offeredItems, 0) + 1)
	for second := start; second < min(len(items), start+offeredItems); second++ {
		b := items[second]
		offers = append(offers, offer{second, second, int64(b.places), int64(b.audio), b.cost()})
		for first := start; first < second; first++ {
			a := items[first]
			offers = append(offers, offer{first, second, int64(a.places + b.places), int64(a.audio) + int64(b.audio), a.cost() + b.cost()})
		}
	}
	return offers
}

// remove takes the items of an offer out of one of the batch's packs, and returns them.
func (b *filledBatch) remove(pack *filledPack, o *offer) (removed []packedItem) {
	for _, position := range slices.Compact([]int{o.second, o.first}) {
		removed = append(removed, pack.items[position])
		pack.items = slices.Delete(pack.items, position, position+1)
	}
	pack.room, b.audioRoom, b.cost = pack.room+o.places, b.audioRoom+o.audio, b.cost-o.cost
	return removed
}
