package main

// filterKernels are weighted sums. Each sum adds its terms in order.
func filterKernels() []description {
	return []description{
		{"bandSums", "stores 4*quads weighted sums of runs of src. For each four, layout holds their\n" +
			"common length and their starts, and weights holds their weights interleaved.", bandSums},
		{"filterEights", "stores 8*eights weighted sums. Each eight share the taps vectors from their\n" +
			"entry of starts on, and have their weights interleaved.", filterEights},
		{"slideEight", "runs eight filters along x, with adjacent positions in adjacent lanes.\n" +
			"It stores eight vectors for each of n vectors of positions.", slideEight},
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

// eightSums advances x and weights past the taps, and dst past the sums.
func eightSums(dst, x, weights pointer, taps integer) {
	const filters = 8
	sums := dst.k.zeros(filters)
	dst.k.repeat(taps, func() {
		sample := x.load(0)
		for i := range filters {
			sums.part(i).increase(sample.mul(weights.broadcast(i)))
		}
		x.advance(1)
		weights.advance(filters)
	})
	dst.store(0, sums)
	dst.advance(filters)
}

func filterEights(k *kernel) {
	dst, src, starts, weights := k.vectors("dst"), k.vectors("src"), k.ints("starts"), k.floats("weights")
	eights, taps := k.count("eights"), k.count("taps")
	k.repeat(eights, func() {
		eightSums(dst, src.plus(src.steps(starts.loadInt(0))), weights, taps)
		starts.advance(1)
	})
}

func slideEight(k *kernel) {
	dst, x, weights, n, taps := k.vectors("dst"), k.floats("x"), k.floats("weights"), k.count("n"), k.count("taps")
	k.repeat(n, func() {
		eightSums(dst, x.clone(), weights.clone(), taps)
		x.advance(k.lanes())
	})
}
