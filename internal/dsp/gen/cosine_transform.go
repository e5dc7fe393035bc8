package main

import "math"

// A lazy value is loaded when it is called, and so takes no register until then.
type lazy func() vec

// A shelf is scratch memory for the values of a transform that outgrows the registers.
type shelf struct {
	pointer
	used int
}

func (s *shelf) put(v vec) lazy {
	place := s.used
	s.used++
	s.store(place, v)
	return func() vec { return s.load(place) }
}

// hold keeps a value of a transform of n points where there is room.
func (s *shelf) hold(n int, v vec) lazy {
	if n > 8 {
		return s.put(v)
	}
	return func() vec { return v }
}

// dct2 gives the sums of x[i] cos(pi k (2i+1) / 2n), by Lee's halving.
func (s *shelf) dct2(x []lazy, out func(k int, v vec)) {
	n := len(x)
	if n%2 == 1 {
		oddDCT2(x, out)
		return
	}
	var sums, differences []lazy
	for i := range n / 2 {
		a, b := x[i](), x[n-1-i]()
		sums, differences = append(sums, s.hold(n, a.add(b))), append(differences, s.hold(n, a.sub(b)))
	}
	s.dct2(sums, func(k int, v vec) { out(2*k, v) })
	s.dct4(differences, func(k int, v vec) { out(2*k+1, v) })
}

// dct4 gives the sums of x[i] cos(pi (2k+1) (2i+1) / 4n).
func (s *shelf) dct4(x []lazy, out func(k int, v vec)) {
	n := len(x)
	scaled, halves := make([]lazy, n), make([]lazy, n)
	for i := range x {
		scaled[i] = func() vec { return x[i]().times(0.5 / math.Cos(math.Pi*float64(2*i+1)/float64(4*n))) }
	}
	s.dct2(scaled, func(k int, v vec) { halves[k] = s.hold(n, v) })
	current := halves[0]()
	for k, half := range halves[1:] {
		next := half()
		out(k, current.add(next))
		current = next
	}
	out(n-1, current)
}

// oddDCT2 folds x about its middle, and then sums directly.
func oddDCT2(x []lazy, out func(k int, v vec)) {
	n := len(x)
	var folded [2][]vec
	for i := range n / 2 {
		a, b := x[i](), x[n-1-i]()
		folded[0], folded[1] = append(folded[0], a.add(b)), append(folded[1], a.sub(b))
	}
	folded[0] = append(folded[0], x[n/2]())
	for k := range n {
		var sum vec
		for i, v := range folded[k%2] {
			if turns := k * (2*i + 1); turns%(2*n) != n {
				sum = sum.plusOrAlone(v.times(math.Cos(math.Pi * float64(turns) / float64(2*n))))
			}
		}
		out(k, sum)
	}
}

func (a vec) times(factor float64) vec {
	if factor == 1 {
		return a
	}
	return a.mul(a.k.float(factor))
}

// plusOrAlone is add, for a sum that may have no term yet.
func (a vec) plusOrAlone(b vec) vec {
	if a.parts == nil {
		return b
	}
	return a.add(b)
}
