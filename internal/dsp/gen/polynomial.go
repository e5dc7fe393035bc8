package main

import "math"

// fit returns the coefficients, constant first, of the polynomial that meets f
// at the Chebyshev nodes of [low, high]. That is close to the best possible.
func fit(degree int, low, high float64, f func(float64) float64) []float64 {
	n := degree + 1
	nodes, differences := make([]float64, n), make([]float64, n)
	for i := range n {
		nodes[i] = (low+high)/2 + (high-low)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		differences[i] = f(nodes[i])
	}
	for order := 1; order < n; order++ {
		for i := n - 1; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (nodes[i] - nodes[i-order])
		}
	}
	for order := n - 2; order >= 0; order-- {
		for i := order; i < n-1; i++ {
			differences[i] -= nodes[order] * differences[i+1]
		}
	}
	return differences
}

// polynomial evaluates coefficients, constant first, at a.
func (a vec) polynomial(coefficients []float64) vec {
	last := len(coefficients) - 1
	sum := a.mul(a.k.float(coefficients[last]))
	for i := last - 1; i > 0; i-- {
		sum = sum.add(a.k.float(coefficients[i])).mul(a)
	}
	return sum.add(a.k.float(coefficients[0]))
}

// A positive float is 2^exponent * (1 + fraction), with the fraction in this range.
const (
	lowestFraction  = math.Sqrt2/2 - 1
	highestFraction = math.Sqrt2 - 1
	halfSqrt2Bits   = 0x3f3504f3
	mantissaBits    = 23
)

func (a vec) fraction() vec {
	k := a.k
	return a.intSub(k.bits(halfSqrt2Bits)).and(k.bits(1<<mantissaBits - 1)).intAdd(k.bits(halfSqrt2Bits)).sub(k.float(1))
}

// exponent returns that of a / 2^scale.
func (a vec) exponent(scale uint32) vec {
	return a.intSub(a.k.bits(halfSqrt2Bits + scale<<mantissaBits)).shiftRightSigned(mantissaBits).toFloat()
}

// magnitudeAbove is all ones where the bits of |a| exceed limit, and else zero.
func (a vec) magnitudeAbove(limit uint32) vec {
	return a.and(a.k.bits(math.MaxInt32)).intAdd(a.k.bits(math.MaxInt32 - limit)).shiftRightSigned(31)
}
