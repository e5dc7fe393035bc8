package plan

import (
	"errors"
	"fmt"
	"math"
)

// maxPackLength keeps the costs of an epoch's batches far inside 64 bits.
const maxPackLength = 1 << 24

// Packs say how items are laid end to end in rows of one length. Such a row is a pack, and is
// never divided. The cost of a batch is then that of attention: the sum of its squared lengths.
type Packs struct {
	// Length is the places in a pack. An item takes one for each unit of its length, and at least one.
	Length int
	// Rows is the most packs in a batch.
	Rows int
	// MaxAudio bounds the sum of a batch's [Items.Audio], unless it is 0.
	MaxAudio uint64
}

func (o *PackOptions) packs() bool { return o.Packs != Packs{} }

func (o *PackOptions) validatePacks() error {
	switch p := o.Packs; {
	case !o.packs():
		return nil
	case p.Length < 1 || p.Length > maxPackLength:
		return fmt.Errorf("a pack has %d places, but must have from 1 to %d", p.Length, maxPackLength)
	case p.Rows < 1 || p.Rows > math.MaxInt32/p.Length:
		return fmt.Errorf("a batch has %d packs, but must have from 1 to %d of that length", p.Rows, math.MaxInt32/p.Length)
	}
	return o.allowOnly("Packs", "ShardWindow")
}

func (it *Items) validatePacks(p Packs) error {
	switch {
	case p.MaxAudio > 0 && len(it.Audio) != len(it.Lengths):
		return errors.New("a bound on the audio of packs needs each item's audio")
	case len(it.Omit) > 0:
		return errors.New("packs cannot omit items: leave those out beforehand")
	}
	return nil
}

// exceeded returns the budget that an item is over by itself, or an empty name.
func (p Packs) exceeded(length, audio uint64) (budget Budget, needs, limit uint64) {
	switch {
	case length > uint64(p.Length):
		return BudgetPack, length, uint64(p.Length)
	case p.MaxAudio > 0 && audio > p.MaxAudio:
		return BudgetPackAudio, audio, p.MaxAudio
	}
	return "", 0, 0
}

// A packedItem is an item with what it takes of a pack and of a batch. Packing
// looks at each many times, and a copy in the order of the line stays in the cache.
type packedItem struct {
	item, places uint32
	// audio is 0 unless it is bounded.
	audio uint32
}

func (p packedItem) cost() int64 { return int64(attentionCost(p.places)) }

// attentionCost is that of an item in a pack.
func attentionCost(length uint32) uint64 { return uint64(max(length, 1)) * uint64(max(length, 1)) }

// cutPacks is cut for [Packs]. A [packFiller] makes the batches, and a [packTrader] evens out their costs.
func (p *packer) cutPacks(start, end int) {
	rules, rows := p.options.Packs, p.rows[start:end]
	line := make([]packedItem, len(rows))
	for i, item := range rows {
		line[i] = packedItem{item: item, places: max(p.lengths[item], 1)}
		if rules.MaxAudio > 0 {
			line[i].audio = p.items.Audio[item]
		}
	}
	batches := fillPacks(line, rules)
	tradeItems(batches)
	for _, b := range batches {
		first := start
		for _, pack := range b.packs {
			for i, entry := range pack.items {
				p.rows[start], p.joined[start] = entry.item, i > 0
				start++
			}
		}
		p.batches = append(p.batches, span{start: uint32(first), count: uint32(start - first), cost: uint64(b.cost)})
	}
}

// A filledBatch is a batch of packs while it is being made.
type filledBatch struct {
	packs []filledPack
	// audioRoom is what it has left of the bound on audio.
	cost, audioRoom int64
}

type filledPack struct {
	items []packedItem
	// room is the places that it has to spare.
	room int64
}

// add puts items into one of the batch's packs.
func (b *filledBatch) add(pack *filledPack, items ...packedItem) {
	pack.items = append(pack.items, items...)
	for _, entry := range items {
		pack.room, b.audioRoom, b.cost = pack.room-int64(entry.places), b.audioRoom-int64(entry.audio), b.cost+entry.cost()
	}
}
