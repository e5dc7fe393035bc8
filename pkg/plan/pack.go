package plan

import (
	"cmp"
	"errors"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// Pack makes one epoch's batches. It returns an [*OversizeError] for an item
// that fits in none.
func Pack(items Items, options PackOptions) (*Packing, error) {
	trueLengths := items.Lengths
	if err := prepare(&items, &options); err != nil {
		return nil, err
	}
	if !options.AllowOversize {
		for first := range eachOversize(&items, &options) {
			return nil, &first
		}
	}
	p := packer{
		Packing: &Packing{
			lengths:     items.Lengths,
			rows:        make([]uint32, len(items.Lengths)),
			batches:     make([]span, 0, estimateBatches(items.Lengths, &options)),
			sources:     items.Sources,
			trueLengths: trueLengths,
			packs:       options.Packs,
			seed:        options.Seed,
			epoch:       options.Epoch,
			ordered:     options.ordered(),
		},
		items:   items,
		options: options,
		random:  rng.New(options.Seed, uint64(options.Epoch), rng.Hash("pack")),
	}
	if options.PerClass > 0 || options.packs() {
		p.joined = make([]bool, len(p.rows))
	}
	if options.PerClass > 0 {
		if err := items.validateClasses(); err != nil {
			return nil, err
		}
		p.batchByClass()
		return p.Packing, nil
	}
	start := 0
	if options.Sort == SortAuto || options.ShardWindow > 0 || options.packs() {
		// A sort or a pack across passes would put an item beside its own repeats.
		for _, end := range items.PassStarts {
			p.pack(start, end)
			start = end
		}
	}
	p.pack(start, len(p.rows))
	p.omit()
	return p.Packing, nil
}

// prepare checks the caller's copies of items and options, and puts them in the form that packing works on.
func prepare(items *Items, o *PackOptions) error {
	if err := cmp.Or(o.Validate(), items.validate()); err != nil {
		return err
	}
	if o.ShardWindow > 0 && len(items.Shards) != len(items.Lengths) {
		return errors.New("a window of shards needs each item's shard")
	}
	if o.packs() {
		o.Sort = SortNone // A pack is to have items of all lengths.
		return items.validatePacks(o.Packs)
	}
	o.orderBuckets()
	if o.Quadratic > 0 {
		return applyQuadratic(items, o)
	}
	return nil
}

// estimateBatches spares a large plan the copies of a growing slice.
func estimateBatches(lengths []uint32, o *PackOptions) int {
	estimate := len(lengths) / cmp.Or(o.Size, MaxItems)
	if budget := o.lengthBudget(); budget > 0 {
		var total uint64
		for _, length := range lengths {
			total += min(uint64(length), budget)
		}
		estimate = max(estimate, int(total/budget))
	}
	return min(estimate+estimate/8+1, len(lengths))
}

// A packer makes a Packing. For each pass over the data it does four things:
//
//  1. group lays the items out in rows, those that may share a batch side by side.
//  2. order shuffles and sorts each group in place.
//  3. cut divides each group into batches, or has a [packFiller] do so.
//  4. arrange shuffles the batches.
//
// Under a window of shards, packWindowed does the same for a few shards at a time. A [classBatcher] takes the place of all four.
// All draws come from one stream, so their order is part of [Version].
type packer struct {
	*Packing
	items   Items
	options PackOptions
	random  rng.Stream
	sorter  sorter
}

// pack appends the batches of the items from start to end.
func (p *packer) pack(start, end int) {
	if p.options.ShardWindow > 0 {
		p.packWindowed(start, end)
		return
	}
	before := len(p.batches)
	for _, groupEnd := range p.group(start, end) {
		p.cut(start, start+p.order(p.rows[start:groupEnd]))
		start = groupEnd
	}
	p.keepFirstBatches()
	p.arrange(p.batches[before:])
}

// arrange puts one pass's batches in the order of the epoch.
func (p *packer) arrange(batches []span) {
	switch o := &p.options; {
	case p.ordered || len(batches) == 0:
	case o.ShuffleBatches && o.Sort != SortAuto:
		p.shuffle(batches)
	case o.Sort == SortAuto || o.packs():
		// The part-filled batch stays last, where it unbalances only the last step.
		p.shuffle(batches[:len(batches)-1])
	}
}

// shuffle permutes batches uniformly or, in a mix, so that the shares of the sources stay steady.
func (p *packer) shuffle(batches []span) {
	if len(p.sources) == 0 {
		rng.Shuffle(&p.random, batches)
		return
	}
	permute(batches, p.steadyOrder(&p.random, len(batches), len(batches), func(i int) []span { return batches[i : i+1] }), 1)
}

func shuffleIfAsked[T any](p *packer, list []T) {
	if p.options.Shuffle {
		rng.Shuffle(&p.random, list)
	}
}
