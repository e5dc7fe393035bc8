package main

// loudnessKernels are recursive filters. Each lane follows its own stretch of a signal.
func loudnessKernels() []description {
	return []description{
		{"kWeight", "filters one row of src for each lane, from rest: two high passes of the first order, and then a shelf.\n" +
			"It drops the first 4*settleQuads results of a row, and stores the next 4*quads in a row of dst.", kWeight},
	}
}

// kWeight keeps the states of trapezoidal integrators. They have the response of the usual biquads, but unlike those
// stay accurate in float32 when the corner lies far below the sample rate.
func kWeight(k *kernel) {
	// A tone at half the rate, far too faint to count, keeps the states from decaying into subnormal numbers, which are slow.
	const faint = 1e-15
	const leak, a1, a2, a3, ofInput, ofBand, ofLow = 0, 1, 2, 3, 4, 5, 6
	dst, src, coefficients := k.floats("dst"), k.floats("src"), k.floats("coefficients")
	rowStride, settleQuads, quads := src.steps(k.count("rowStride")), k.count("settleQuads"), k.count("quads")
	offsets, bandState, lowState := k.zeros(2), k.zeros(1), k.zeros(1)
	times := func(x vec, coefficient int) vec { return x.mul(coefficients.broadcast(coefficient)) }
	filter := func(x vec, tone float64) (passed, band, low vec) {
		x = x.add(k.float(tone))
		for i := range offsets.parts {
			x = x.sub(offsets.part(i))
			offsets.part(i).increase(times(x, leak))
		}
		high := x.sub(lowState)
		band = times(bandState, a1).add(times(high, a2))
		rise := times(bandState, a2).add(times(high, a3))
		low = lowState.add(rise)
		bandState.set(band.add(band).sub(bandState))
		lowState.set(low.add(rise))
		return x, band, low
	}
	tones := [4]float64{faint, -faint, faint, -faint}
	k.repeat(settleQuads, func() {
		columns := loadColumns(src, rowStride)
		for i, tone := range tones {
			filter(columns.part(i), tone)
		}
		src.advance(4)
	})
	k.repeat(quads, func() {
		columns := loadColumns(src, rowStride)
		weighted := k.bundle(4, func(i int) vec {
			passed, band, low := filter(columns.part(i), tones[i])
			return times(passed, ofInput).add(times(band, ofBand)).add(times(low, ofLow))
		})
		k.storeColumns(dst.at, rowStride, [4]value(weighted.parts))
		src.advance(4)
		dst.advance(4)
	})
}
