package dsp

import "math"

// LeastEnergy is Lhotse's floor under the logarithm of mixed filter banks.
const LeastEnergy = 1e-10

// Exp stores in dst, which may be src, e to the power of each value. Those below -87 or above 88 count as these.
func Exp(dst, src []float32) {
	n := len(src) / active.lanes
	done := n * active.lanes
	active.exponential(dst[:len(src)], src, n)
	exponentialGo(dst[done:], src[done:], len(src)-done)
}

// Log replaces each value by ln(max(x, floor)).
func Log(x []float32, floor float32) {
	w := borrowWorkspace()
	defer w.release()
	n := len(x) / (logGroup * w.lanes) * logGroup
	w.takeLogarithms(x, n, floor)
	rest, group := x[n*w.lanes:], w.vectors(&w.energies, logGroup)
	clear(group[copy(group, rest):])
	w.takeLogarithms(group, logGroup, floor)
	copy(rest, group)
}

// RaiseTo replaces the values that are below floor by it.
func RaiseTo(x []float32, floor float32) {
	w := borrowWorkspace()
	defer w.release()
	w.rescale(x, 1, 0, floor, math.MaxFloat32)
}

// EnergyGain returns the factor that puts an energy so many decibels below a reference. It is 1 if either is 0.
func EnergyGain(energy, reference, decibels float64) float64 {
	if energy == 0 || reference == 0 {
		return 1
	}
	return reference / energy * Amplitude(-2*decibels)
}
