package dsp

import (
	"math"
	"slices"
	"sync"
	"unsafe"
)

const (
	maxLanes  = 16 // of the widest kernels
	cacheLine = 64 // in bytes
)

// A workspace is the kernels and the scratch memory of one call. Take one with borrowWorkspace, and
// release it before returning. Its buffers hold whatever the last call left. Each is named for its
// main use, and code that does not need it for that may use it for anything else.
type workspace struct {
	*kernels
	// input has samples that had to be padded or mirrored, and rows results on their way out of the lanes.
	input, rows buffer
	// These hold the steps from a frame to its features.
	frame, means, energies, spectrum, bands, cepstra buffer
	keys                                             [2 * maxLanes]uint32 // of the dither
	// These hold a short convolution before and after its filter, and the spectra of a long one.
	chirped, filtered, matrix, response buffer
	// These are the resamplers'.
	sources, sums [2]buffer
	coefficients  buffer
	places        [farrowOutputs]int32
	fractions     [farrowOutputs]uint32
	// totals holds sums that float32 would not keep.
	totals []float64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func borrowWorkspace() *workspace {
	w := workspaces.Get().(*workspace)
	w.kernels = active
	return w
}

func (w *workspace) release() { workspaces.Put(w) }

// A buffer is scratch memory that starts on a cache line.
type buffer []float32

// floats returns n floats of any content.
func (b *buffer) floats(n int) []float32 {
	if len(*b) < n {
		memory := make([]float32, n+cacheLine/4)
		*b = memory[-uintptr(unsafe.Pointer(&memory[0]))%cacheLine/4:]
	}
	return (*b)[:n]
}

// vectors returns n vectors of any content.
func (w *workspace) vectors(b *buffer, n int) []float32 { return b.floats(n * w.lanes) }

// zeroTotals returns n zeros in w.totals.
func (w *workspace) zeroTotals(n int) []float64 {
	w.totals = slices.Grow(w.totals[:0], n)[:n]
	clear(w.totals)
	return w.totals
}

// storeRows writes each lane of width vectors as one row, until dst or the lanes
// run out. src must hold a multiple of four vectors.
func (w *workspace) storeRows(dst, src []float32, width int) {
	if width%4 == 0 && len(dst) >= width*w.lanes {
		w.lanesToRows(dst, src, width, width/4)
		return
	}
	stride := roundUp(width, 4)
	rows := w.vectors(&w.rows, stride)
	w.lanesToRows(rows, src, stride, stride/4)
	for lane := range w.lanes {
		dst = dst[copy(dst, rows[lane*stride:][:width]):]
	}
}

// stretch returns the n samples of x from start on, with zeros outside x.
func (w *workspace) stretch(x []float32, start, n int) []float32 {
	if start >= 0 && start+n <= len(x) {
		return x[start : start+n]
	}
	padded := w.input.floats(n)
	clear(padded)
	if start < len(x) && start+n > 0 {
		copy(padded[max(0, -start):], x[max(0, start):])
	}
	return padded
}

// logGroup is how many vectors the kernel for logarithms takes at once.
const logGroup = 7

// takeLogarithms replaces n vectors by ln(max(x, floor)), and overwrites the rest of their last group.
func (w *workspace) takeLogarithms(x []float32, n int, floor float32) {
	w.logarithm(x[:roundUp(n, logGroup)*w.lanes], ceilDiv(n, logGroup), floor)
}

// rescale replaces x by x*factor + offset, held between low and high.
func (w *workspace) rescale(x []float32, factor, offset, low, high float32) {
	n := len(x) / w.lanes
	w.scaleAndClip(x, n, factor, offset, low, high)
	rest := x[n*w.lanes:]
	scaleAndClipGo(rest, len(rest), factor, offset, low, high)
}

// addToAll adds offset to each value of x.
func (w *workspace) addToAll(x []float32, offset float32) {
	w.rescale(x, 1, offset, float32(math.Inf(-1)), float32(math.Inf(1)))
}
