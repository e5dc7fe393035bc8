package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// A shardWindow describes how a packing keeps few shards in use at a time.
//
// The shards of a pass are shuffled and divided into small groups, and each group is packed by
// itself, so a batch holds items of one group. The batches, group after group, are then cut into
// equal streams, which take turns: batch i of the epoch is of stream i modulo streams. A reader
// that makes one stream's batches therefore needs only one group of shards at a time.
type shardWindow struct {
	// streams is a power of two, or 0 if the packing has no window.
	streams int
	// batches is about how many the window holds.
	batches int
}

// Streams returns how many streams of shards take turns under
// [PackOptions.ShardWindow], or 0 without it. It is a power of two. Batches come
// from one stream if step × WorldSize + rank is the same modulo Streams.
func (s *Schedule) Streams() int { return s.packing.window.streams }

// packWindowed appends the batches of one pass, the items from start to end.
func (p *packer) packWindowed(start, end int) {
	if start == end {
		return
	}
	shards := int(slices.Max(p.items.Shards[start:end])) + 1
	size := min(p.options.ShardWindow, shards)
	// Streams and groups both grow with the window: the first for more workers, the second for better batches.
	streams := 1 << (bits.Len(uint(math.Sqrt(float64(2*size)))) - 1)
	before := len(p.batches)
	for _, groupEnd := range p.groupShards(start, end, shards, size/streams) {
		p.packShardGroup(start, groupEnd)
		start = groupEnd
	}
	p.window = shardWindow{streams, (len(p.batches) - before) * size / shards}
	interleave(p.batches[before:], streams)
	p.keepFirstBatches()
}

// groupShards fills rows[start:end] with those items, by groups of up to size shards, and returns the groups' ends.
func (p *packer) groupShards(start, end, shards, size int) []int {
	places := make([]uint32, shards)
	countFrom(places, 0)
	shuffleIfAsked(p, places)
	next := make([]int, ceilDiv(shards, size))
	// This is a counting sort, as in group. A shard's group follows from its shuffled place.
	slotOf := func(shard uint32) *int { return &next[int(places[shard])*len(next)/shards] }
	for _, shard := range p.items.Shards[start:end] {
		*slotOf(shard)++
	}
	countsToOffsets(next, start)
	for i, shard := range p.items.Shards[start:end] {
		slot := slotOf(shard)
		p.rows[*slot] = uint32(start + i)
		*slot++
	}
	return next
}

// packShardGroup appends the batches of rows[start:end], which are the items of one group of shards.
func (p *packer) packShardGroup(start, end int) {
	before, groups := len(p.batches), p.items.Groups
	if len(groups) > 0 {
		p.sorter.sort(p.rows[start:end], groups, false)
	}
	for start < end {
		stop := start + 1
		for stop < end && valueOr(groups, p.rows[stop], 0) == valueOr(groups, p.rows[start], 0) {
			stop++
		}
		p.cut(start, start+p.order(p.rows[start:stop]))
		start = stop
	}
	if !p.ordered {
		p.scatter(p.batches[before:])
	}
}

// scatter orders batches so that any stretch of them has an even sample of their
// costs, which lets Deal match the streams within a short run. Deal also shuffles them.
func (p *packer) scatter(batches []span) {
	// Multiples of the golden ratio, modulo 1, spread evenly over any stretch of them.
	const goldenStep = 0x9E3779B9
	byCost := slices.Clone(batches)
	slices.SortStableFunc(byCost, func(a, b span) int { return cmp.Compare(a.cost, b.cost) })
	order, keys, key := make([]uint32, len(batches)), make([]uint32, len(batches)), uint32(p.random.Below(math.MaxInt32))*2
	for i := range keys {
		order[i], keys[i] = uint32(i), key+uint32(i)*goldenStep
	}
	p.sorter.sort(order, keys, false)
	for to, from := range order {
		batches[to] = byCost[from]
	}
}

// interleave cuts the batches into equal streams, and lets those take turns.
func interleave(batches []span, streams int) {
	rest := slices.Clone(batches)
	for stream := range streams {
		for i := stream; i < len(batches); i += streams {
			batches[i], rest = rest[0], rest[1:]
		}
	}
}

// runSteps returns the most steps in a run. Regrouping over more than half a window would widen it.
func (d *dealer) runSteps() int {
	if d.window.streams == 0 {
		return maxRunSteps
	}
	return min(max(d.window.batches/2/d.size, 1), maxRunSteps)
}

// regroupStreams is regroup under a window, where a batch may only take the place
// of another of its stream. Each step draws how dear its batches are to be.
func (d *dealer) regroupStreams(run int, batches []span) []uint32 {
	random := d.random.Fork(uint64(run))
	// The step of cheapness 0 gets the dearest batches of each stream, that of 1 the next, and so on.
	// A short last step keeps the cheapest.
	cheapness := make([]uint32, ceilDiv(len(batches), d.size))
	countFrom(cheapness, 0)
	drawn := cheapness
	if run == d.runs-1 && !d.drop {
		drawn = cheapness[:len(cheapness)-1]
	}
	rng.Shuffle(&random, drawn)
	order := make([]uint32, len(batches))
	var places, dearest []uint32
	for stream := range d.window.streams {
		places = places[:0]
		for i := stream; i < len(batches); i += d.window.streams {
			places = append(places, uint32(i))
		}
		dearest = append(dearest[:0], places...)
		slices.SortStableFunc(dearest, func(a, b uint32) int { return cmp.Compare(batches[b].cost, batches[a].cost) })
		slices.SortStableFunc(places, func(a, b uint32) int { return cmp.Compare(cheapness[int(a)/d.size], cheapness[int(b)/d.size]) })
		for i, place := range places {
			order[place] = dearest[i]
		}
	}
	return order
}

// skipStreams puts a run in its dealt order, so that what a resume leaves of it keeps the streams' turns.
func (d *dealer) skipStreams(run int) {
	_, batches := d.run(run)
	permute(batches, d.regroupStreams(run, batches), 1)
}
