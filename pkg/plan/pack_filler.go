package plan

import (
	"math"
	"slices"
)

const (
	// The search for a pack's next item tries so many, or stops at one that leaves a lean this small.
	maxChoices = 64
	smallLean  = 0.05
	// wasteWeight makes leaving 1% of a pack empty as bad as missing its share of the cost by 10%.
	wasteWeight = 10
	// The search for a pack's ending tries so many first items, or stops at a flaw that is this small.
	maxEndings = 128
	smallFlaw  = 0.03
)

// A packFiller fills packs from a [waitingList], one after another.
//
//  1. A pack begins with the item that has waited longest, so none waits for long.
//  2. Of those that are next in line, it takes the first that keeps the batch close
//     to the average cost and audio, and so on until it is nearly full.
//  3. It ends with the one or two waiting items that fit best.
//
// Sorting by length would pack as tightly, but would give the same packs in every epoch, each of
// one length. Here every pack is a sample of all lengths, and most batches cost nearly the same.
type packFiller struct {
	rules   Packs
	waiting waitingList
	// unplaced is the memory for the packs that are still to come.
	unplaced []packedItem
	// costPerPlace and audioPerPlace are the averages of all the items.
	costPerPlace, audioPerPlace float64
	// endingRoom is the least room that a pack keeps for its last items, so that many pairs can fill it.
	endingRoom int64

	// batch and pack are the open ones, and lean is the batch's.
	batch filledBatch
	pack  filledPack
	lean  lean
}

// A lean is how much more than the average some items have: of cost, as a
// share of a pack's, and of audio, as a share of the bound. Less is negative.
type lean struct{ cost, audio float64 }

func (l lean) plus(other lean) lean { return lean{l.cost + other.cost, l.audio + other.audio} }
func (l lean) size() float64        { return math.Abs(l.cost) + math.Abs(l.audio) }

// fillPacks writes the packs over the part of the line that it has already read. No item may be oversize.
func fillPacks(line []packedItem, rules Packs) (batches []filledBatch) {
	var places, audio uint64
	var cost float64
	for _, entry := range line {
		places, audio, cost = places+uint64(entry.places), audio+uint64(entry.audio), cost+float64(attentionCost(entry.places))
	}
	f := packFiller{
		rules:         rules,
		costPerPlace:  cost / float64(places),
		audioPerPlace: float64(audio) / float64(places),
		endingRoom:    int64(places) / int64(len(line)) * 3 / 2,
	}
	f.unplaced, f.waiting = line, newWaitingList(line, f.leanOf)
	for len(f.unplaced) > 0 {
		batches = append(batches, f.fillBatch())
	}
	return batches
}

func (f *packFiller) leanOf(entry packedItem) lean {
	places := float64(entry.places)
	return lean{
		cost: places * (places - f.costPerPlace) / (f.costPerPlace * float64(f.rules.Length)),
		// The product is converted so that no CPU fuses it.
		audio: (float64(entry.audio) - float64(places*f.audioPerPlace)) / float64(max(f.rules.MaxAudio, 1)),
	}
}

// fillBatch ends early if no item is left, or none whose audio fits. Any item fits an empty batch.
func (f *packFiller) fillBatch() filledBatch {
	f.batch, f.lean = filledBatch{audioRoom: int64(min(f.rules.MaxAudio, math.MaxInt64/2))}, lean{}
	for range f.rules.Rows {
		f.pack = filledPack{items: f.unplaced[:0], room: int64(f.rules.Length)}
		for c := f.oldest(); c != nil; c = f.next() {
			f.batch.add(&f.pack, c.packedItem)
			f.lean = f.lean.plus(c.lean)
			f.waiting.remove(c)
		}
		if len(f.pack.items) == 0 {
			break
		}
		// A pack that gains an item in a trade must not grow into the next.
		f.pack.items, f.unplaced = slices.Clip(f.pack.items), f.unplaced[len(f.pack.items):]
		f.batch.packs = append(f.batch.packs, f.pack)
	}
	return f.batch
}

func (f *packFiller) fits(c *candidate) bool {
	return int64(c.places) <= f.pack.room && int64(c.audio) <= f.batch.audioRoom
}

// oldest returns the first item of a pack, or nil if none fits.
func (f *packFiller) oldest() *candidate {
	for _, c := range f.waiting.first(maxChoices) {
		if f.fits(c) {
			return c
		}
	}
	return f.waiting.longestWithin(f.pack.room, f.batch.audioRoom, nil)
}

// next returns a further item of the pack, or nil if none fits.
func (f *packFiller) next() *candidate {
	if f.pack.room < f.waiting.shortest() {
		return nil
	}
	var steadiest *candidate
	least := math.Inf(1)
	for _, c := range f.waiting.first(maxChoices) {
		if size := f.lean.plus(c.lean).size(); size < least && f.fits(c) {
			steadiest, least = c, size
		}
		if least <= smallLean {
			break
		}
	}
	// No two items would fill a room of over twice the longest.
	if steadiest == nil || f.pack.room-int64(steadiest.places) < f.endingRoom && f.pack.room <= 2*f.waiting.longest() {
		return f.ending()
	}
	return steadiest
}

// ending returns the first of the one or two items that end the pack best, or nil if none fits.
func (f *packFiller) ending() *candidate {
	// A flaw weighs the places that an ending leaves empty, and the lean that it leaves.
	flaw := func(places int64, added lean) float64 {
		return float64(wasteWeight*(f.pack.room-places))/float64(f.rules.Length) + f.lean.plus(added).size()
	}
	best := f.waiting.longestWithin(f.pack.room, f.batch.audioRoom, nil)
	least := math.Inf(1)
	if best != nil {
		least = flaw(int64(best.places), best.lean)
	}
	for _, first := range f.waiting.first(maxEndings) {
		if least <= smallFlaw {
			break
		}
		if !f.fits(first) {
			continue
		}
		places, added := int64(first.places), first.lean
		if second := f.waiting.longestWithin(f.pack.room-int64(first.places), f.batch.audioRoom-int64(first.audio), first); second != nil {
			places, added = places+int64(second.places), added.plus(second.lean)
		}
		if flaw(places, added) < least {
			best, least = first, flaw(places, added)
		}
	}
	return best
}
