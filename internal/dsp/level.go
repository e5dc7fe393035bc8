package dsp

import (
	"math"
	"slices"
)

// Level is how loud some samples are.
type Level struct {
	// Energy is the sum of their squares, to about six digits.
	Energy float64
	// Peak is their largest magnitude.
	Peak float32
}

// LevelOf measures finite samples.
func LevelOf(x []float32) (level Level) {
	const columns, mostRows = 32, 256
	w := borrowWorkspace()
	defer w.release()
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
