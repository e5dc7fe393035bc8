package plan

// Packing is one epoch's batches, before they are dealt to ranks.
type Packing struct {
	// lengths are what the limits see, which a quadratic term makes more than trueLengths.
	lengths, trueLengths []uint32
	// sources is [Items.Sources].
	sources []uint32
	// rows holds indices of items. Each batch is a span of it, and no two spans overlap.
	// What no span covers is left over from items that were dropped or omitted.
	rows []uint32
	// joined marks the rows that are in one bundle with the row before. It is nil if each row is a bundle by itself.
	joined []bool
	// batches are in the order of the epoch, and none is empty.
	batches []span
	// short counts the last batches, which lack classes. Their rows begin at shortFrom, behind all others.
	short     int
	shortFrom uint32
	// packs is [PackOptions.Packs].
	packs Packs
	// omitted counts the items that [Items.Omit] removed from batches.
	omitted int
	seed    uint64
	epoch   int
	// ordered forbids Deal to move a batch.
	ordered bool
	window  shardWindow
}

// span is a batch: count of a Packing's rows, from start.
type span struct {
	start, count uint32
	// cost is what the time of a training step follows: the padded size, or for [Packs] the sum of the squared lengths.
	cost uint64
}

// costPerRow is the longest length of a padded batch.
func (b span) costPerRow() uint64 { return b.cost / uint64(b.count) }

// Len returns the number of batches.
func (p *Packing) Len() int { return len(p.batches) }

// Short returns how many batches have fewer classes than [PackOptions.PerClass] asks for. They are the last ones.
func (p *Packing) Short() int { return p.short }

// Batch returns the items of batch i.
func (p *Packing) Batch(i int) []uint32 { return p.members(p.batches[i]) }

// members returns the items of a batch. The slice is part of the packing.
func (p *Packing) members(b span) []uint32 {
	end := b.start + b.count
	return p.rows[b.start:end:end]
}

func (p *Packing) batchOf(b span) Batch {
	batch := Batch{Items: p.members(b)}
	if p.joined != nil {
		batch.joined = p.joined[b.start:][:b.count]
	}
	return batch
}

// measure returns the batch of count rows from start.
func (p *Packing) measure(start, count int) span {
	b := span{start: uint32(start), count: uint32(count)}
	for _, item := range p.members(b) {
		if p.packs.Length > 0 {
			b.cost += attentionCost(p.lengths[item])
		} else {
			b.cost = max(b.cost, uint64(count)*uint64(p.lengths[item]))
		}
	}
	return b
}

func countRows(batches []span) int {
	rows := 0
	for _, b := range batches {
		rows += int(b.count)
	}
	return rows
}
