package main

import "math"

const infinityBits = 0x7f800000

// valueKernels treat each value alone.
func valueKernels() []description {
	return []description{
		{"logarithm", "replaces 7*sevens vectors by ln(max(x, floor)). What is not finite becomes NaN.", logarithm},
		{"exponential", "stores e to the power of n vectors, which are first held between -87 and 88.", exponential},
		{"squareRoot", "replaces n vectors by their square roots.", squareRoot},
		{"scaleAndClip", "replaces n vectors by x*factor + offset, held between low and high.", scaleAndClip},
		{"normalize", "replaces n vectors by (x - highs - lows) * scales.", normalize},
		{"maximum", "raises the vector peak to the largest of n vectors, passing over NaN.", maximum},
		{"addScaled", "adds n vectors of y, times factor, to those of x.", addScaled},
		{"levels", "stores the sums of squares of 32 columns, over so many rows, and raises the vector peak to the largest magnitude.", levels},
		{"toFloat16", "converts n vectors.", conversion("uint16", float16, func(x vec) vec { return x })},
		{"toBFloat16", "converts n vectors.", conversion("uint16", low16, roundToBFloat16)},
		{"toInt16", "converts n vectors, times 32768.", conversion("int16", low16, func(x vec) vec {
			return x.mul(x.k.float(32768)).toInt().and(x.k.bits(0xffff))
		})},
	}
}

// An exponent times ln2High is exact.
const ln2High = 45426.0 / 65536

func logarithm(k *kernel) {
	curve := fit(7, lowestFraction, highestFraction, func(f float64) float64 { return (math.Log1p(f) - f) / (f * f) })
	x, sevens, floor := k.vectors("x"), k.count("sevens"), k.scalar("floor")
	k.repeat(sevens, func() {
		// The polynomial is one long chain, so as many run at once as there are registers for. That is why x is loaded twice.
		f := k.bundle(7, x.load).atLeast(floor).fraction()
		ofFractions := f.polynomial(curve).mul(f).mul(f).add(f)
		for i := range ofFractions.parts {
			value := x.load(i)
			exponent := value.atLeast(floor).exponent(0)
			y := ofFractions.part(i).add(exponent.mul(k.float(math.Ln2 - ln2High))).add(exponent.mul(k.float(ln2High)))
			x.store(i, y.or(value.magnitudeAbove(infinityBits-1)))
		}
		x.advance(7)
	})
}

func exponential(k *kernel) {
	// Adding rounder rounds to a whole number, and leaves that in the lowest bits.
	const rounder, lowest, highest = 3 << (mantissaBits - 1), -87, 88
	curve := fit(5, -math.Ln2/2, math.Ln2/2, func(f float64) float64 { return math.Expm1(f) / f })
	dst, src := k.vectors("dst"), k.vectors("src")
	k.repeat(k.count("n"), func() {
		x := src.load(0).atLeast(k.float(lowest)).atMost(k.float(highest))
		shifted := x.mul(k.float(math.Log2E)).add(k.float(rounder))
		exponent := shifted.sub(k.float(rounder))
		f := x.sub(exponent.mul(k.float(ln2High))).sub(exponent.mul(k.float(math.Ln2 - ln2High)))
		dst.store(0, f.polynomial(curve).mul(f).add(k.float(1)).intAdd(shifted.shiftLeft(mantissaBits)))
		dst.advance(1)
		src.advance(1)
	})
}

func squareRoot(k *kernel) {
	x := k.vectors("x")
	k.repeat(k.count("n"), func() {
		x.store(0, x.load(0).sqrt())
		x.advance(1)
	})
}

func scaleAndClip(k *kernel) {
	x, n := k.vectors("x"), k.count("n")
	factor, offset, low, high := k.scalar("factor"), k.scalar("offset"), k.scalar("low"), k.scalar("high")
	k.repeat(n, func() {
		x.store(0, x.load(0).mul(factor).add(offset).atLeast(low).atMost(high))
		x.advance(1)
	})
}

func normalize(k *kernel) {
	x, highs, lows, scales := k.vectors("x"), k.vectors("highs"), k.vectors("lows"), k.vectors("scales")
	k.repeat(k.count("n"), func() {
		x.store(0, x.load(0).sub(highs.load(0)).sub(lows.load(0)).mul(scales.load(0)))
		for _, p := range []pointer{x, highs, lows, scales} {
			p.advance(1)
		}
	})
}

func maximum(k *kernel) {
	peak, x, n := k.vectors("peak"), k.vectors("x"), k.count("n")
	largest := peak.load(0).variable()
	k.repeat(n, func() {
		largest.set(largest.atLeast(x.load(0)))
		x.advance(1)
	})
	peak.store(0, largest)
}

func addScaled(k *kernel) {
	x, y, n, factor := k.vectors("x"), k.vectors("y"), k.count("n"), k.scalar("factor")
	k.repeat(n, func() {
		x.store(0, x.load(0).add(y.load(0).mul(factor)))
		x.advance(1)
		y.advance(1)
	})
}

// levels has columns of a fixed width, which makes the order of additions the same on all paths.
func levels(k *kernel) {
	const columns, ahead = 32, 512
	dst, peak, x, rows := k.vectors("dst"), k.vectors("peak"), k.vectors("x"), k.count("rows")
	sums, largest := k.zeros(columns/k.lanes()), peak.load(0).variable()
	k.repeat(rows, func() {
		k.prefetch(x.at, ahead)
		k.prefetch(x.at, ahead+floatsInLine)
		var inRow vec
		for i := range sums.parts {
			magnitude := x.load(i).and(k.bits(0x7fffffff))
			sums.part(i).increase(magnitude.mul(magnitude))
			if i > 0 {
				magnitude = inRow.atLeast(magnitude)
			}
			inRow = magnitude
		}
		largest.set(largest.atLeast(inRow))
		x.advance(len(sums.parts))
	})
	dst.store(0, sums)
	peak.store(0, largest)
}

func conversion(element string, format storeFormat, convert func(vec) vec) func(*kernel) {
	return func(k *kernel) {
		dst, src := k.vectorsOf("dst", element), k.vectors("src")
		k.repeat(k.count("n"), func() {
			dst.storeAs(format, 0, convert(src.load(0)))
			dst.advance(1)
			src.advance(1)
		})
	}
}

func roundToBFloat16(x vec) vec {
	const quietNaN = 0x7fc0
	k := x.k
	rounded := x.intAdd(x.shiftRight(16).and(k.bits(1))).intAdd(k.bits(0x7fff)).shiftRight(16)
	return rounded.xor(rounded.xor(k.bits(quietNaN)).and(x.magnitudeAbove(infinityBits)))
}
