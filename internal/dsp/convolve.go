package dsp

import "math"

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
// A cost is the relative time for each value, which rises as a side outgrows the caches.
var sides = [...]struct{ size, cost int }{
	{16, 90}, {32, 80}, {48, 76}, {64, 74}, {80, 80}, {96, 82}, {128, 86}, {160, 88}, {192, 91},
	{256, 95}, {320, 100}, {384, 108}, {512, 125}, {768, 155}, {1024, 180}, {2048, 240}, {4096, 300},
}

// cheapestLayout fits the transform to the signal, so that its last block is nearly full.
// The choice decides the result's last bits, so it must not depend on the CPU.
func cheapestLayout(samples, taps, lanes int) (best layout) {
	least := math.MaxInt
	for i, rows := range sides {
		for _, columns := range sides[max(0, i-3) : i+1] {
			size := rows.size * columns.size
			if size < taps {
				continue
			}
			transforms := 1 + 2*ceilDiv(samples, 2*(size-taps+1))
			if cost := transforms * size * (rows.cost + columns.cost); cost < least {
				least, best = cost, layout{rows.size, columns.size, lanes}
			}
		}
	}
	return best
}
