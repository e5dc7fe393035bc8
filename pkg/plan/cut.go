package plan

import "slices"

// cut divides rows[start:end], one ordered group, into batches.
func (p *packer) cut(start, end int) {
	if start == end {
		return
	}
	o, first := &p.options, p.rows[start]
	r := &rule{o, valueOr(p.items.Widths, first, 1), valueOr(p.items.LabelWidths, first, 1)}
	before := len(p.batches)
	if o.bucketCount() > 1 {
		p.cutBuckets(r, start, end)
	} else {
		p.cutInOrder(r, start, end)
	}
	if o.ReverseRows {
		p.reverseEach(p.batches[before:])
	}
	if o.MinSize > 1 && o.hasBudget() {
		p.borrow(before, start, end)
	}
}

func (p *packer) cutInOrder(r *rule, start, end int) {
	var b openBatch
	for row := range p.items.rows(p.rows[start:end]) {
		if b.full() || !r.add(&b, row, 0) {
			start = p.emit(start, &b)
			r.add(&b, row, 0)
		}
	}
	p.emitLeftover(start, &b)
}

// cutBuckets keeps a batch open for each bucket. It writes finished batches
// over the rows that it has already read.
func (p *packer) cutBuckets(r *rule, start, end int) {
	open := make([]openBatch, p.options.bucketCount())
	held := make([][]uint32, len(open))
	flush := func(bucket int) {
		copy(p.rows[start:], held[bucket])
		held[bucket] = held[bucket][:0]
		start = p.emit(start, &open[bucket])
	}
	for row := range p.items.rows(p.rows[start:end]) {
		bucket := p.options.bucketOf(row.length, row.label)
		if !r.add(&open[bucket], row, bucket) {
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
	batch := span{start: uint32(start), count: uint32(b.rows), longest: uint32(b.longest)}
	p.batches = append(p.batches, batch)
	*b = openBatch{}
	return start + int(batch.count)
}

func (p *packer) emitLeftover(start int, b *openBatch) {
	if b.full() || b.rows > 0 && !p.options.DropShort {
		p.emit(start, b)
	}
}

func (p *packer) reverseEach(batches []span) {
	for _, b := range batches {
		slices.Reverse(p.members(b))
	}
}

// borrow brings batches[first:], which cover rows[start:end], up to MinSize.
//
// With the batches laid out last first, to append the front of the previous
// batch is only to move the edge between the two. So no row is copied, and long
// chains of borrowing take linear time.
func (p *packer) borrow(first, start, end int) {
	cut := p.batches[first:]
	p.reverseEach(cut)
	slices.Reverse(p.rows[start:end])
	sizes := sizesAfterBorrowing(cut, p.options.MinSize)
	p.batches = p.batches[:first]
	for _, size := range sizes {
		end -= size
		p.batches = append(p.batches, p.measure(end, size))
	}
}

func sizesAfterBorrowing(cut []span, least int) []int {
	sizes := make([]int, 0, len(cut))
	first := 0        // Earlier batches have been appended to their successors.
	var lenders []int // The batches above the minimum, latest last.
	for _, b := range cut {
		size := int(b.count)
		if first < len(sizes) && sizes[first] < least {
			size += sizes[first]
			first++
		}
		sizes = append(sizes, size)
		last := len(sizes) - 1
		if size > least {
			lenders = append(lenders, last)
		}
		if size >= least || last == first {
			continue
		}
		missing := least - size
		sizes[last] = least
		for missing > 0 && len(lenders) > 0 {
			lender := lenders[len(lenders)-1]
			lent := min(missing, sizes[lender]-least)
			sizes[lender] -= lent
			missing -= lent
			if sizes[lender] == least {
				lenders = lenders[:len(lenders)-1]
			}
		}
		if missing > 0 {
			first++
			sizes[first] += least - missing
			lenders = append(lenders, first)
		}
	}
	return sizes[first:]
}
