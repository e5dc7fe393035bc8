package dsp

import "math"

// A Normalizer subtracts an offset from each column of some rows, and then
// scales it. It is within three units in the last place of float64 arithmetic.
type Normalizer struct {
	// The columns repeat until they fill whole vectors. An offset is high + low.
	highs, lows, scales []float32
}

// NewNormalizer takes an offset and a scale for each of at least one column.
func NewNormalizer(offsets, scales []float64) *Normalizer {
	n := normalizerIn(new(buffer), offsets, scales)
	return &n
}

// normalizerIn keeps the normalizer's tables in memory.
func normalizerIn(memory *buffer, offsets, scales []float64) Normalizer {
	size := maxLanes * len(offsets)
	tables := memory.floats(3 * size)
	n := Normalizer{highs: tables[:size], lows: tables[size : 2*size], scales: tables[2*size:]}
	for i, offset := range offsets {
		high := float32(offset)
		n.highs[i], n.lows[i], n.scales[i] = high, float32(offset-float64(high)), float32(min(scales[i], math.MaxFloat32))
	}
	for _, table := range [...][]float32{n.highs, n.lows, n.scales} {
		for done := len(offsets); done < size; {
			done += copy(table[done:], table[:done])
		}
	}
	return n
}

// Apply normalises the rows in place.
func (n *Normalizer) Apply(rows []float32) {
	for len(rows) > 0 {
		part := rows[:min(len(rows), len(n.scales))]
		done := len(part) / active.lanes * active.lanes
		active.normalize(part, n.highs, n.lows, n.scales, done/active.lanes)
		normalizeGo(part[done:], n.highs[done:], n.lows[done:], n.scales[done:], len(part)-done)
		rows = rows[len(part):]
	}
}

// A Standardizer gives numbers a mean of 0 and a deviation of about 1.
type Standardizer struct {
	// Unbiased divides the squares by n - 1, and not by n. A single number still has a variance of 0.
	Unbiased bool
	// The epsilons are added to the variance and to its root. One of them must be positive.
	VarianceEpsilon, DeviationEpsilon float64
}

// scale takes the mean square of count numbers whose mean is 0.
func (s Standardizer) scale(variance, count float64) float64 {
	if s.Unbiased && count > 1 {
		variance = float64(variance * (count / (count - 1)))
	}
	return 1 / (math.Sqrt(variance+s.VarianceEpsilon) + s.DeviationEpsilon)
}

// Apply standardizes each column of the rows in place.
func (s Standardizer) Apply(rows []float32, width int) {
	w := borrowWorkspace()
	defer w.release()
	switch {
	case len(rows) == 0:
	case width == 1:
		s.samples(w, rows)
	default:
		s.columns(w, rows, width)
	}
}

// samples takes the mean off first, as float32 squares would lose a quiet signal on a large offset.
func (s Standardizer) samples(w *workspace, x []float32) {
	const columns = 64 // Gives the normalizer many vectors a call.
	var means, ones [columns]float64
	count := float64(len(x))
	for i, mean := 0, Sum(x)/count; i < columns; i++ {
		means[i], ones[i] = mean, 1
	}
	centre := normalizerIn(&w.coefficients, means[:], ones[:])
	centre.Apply(x)
	w.rescale(x, float32(s.scale(w.level(x).Energy/count, count)), 0, -math.MaxFloat32, math.MaxFloat32)
}

func (s Standardizer) columns(w *workspace, rows []float32, width int) {
	count, totals := float64(len(rows)/width), w.zeroTotals(2*width)
	means, scales := totals[:width], totals[width:]
	addColumns(means, scales, rows)
	for i, squares := range scales {
		means[i] /= count
		scales[i] = s.scale(max(squares/count-float64(means[i]*means[i]), 0), count)
	}
	n := normalizerIn(&w.coefficients, means, scales)
	n.Apply(rows)
}

// addColumns adds up each column, and its squares, in the order of the rows. A variance is the small difference of two
// such sums, so they need float64, which the kernels lack. The squares are exact, so fusing them changes nothing.
func addColumns(sums, squares []float64, rows []float32) {
	width := len(sums)
	squares = squares[:width]
	// Taking four rows at once spares most loads and stores of the totals.
	for ; len(rows) >= 4*width; rows = rows[4*width:] {
		first, second, third, fourth := rows[:width], rows[width:][:width], rows[2*width:][:width], rows[3*width:][:width]
		for i := range sums {
			a, b, c, d := float64(first[i]), float64(second[i]), float64(third[i]), float64(fourth[i])
			sums[i] = sums[i] + a + b + c + d
			squares[i] = squares[i] + a*a + b*b + c*c + d*d
		}
	}
	for ; len(rows) > 0; rows = rows[width:] {
		for i, v := range rows[:width] {
			sums[i] += float64(v)
			squares[i] += float64(v) * float64(v)
		}
	}
}
