package dsp

import (
	"math/bits"
	"math/cmplx"
)

// chirpSpectrum serves any size by Bluestein's method: the DFT of a frame has
// the magnitudes of the frame times a chirp, convolved with the opposite chirp.
type chirpSpectrum struct {
	fft             *fft
	chirp, response []float32
	inOrder, bins   []int32
	root            bool
}

func newChirpSpectrum(n int, root bool) *chirpSpectrum {
	size := 1 << bits.Len(uint(n+n/2))
	s := &chirpSpectrum{fft: newFFT(size), root: root}
	opposite := make([]complex128, size)
	for i := range n {
		chirp := rootOfUnity(i*i, 2*n)
		s.chirp = appendComplex(s.chirp, chirp)
		opposite[(size-i)%size] = cmplx.Conj(chirp)
		if i <= n/2 {
			opposite[i] = cmplx.Conj(chirp)
			// A forward transform stands in for the inverse, and reverses the order.
			s.bins = append(s.bins, s.fft.place((size-i)%size))
		}
	}
	for k, z := range exactFFT(opposite) {
		s.response = appendComplex(s.response, z*complex(2/float64(size), 0))
		s.inOrder = append(s.inOrder, s.fft.place(k))
	}
	return s
}

func (s *chirpSpectrum) compute(w *workspace, dst, frame, _ []float32) {
	chirped, filtered := w.vectors(&w.chirped, 2*s.fft.size), w.vectors(&w.filtered, 2*s.fft.size)
	w.modulate(chirped, frame, s.chirp, len(s.chirp)/2)
	clear(chirped[len(s.chirp)*w.lanes:])
	s.fft.transform(w.kernels, chirped)
	w.gatherProducts(filtered, chirped, s.inOrder, s.response, s.fft.size)
	s.fft.transform(w.kernels, filtered)
	w.complexPower(dst, filtered, s.bins, len(s.bins))
	if s.root {
		w.squareRoot(dst, len(s.bins))
	}
}

// exactFFT transforms a power of two of values in float64, for building tables.
func exactFFT(x []complex128) []complex128 {
	half := len(x) / 2
	if half == 0 {
		return x
	}
	sums, differences := make([]complex128, half), make([]complex128, half)
	for i := range half {
		sums[i], differences[i] = x[i]+x[half+i], (x[i]-x[half+i])*rootOfUnity(i, len(x))
	}
	even, odd := exactFFT(sums), exactFFT(differences)
	for i := range half {
		x[2*i], x[2*i+1] = even[i], odd[i]
	}
	return x
}
