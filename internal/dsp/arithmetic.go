package dsp

import (
	"math"
	"slices"
)

// Blend stores in dst the weighted sum of the first four rows of src, each as long as dst.
func Blend(dst, src []float32, weights [4]float32) {
	active.blend(dst, src[:len(dst)], src[len(dst):4*len(dst)], weights)
}

// blend weighs first and the three rows of rest.
func (k *kernels) blend(dst, first, rest []float32, w [4]float32) {
	n := len(dst) / k.lanes
	k.blendFour(dst, first, rest, w[0], w[1], w[2], w[3], len(dst), n)
	if done := n * k.lanes; done < len(dst) {
		blendFourGo(dst[done:], first[done:], rest[done:], w[0], w[1], w[2], w[3], len(dst), len(dst)-done)
	}
}

// Sum adds x up, to about seven digits.
func Sum(x []float32) (total float64) {
	// Columns of a fixed width make the order of additions the same on all paths.
	const width, rowsAtOnce, mostSteps = 128, 3, 32
	if len(x) >= rowsAtOnce*width {
		w := borrowWorkspace()
		defer w.release()
		for columns := w.means.floats(width); len(x) >= rowsAtOnce*width; total += sumWide(columns) {
			clear(columns)
			for range min(mostSteps, len(x)/(rowsAtOnce*width)) {
				w.blend(columns, columns, x, [4]float32{1, 1, 1, 1})
				x = x[rowsAtOnce*width:]
			}
		}
	}
	return total + sumWide(x)
}

// sumWide adds x up in float64. It keeps two sums, so that additions do not all wait for each other.
func sumWide(x []float32) float64 {
	var even, odd float64
	for ; len(x) >= 2; x = x[2:] {
		even, odd = even+float64(x[0]), odd+float64(x[1])
	}
	if len(x) == 1 {
		even += float64(x[0])
	}
	return even + odd
}

// Level is how loud some samples are.
type Level struct {
	// Energy is the sum of their squares, to about six digits.
	Energy float64
	// Peak is their largest magnitude.
	Peak float32
}

// LevelOf measures finite samples.
func LevelOf(x []float32) Level {
	w := borrowWorkspace()
	defer w.release()
	return w.level(x)
}

func (w *workspace) level(x []float32) (level Level) {
	const columns, mostRows = 32, 256
	sums, peaks := w.means.floats(columns), w.vectors(&w.energies, 1)
	clear(peaks)
	for len(x) > 0 {
		rows := max(1, min(mostRows, len(x)/columns))
		w.levels(sums, peaks, w.stretch(x, 0, rows*columns), rows)
		level.Energy += sumWide(sums)
		x = x[min(len(x), rows*columns):]
	}
	level.Peak = slices.Max(peaks)
	return level
}

// Amplitude returns the factor that changes a level by so many decibels.
func Amplitude(decibels float64) float64 { return exp(float64(decibels * (math.Ln10 / 20))) }

// Scale multiplies x by factor, and holds the products between -limit and limit.
func Scale(x []float32, factor, limit float32) {
	w := borrowWorkspace()
	defer w.release()
	w.rescale(x, factor, 0, -limit, limit)
}

// AddScaled adds y, times factor, to the start of x.
func AddScaled(x, y []float32, factor float32) {
	n := len(y) / active.lanes
	done := n * active.lanes
	active.addScaled(x[:len(y)], y, n, factor)
	addScaledGo(x[done:], y[done:], len(y)-done, factor)
}
