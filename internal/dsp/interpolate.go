package dsp

import "math"

// Between two input samples each tap is a polynomial of this many terms, good to 1e-5.
const terms = 8

// nodes are Chebyshev's in [-1, 1]; basis[i] is the polynomial that is 1 at nodes[i] and 0 at the others.
var nodes, basis = lagrangeBasis()

func lagrangeBasis() (nodes [terms]float64, basis [terms][terms]float64) {
	for i := range nodes {
		nodes[i] = math.Cos(math.Pi * (float64(i) + 0.5) / terms)
	}
	for i := range basis {
		basis[i][0] = 1
		for j, root := range nodes {
			if j == i {
				continue
			}
			lower := 0.0
			for power, c := range basis[i] {
				basis[i][power], lower = (lower-float64(root*c))/(nodes[i]-root), c
			}
		}
	}
	return nodes, basis
}

// interpolate serves ratios with too many phases for a table, by Farrow's
// method: one filter for each term runs over the input, which gives a
// polynomial for each gap between samples, and each output evaluates one.
func (c *conversion) interpolate(w *workspace, dst, src []float32) {
	const gaps = 512
	before := int(c.reach())
	taps := 2*before + 2
	weights := w.coefficients.floats(taps * terms)
	for k := range taps {
		c.fitTap(weights[k*terms:][:terms], float64(k-before))
	}
	polynomials := w.sums[0].floats(gaps * terms)
	first := -gaps
	for j := range dst {
		position := c.position(j)
		gap := int(position)
		if gap >= first+gaps {
			first = gap
			w.slideEight(polynomials, w.stretch(src, first-before, gaps+taps), weights, gaps/w.lanes, taps)
		}
		u := float32(2*(position-float64(gap)) - 1)
		p, uu := (*[terms]float32)(polynomials[(gap-first)*terms:]), float32(u*u)
		even := float32((float32((float32(p[6]*uu)+p[4])*uu)+p[2])*uu) + p[0]
		odd := float32((float32((float32(p[7]*uu)+p[5])*uu)+p[3])*uu) + p[1]
		dst[j] = even + float32(odd*u)
	}
}

// fitTap stores the polynomial of the input sample that lies offset past the start of a gap.
func (c *conversion) fitTap(dst []float32, offset float64) {
	var sums [terms]float64
	for i, node := range nodes {
		tap := c.tap(offset - float64((node+1)/2))
		for power := range sums {
			sums[power] += float64(tap * basis[i][power])
		}
	}
	for power, sum := range sums {
		dst[power] = float32(sum)
	}
}
