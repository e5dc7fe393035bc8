package dsp

import (
	"math"
	"math/cmplx"
	"slices"
)

// MaxFFT is the longest frame and the largest transform, in samples.
const MaxFFT = 1 << 15

// An fft is a complex transform whose size has no prime factor above 5. It
// works in place and leaves frequency k at place(k).
type fft struct {
	size   int
	passes []fftPass
}

type fftPass struct {
	radix, span int
	twiddles    []float32
}

// newFFT returns nil for a size that it cannot split.
func newFFT(size int) *fft {
	f, block := &fft{size: size}, size
	for _, radix := range [...]int{4, 2, 3, 5} {
		for ; block%radix == 0; block /= radix {
			pass := fftPass{radix: radix, span: block / radix}
			for j := range pass.span {
				for leg := 1; leg < radix; leg++ {
					pass.twiddles = appendComplex(pass.twiddles, rootOfUnity(j*leg, block))
				}
			}
			f.passes = append(f.passes, pass)
		}
	}
	if block != 1 {
		return nil
	}
	return f
}

// place counts vectors, of which a complex value takes two.
func (f *fft) place(k int) int32 {
	at := 0
	for _, pass := range f.passes {
		at += k % pass.radix * pass.span
		k /= pass.radix
	}
	return int32(2 * at)
}

func (f *fft) transform(k *kernels, z []float32) { k.runPasses(f.passes, z[:2*f.size*k.lanes], nil) }

// cachedFloats leave some room in a first-level cache of 32 KB.
const cachedFloats = 6400

// runPasses finishes one part of z after the other once they fit the cache. Meanwhile it fetches
// a cache line of ahead for each butterfly, and returns what is left of that.
func (k *kernels) runPasses(passes []fftPass, z, ahead []float32) []float32 {
	blocks := 1
	for i, p := range passes {
		pass, lastPass := k.passesOf(p.radix)
		if p.span == 1 {
			lastPass(z, blocks)
			break
		}
		if len(ahead) == 0 {
			pass(z, p.twiddles, blocks, p.span, z)
		} else {
			pass(z, p.twiddles, blocks, p.span, ahead)
			ahead = ahead[min(len(ahead), blocks*p.span*cacheLine/4):]
		}
		if len(z) > cachedFloats {
			for size := 2 * p.span * k.lanes; len(z) > 0; z = z[size:] {
				ahead = k.runPasses(passes[i+1:], z[:size], ahead)
			}
			break
		}
		blocks *= p.radix
	}
	return ahead
}

// transformScrambled takes value k from place(k), and leaves the frequencies in order.
// The size has at most one factor of 3 or 5.
func (f *fft) transformScrambled(k *kernels, z []float32) {
	for _, p := range slices.Backward(f.passes) {
		switch blocks := f.size / (p.radix * p.span); {
		case p.span == 1:
			_, lastPass := k.passesOf(p.radix)
			lastPass(z, blocks)
		case p.radix == 2:
			k.join2(z, p.twiddles, blocks, p.span)
		default:
			k.join4(z, p.twiddles, blocks, p.span)
		}
	}
}

func (k *kernels) passesOf(radix int) (pass func(z, twiddles []float32, blocks, span int, ahead []float32), last func(z []float32, blocks int)) {
	switch radix {
	case 2:
		return k.pass2, k.lastPass2
	case 3:
		return k.pass3, k.lastPass3
	case 4:
		return k.pass4, k.lastPass4
	default:
		return k.pass5, k.lastPass5
	}
}

// rootOfUnity is exp(-2 pi i k/n).
func rootOfUnity(k, n int) complex128 { return cmplx.Rect(1, -2*math.Pi*float64(k%n)/float64(n)) }

func appendComplex(table []float32, z complex128) []float32 {
	return append(table, float32(real(z)), float32(imag(z)))
}

// A powerSpectrum takes a real frame of n vectors, which it may overwrite, and
// stores 4|X[k]|^2, or its square root, for k up to n/2. Filter banks take the 4 out for free.
type powerSpectrum interface {
	// compute may prefetch ahead while it is busy with arithmetic.
	compute(w *workspace, dst, frame, ahead []float32)
}

const powerGain = 4

func newPowerSpectrum(n int, root bool) powerSpectrum {
	half := newFFT(n / 2)
	if n%2 == 1 || half == nil {
		return newChirpSpectrum(n, root)
	}
	s := &packedSpectrum{fft: half, root: root}
	for k := range half.size/2 + 1 {
		s.places = append(s.places, half.place(k), half.place((half.size-k)%half.size))
		s.twiddles = appendComplex(s.twiddles, rootOfUnity(k, n))
	}
	return s
}

// packedSpectrum reads each two samples as one complex value, which halves the transform.
type packedSpectrum struct {
	fft      *fft
	places   []int32
	twiddles []float32
	root     bool
}

func (s *packedSpectrum) compute(w *workspace, dst, frame, ahead []float32) {
	w.runPasses(s.fft.passes, frame[:2*s.fft.size*w.lanes], ahead)
	measure := w.realPower
	if s.root {
		measure = w.realMagnitude
	}
	measure(dst, frame, s.places, s.twiddles, s.fft.size, len(s.places)/2)
}
