package main

// A granule is 18 rows, of lines or of time slots, with a column for each of 32 subbands.
const subbands, granuleRows = 32, 18

// mp3Kernels are Layer III's filter banks.
func mp3Kernels() []description {
	return []description{
		{"sumAndDifference", "replaces n vectors of a and b by a + b and a - b.", sumAndDifference},
		{"cancelAliases", "rotates the eight pairs of lines around the top of each subband. turns has a row of\n" +
			"cosines and one of sines for each pair.", cancelAliases},
		{"longBlocks", "turns lines into slots. overlap has the second half of the blocks before, and takes that of these.\n" +
			"Odd slots are multiplied by the row signs.", func(k *kernel) { blocks(k, longBlock) }},
		{"shortBlocks", "is longBlocks for three blocks of six lines each.", func(k *kernel) { blocks(k, shortBlock) }},
		{"modulateSlots", "turns n slots for each lane into rows of 64 cosine sums, up to their signs.", modulateSlots},
		{"windowSlots", "stores the samples of 4*quads slots. Each weighs 16 rows of sums, from its own on, and takes\n" +
			"their second and first halves in turn.", windowSlots},
	}
}

// matrix declares rows of floats, which a kernel crosses a vector at a time.
func (k *kernel) matrix(name string) matrix { return matrix{k.floats(name)} }

type matrix struct{ pointer }

func (m matrix) row(i int) vec       { return m.load(i * subbands) }
func (m matrix) setRow(i int, v vec) { m.store(i*subbands, v) }

func acrossSubbands(k *kernel, body func(), matrices ...matrix) {
	k.repeat(k.fixedInt(subbands/k.lanes()), func() {
		body()
		for _, m := range matrices {
			m.advance(k.lanes())
		}
	})
}

func sumAndDifference(k *kernel) {
	a, b := k.vectors("a"), k.vectors("b")
	k.repeat(k.count("n"), func() {
		x, y := a.load(0), b.load(0)
		a.store(0, x.add(y))
		b.store(0, x.sub(y))
		a.advance(1)
		b.advance(1)
	})
}

func cancelAliases(k *kernel) {
	lines, turns := k.matrix("lines"), k.matrix("turns")
	above := matrix{lines.clone()}
	above.advance(1)
	acrossSubbands(k, func() {
		for i := range 8 {
			turned := complexVec{lines.row(granuleRows - 1 - i), above.row(i)}.mul(complexVec{turns.row(2 * i), turns.row(2*i + 1)})
			lines.setRow(granuleRows-1-i, turned.re)
			above.setRow(i, turned.im)
		}
	}, lines, above, turns)
}

// A block holds the terms of each of a subband's 36 windowed samples.
type block [2 * granuleRows][]lazy

// addInverseMDCT adds the 2n samples of n lines from sample first on. The window holds their signs.
func (b *block) addInverseMDCT(first int, lines []lazy, window pointer, scratch *shelf) {
	n := len(lines)
	scratch.dct4(lines, func(k int, v vec) {
		value := scratch.put(v)
		for _, i := range [...]int{3*n/2 - 1 - k, (3*n/2 + k) % (2 * n)} {
			b[first+i] = append(b[first+i], func() vec { return value().mul(window.broadcast(i)) })
		}
	})
}

func longBlock(lines []lazy, window pointer, scratch *shelf) (b block) {
	b.addInverseMDCT(0, lines, window, scratch)
	return b
}

func shortBlock(lines []lazy, window pointer, scratch *shelf) (b block) {
	for first := 0; first < granuleRows; first += 6 {
		b.addInverseMDCT(6+first, lines[first:first+6], window, scratch)
	}
	return b
}

func blocks(k *kernel, transform func(lines []lazy, window pointer, scratch *shelf) block) {
	slots, overlap, lines, signs := k.matrix("slots"), k.matrix("overlap"), k.matrix("lines"), k.matrix("signs")
	window, scratch := k.floats("window"), &shelf{pointer: k.vectors("scratch")}
	acrossSubbands(k, func() {
		var in []lazy
		for i := range granuleRows {
			in = append(in, func() vec { return lines.row(i) })
		}
		b, sign := transform(in, window, scratch), signs.row(0)
		addTerms := func(sum vec, sample int) vec {
			for _, term := range b[sample] {
				sum = sum.plusOrAlone(term())
			}
			return sum
		}
		for i := range granuleRows {
			slot := addTerms(overlap.row(i), i)
			if i%2 == 1 {
				slot = slot.mul(sign)
			}
			slots.setRow(i, slot)
			if len(b[granuleRows+i]) == 0 {
				overlap.setRow(i, k.float(0))
			} else {
				overlap.setRow(i, addTerms(vec{}, granuleRows+i))
			}
		}
	}, slots, overlap, lines, signs)
}

// modulateSlots has one slot in each lane.
func modulateSlots(k *kernel) {
	dst, slots, scratch := k.floats("dst"), k.floats("slots"), &shelf{pointer: k.vectors("scratch")}
	dstStride, slotStride := dst.steps(k.fixedInt(2*subbands)), slots.steps(k.fixedInt(subbands))
	k.repeat(k.count("n"), func() {
		var in []lazy
		for range subbands / 4 {
			columns := loadColumns(slots, slotStride)
			for i := range 4 {
				in = append(in, scratch.put(columns.part(i)))
			}
			slots.advance(4)
		}
		var sums [subbands]lazy
		scratch.dct2(in, func(i int, v vec) { sums[i] = scratch.put(v) })
		for first := 0; first < 2*subbands; first += 4 {
			// Column c has the frequency c+16, folded. That of column 16 is all zero, as are its weights.
			columns := k.bundle(4, func(i int) vec {
				frequency := (first + i + 16) % (2 * subbands)
				return sums[min(frequency, 2*subbands-frequency, subbands-1)]()
			})
			k.storeColumns(dst.at, dstStride, [4]value(columns.parts))
			dst.advance(4)
		}
		slots.advance((k.lanes() - 1) * subbands)
		dst.advance((k.lanes() - 1) * 2 * subbands)
	})
}

func windowSlots(k *kernel) {
	const together = 4
	dst, sums, window := k.matrix("dst"), k.matrix("sums"), k.matrix("window")
	k.repeat(k.count("quads"), func() {
		acrossSubbands(k, func() {
			samples, halves, weights := k.zeros(together), matrix{sums.clone()}, matrix{window.clone()}
			k.repeat(k.fixedInt(8), func() {
				for tap := range 2 {
					samples.increase(k.bundle(together, func(slot int) vec { return halves.row(2*slot + 1 + tap) }).mul(weights.row(tap)))
				}
				halves.advance(4 * subbands)
				weights.advance(2 * subbands)
			})
			for slot := range together {
				dst.setRow(slot, samples.part(slot))
			}
		}, dst, sums, window)
		dst.advance((together - 1) * subbands)
		sums.advance((2*together - 1) * subbands)
		window.advance(-subbands)
	})
}
