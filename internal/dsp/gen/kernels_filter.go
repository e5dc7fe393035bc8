package main

import "fmt"

// filterKernels are weighted sums. Each sum adds its terms in order.
func filterKernels() []description {
	return []description{
		{"bandSums", "stores 4*quads weighted sums of runs of src. For each four, layout holds their\n" +
			"common length and their starts, and weights holds their weights interleaved.", bandSums},
		{"filterFours", "stores 4*quads weighted sums of srcA in dstA, and the same of srcB in dstB. Each four\n" +
			"share the taps vectors from their entry of starts on, and have their weights interleaved.\n" +
			"Meanwhile each four prefetch so many cache lines, from the start of ahead on.", filterFours},
		{"slideEight", "runs eight filters of 2*pairs taps along x, and stores their results side by side for n vectors\n" +
			"of positions. weights interleaves their first halves, which even filters mirror and odd ones mirror and negate.", slideEight},
		{"evaluateEight", "stores n vectors of values of polynomials. Each has eight terms, from its entry of places\n" +
			"on, and is taken at its entry of fractions, which runs from -1 to 1 over all 32 bits.", evaluateEight},
		{"blendFour", "stores n vectors of the weighted sum of first and of three rows of rest.", blendFour},
	}
}

func bandSums(k *kernel) {
	const bands = 4
	dst, src, layout, weights := k.vectors("dst"), k.vectors("src"), k.ints("layout"), k.floats("weights")
	k.repeat(k.count("quads"), func() {
		var runs []pointer
		for i := range bands {
			runs = append(runs, src.plus(src.steps(layout.loadInt(1+i))))
		}
		sums := k.zeros(bands)
		k.repeat(layout.loadInt(0), func() {
			for i, run := range runs {
				sums.part(i).increase(run.load(0).mul(weights.broadcast(i)))
				run.advance(1)
			}
			weights.advance(bands)
		})
		dst.store(0, sums)
		dst.advance(bands)
		layout.advance(1 + bands)
	})
}

// filterFours works on two sources at once, so that six loads feed eight products.
func filterFours(k *kernel) {
	const filters = 4
	dstA, dstB, srcA, srcB := k.vectors("dstA"), k.vectors("dstB"), k.vectors("srcA"), k.vectors("srcB")
	starts, weights, quads, taps := k.ints("starts"), k.floats("weights"), k.count("quads"), k.count("taps")
	ahead, lines := k.floats("ahead"), k.count("lines")
	k.repeat(quads, func() {
		k.repeat(lines, func() {
			k.prefetch(ahead.at, 0)
			ahead.advance(floatsInLine)
		})
		start := srcA.steps(starts.loadInt(0))
		a, b := srcA.plus(start), srcB.plus(start)
		sumsA, sumsB := k.zeros(filters), k.zeros(filters)
		k.repeat(taps, func() {
			sampleA, sampleB := a.load(0), b.load(0)
			for i := range filters {
				weight := weights.broadcast(i)
				sumsA.part(i).increase(sampleA.mul(weight))
				sumsB.part(i).increase(sampleB.mul(weight))
			}
			a.advance(1)
			b.advance(1)
			weights.advance(filters)
		})
		dstA.store(0, sumsA)
		dstB.store(0, sumsB)
		dstA.advance(filters)
		dstB.advance(filters)
		starts.advance(1)
	})
}

func slideEight(k *kernel) {
	const filters = 8
	dst, x, weights, n, pairs := k.floats("dst"), k.floats("x"), k.floats("weights"), k.count("n"), k.count("pairs")
	rowStride, width := dst.steps(k.fixedInt(filters)), k.distance(pairs, 2)
	k.repeat(n, func() {
		sums, early, late, tap := k.zeros(filters), x.clone(), x.plus(width), weights.clone()
		k.repeat(pairs, func() {
			late.advance(-1)
			a, b := early.load(0), late.load(0)
			folded := [2]vec{a.add(b), a.sub(b)}
			for i := range filters {
				sums.part(i).increase(folded[i%2].mul(tap.broadcast(i)))
			}
			early.advance(1)
			tap.advance(filters)
		})
		k.storeColumns(dst.at, rowStride, [4]value(sums.parts[:4]))
		dst.advance(4)
		k.storeColumns(dst.at, rowStride, [4]value(sums.parts[4:]))
		dst.advance(filters*k.lanes() - 4)
		x.advance(k.lanes())
	})
}

func evaluateEight(k *kernel) {
	dst, terms := k.vectors("dst"), k.floats("terms")
	places, fractions := k.vectorsOf("places", "int32"), k.vectorsOf("fractions", "uint32")
	k.repeat(k.count("n"), func() {
		u := fractions.load(0).xor(k.bits(1 << 31)).toFloat().mul(k.float(0x1p-31))
		squared := u.mul(u)
		cubic := func(first int) vec {
			columns := k.gatherColumns(terms.at, first, places.at)
			c := k.vec(columns[:]...)
			return c.part(3).mul(u).add(c.part(2)).mul(squared).add(c.part(1).mul(u).add(c.part(0)))
		}
		dst.store(0, cubic(4).mul(squared.mul(squared)).add(cubic(0)))
		dst.advance(1)
		places.advance(1)
		fractions.advance(1)
	})
}

func blendFour(k *kernel) {
	dst, a, b := k.vectors("dst"), k.vectors("first"), k.vectors("rest")
	weights := k.bundle(4, func(i int) vec { return k.scalar(fmt.Sprint("weight", i)) })
	rowStride := k.distance(k.count("rowStride"), 1)
	c := b.plus(rowStride)
	rows := []pointer{a, b, c, c.plus(rowStride)}
	k.repeat(k.count("n"), func() {
		terms := k.bundle(4, func(i int) vec { return rows[i].load(0) }).mul(weights)
		dst.store(0, terms.part(0).add(terms.part(3)).add(terms.part(1).add(terms.part(2))))
		for _, p := range append(rows, dst) {
			p.advance(1)
		}
	})
}
