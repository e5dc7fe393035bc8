package audiotest

import (
	"math"
	"math/bits"
	"slices"
)

// predictor is a subframe's linear predictor.
type predictor struct {
	coefs            []int64
	precision, shift int // A precision of 0 marks a fixed predictor.
}

var fixedCoefs = [][]int64{{}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}}

func (o FLACOptions) subframe(w *bitWriter, row []int64, depth int) {
	var all int64
	for _, v := range row {
		all |= v
	}
	wasted := min(bits.TrailingZeros64(uint64(all)), depth-1)
	for i := range row {
		row[i] >>= wasted
	}
	depth -= wasted
	begin := func(kind int, samples []int64) {
		w.put(kind<<1|min(wasted, 1), 8)
		if wasted > 0 {
			w.unary(wasted - 1)
		}
		for _, v := range samples {
			w.put64(v, depth)
		}
	}

	p := predictor{coefs: fixedCoefs[min(o.choose(2, 0, 4), len(row)-1)]}
	if len(row) > 32 && o.choose(1, 0, 3) > 0 {
		p = fit(row, o.choose(8, 1, o.choose(8, 8, 32)), o.choose(12, 2, 15))
	}
	order := len(p.coefs)
	residuals, ok := p.residuals(row)
	switch {
	case slices.Min(row) == slices.Max(row):
		begin(0, row[:1])
	case !ok || o.choose(1, 0, 15) == 0:
		begin(1, row)
	case p.precision == 0:
		begin(8+order, row[:order])
		o.putResiduals(w, residuals, order)
	default:
		begin(31+order, row[:order])
		w.put(p.precision-1, 4)
		w.put(p.shift, 5)
		for _, c := range p.coefs {
			w.put64(c, p.precision)
		}
		o.putResiduals(w, residuals, order)
	}
}

// fit finds a predictor by Levinson's recursion. The conversions keep compilers
// from fusing operations, which would make the bytes depend on the CPU.
func fit(row []int64, order, precision int) predictor {
	windowed := make([]float64, len(row))
	for i, v := range row {
		windowed[i] = float64(v) * float64((i+1)*(len(row)-i))
	}
	correlation := make([]float64, order+1)
	for lag := range correlation {
		var sum float64
		for i, v := range windowed[lag:] {
			sum += float64(v * windowed[i])
		}
		correlation[lag] = sum
	}
	coefs, power := make([]float64, order), float64(correlation[0]*1.000001)+1
	for m := range order {
		k := correlation[m+1]
		for j := range m {
			k -= float64(coefs[j] * correlation[m-j])
		}
		k /= power
		previous := slices.Clone(coefs)
		for j := range m {
			coefs[j] -= float64(k * previous[m-1-j])
		}
		coefs[m], power = k, power*(1-float64(k*k))
	}
	_, exponent := math.Frexp(max(slices.Max(coefs), -slices.Min(coefs)))
	p := predictor{precision: precision, shift: min(max(precision-1-exponent, 0), 15)}
	limit := int64(1) << (precision - 1)
	for _, c := range coefs {
		p.coefs = append(p.coefs, min(max(int64(math.Round(math.Ldexp(c, p.shift))), -limit), limit-1))
	}
	return p
}

// residuals returns one for each sample, and whether they fit 31 bits.
func (p predictor) residuals(row []int64) ([]int64, bool) {
	out := make([]int64, len(row))
	for i := len(p.coefs); i < len(row); i++ {
		var sum int64
		for j, c := range p.coefs {
			sum += c * row[i-1-j]
		}
		out[i] = row[i] - sum>>p.shift
	}
	return out, slices.Min(out) >= -1<<30 && slices.Max(out) < 1<<30
}

func (o FLACOptions) putResiduals(w *bitWriter, residuals []int64, order int) {
	partitionOrder := min(o.choose(3, 0, 6), bits.TrailingZeros(uint(len(residuals))))
	for len(residuals)>>partitionOrder <= order {
		partitionOrder--
	}
	method := o.choose(0, 0, 1)
	if o.Depth > 16 {
		method = 1
	}
	w.put(method<<4|partitionOrder, 6)
	for partition := range slices.Chunk(residuals, len(residuals)>>partitionOrder) {
		o.putPartition(w, partition[order:], 4+method)
		order = 0
	}
}

func (o FLACOptions) putPartition(w *bitWriter, residuals []int64, parameterBits int) {
	var sum, all int64
	for _, v := range residuals {
		sum += v<<1 ^ v>>63
		all |= v<<1 ^ v>>63
	}
	escape := 1<<parameterBits - 1
	k := max(bits.Len64(uint64(sum/int64(len(residuals))))-1+o.choose(0, -3, 1), 0)
	if k >= escape || o.choose(1, 0, 15) == 0 {
		width := bits.Len64(uint64(all))
		w.put(escape, parameterBits)
		w.put(width, 5)
		for _, v := range residuals {
			w.put64(v, width)
		}
		return
	}
	w.put(k, parameterBits)
	for _, v := range residuals {
		folded := v<<1 ^ v>>63
		w.unary(int(folded >> k))
		w.put64(folded, k)
	}
}
