package plan

import (
	"math"
	"slices"
)

// cut divides rows[start:end], one ordered group, into batches.
func (p *packer) cut(start, end int) {
	if start == end {
		return
	}
	if p.options.packs() {
		p.cutPacks(start, end)
		return
	}
	o, first := &p.options, p.rows[start]
	r := &batchRule{o, valueOr(p.items.Widths, first, 1), valueOr(p.items.LabelWidths, first, 1)}
	before := len(p.batches)
	if o.bucketCount() > 1 {
		p.cutBuckets(r, start, end)
	} else {
		p.cutInOrder(r, start, end)
	}
	p.adjustRows(before, start, end)
}

// cutInOrder fills one batch after another, so no row moves.
func (p *packer) cutInOrder(r *batchRule, start, end int) {
	var b openBatch
	for row := range p.items.rows(p.rows[start:end]) {
		added := !b.full() && r.add(&b, row, 0)
		if !added {
			start = p.emit(start, &b)
			r.add(&b, row, 0)
		}
	}
	p.emitLeftover(start, &b)
}

// cutBuckets keeps a batch open for each bucket. It writes finished batches
// over the rows that it has already read.
func (p *packer) cutBuckets(r *batchRule, start, end int) {
	open := make([]openBatch, p.options.bucketCount())
	held := make([][]uint32, len(open))
	flush := func(bucket int) {
		copy(p.rows[start:], held[bucket])
		held[bucket] = held[bucket][:0]
		start = p.emit(start, &open[bucket])
	}
	for row := range p.items.rows(p.rows[start:end]) {
		bucket := p.options.bucketOf(row.length, row.label)
		added := r.add(&open[bucket], row, bucket)
		if !added {
			flush(bucket)
			r.add(&open[bucket], row, bucket)
		}
		held[bucket] = append(held[bucket], row.item)
		if open[bucket].full() {
			flush(bucket)
		}
	}
	copy(p.rows[start:], slices.Concat(held...))
	if p.options.MergeLeftovers {
		p.cutInOrder(r, start, end)
		return
	}
	for bucket := range open {
		p.emitLeftover(start, &open[bucket])
		start += len(held[bucket])
	}
}

// emit records b, whose rows begin at start, empties it and returns their end.
func (p *packer) emit(start int, b *openBatch) int {
	batch := span{start: uint32(start), count: uint32(b.rows), cost: b.rows * b.longest}
	p.batches = append(p.batches, batch)
	*b = openBatch{}
	return start + int(batch.count)
}

// emitLeftover records the batch that is still open at the end of a group, unless it is empty or to be dropped.
func (p *packer) emitLeftover(start int, b *openBatch) {
	if b.full() || b.rows > 0 && !p.options.DropShort {
		p.emit(start, b)
	}
}

// batchRule applies the limits to the batches of one group.
type batchRule struct {
	options *PackOptions
	// width and labelWidth are the group's, for MaxElements.
	width, labelWidth uint64
}

// openBatch is a batch that is being filled.
type openBatch struct {
	batchLoad
	size uint64 // The rows at which it is full.
}

func (b *openBatch) full() bool {
	return b.rows > 0 && b.rows >= b.size
}

// add puts a row into b unless a budget refuses it. An empty batch takes any row.
func (r *batchRule) add(b *openBatch, row row, bucket int) bool {
	o := r.options
	length, label := uint64(row.length), uint64(row.label)
	next := b.with(length, label)
	if b.rows == 0 {
		b.size = math.MaxUint64
		if size := o.sizeOf(bucket); size > 0 {
			b.size = o.shrink(size, length, label)
		}
	} else if budget, _, _ := next.exceeded(o); budget != "" {
		return false
	}
	if o.MaxElements > 0 && !r.fitsElements(b, next, length) {
		return false
	}
	b.batchLoad = next
	return true
}
