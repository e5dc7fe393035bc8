package dsp

import (
	"math"
	"math/bits"
)

// MaxTaps is the longest response that [Convolve] takes.
const MaxTaps = 12 << 20

// Convolve fills dst with the convolution of src and taps, from its value number delay on.
// src is zero outside itself, and does not overlap dst.
func Convolve(dst, src, taps []float32, delay int) {
	w := borrowWorkspace()
	defer w.release()
	l := longFFTs.Get(cheapestLayout(len(dst), len(taps), w.lanes), newLongFFT)
	size := l.rows * l.columns
	matrix, response := w.matrix.floats(l.columns/w.lanes*l.stripStride), w.response.floats(2*size)
	rowSize, hop := 2*l.columns*w.lanes, size-len(taps)+1

	l.transformColumns(w, matrix, taps, 0, len(taps), 1/float32(size))
	for group := range l.rows / w.lanes {
		z := response[group*rowSize:][:rowSize]
		l.moveRows(w.stripsToRows, z, matrix, group)
		l.across.transform(w.kernels, z)
	}
	// The taps are real, so each transform carries two blocks, as its real and its imaginary part.
	z := w.frame.floats(rowSize)
	for first := 0; first < len(dst); first += 2 * hop {
		l.transformColumns(w, matrix, src, first+delay-len(taps)+1, hop, 1)
		for group := range l.rows / w.lanes {
			l.moveRows(w.stripsToRows, z, matrix, group)
			l.across.transform(w.kernels, z)
			// With the two parts swapped before and after it, a forward transform is the inverse.
			w.swappedProducts(z, response[group*rowSize:], l.columns)
			l.across.transformScrambled(w.kernels, z)
			l.moveRows(w.rowsToStrips, z, matrix, group)
		}
		middle := min(first+hop, len(dst))
		l.restoreColumns(w, dst[first:middle], dst[middle:min(middle+hop, len(dst))], matrix, len(taps)-1)
	}
}

// sides are the sizes of a matrix: whole groups of twiddles, with at most one factor of 3 or 5.
var sides = [...]int{16, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024, 2048, 4096}

// cheapestLayout fits the transform to the signal, so that its last block is nearly full.
// The choice decides the result's last bits, so it must not depend on the lanes.
func cheapestLayout(samples, taps, lanes int) (best layout) {
	least := math.MaxInt
	for i, rows := range sides {
		for _, columns := range sides[max(0, i-3) : i+1] {
			size := rows * columns
			if size < taps {
				continue
			}
			transforms := 1 + 2*ceilDiv(samples, 2*(size-taps+1))
			if cost := transforms * size * (sideCost(rows) + sideCost(columns)); cost < least {
				least, best = cost, layout{rows, columns, lanes}
			}
		}
	}
	return best
}

// sideCost is the time that a side takes for each value, in quarters of a pass.
func sideCost(side int) int {
	const moving, largestInCache = 6, 320
	cost := moving + 2*bits.Len(uint(side-1))
	if side > largestInCache {
		cost += cost / 4
	}
	return cost
}
