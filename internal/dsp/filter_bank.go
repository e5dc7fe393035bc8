package dsp

import (
	"math"
	"slices"
)

// MaxBins is the most filters that a mel bank can have.
const MaxBins = 1024

// A filterBank is a matrix whose rows are zero outside one run. The kernel bandSums applies four rows
// at once, a quad, so the runs of a quad are all made as long as its longest.
type filterBank struct {
	rows, quads int
	// layout has five numbers for each quad: the length of its runs, and the column at which each starts.
	layout []int32
	// weights has the runs of each quad in turn, interleaved.
	weights []float32
	// empty counts the rows that are all zero.
	empty int
}

func newFilterBank(rows, columns int, weight func(row, column int) float32) *filterBank {
	b := &filterBank{rows: rows, quads: ceilDiv(rows, 4)}
	for quad := range b.quads {
		var dense [4][]float32
		var starts [4]int
		length := 0
		for i := range dense {
			dense[i] = make([]float32, columns)
			if row := 4*quad + i; row < rows {
				for column := range columns {
					dense[i][column] = weight(row, column)
				}
				start, end := nonZeroRun(dense[i])
				starts[i], length = start, max(length, end-start)
				if start == end {
					b.empty++
				}
			}
		}
		b.appendQuad(dense, starts, length)
	}
	return b
}

func nonZeroRun(row []float32) (start, end int) {
	for end = len(row); end > 0 && row[end-1] == 0; {
		end--
	}
	return max(0, slices.IndexFunc(row, func(v float32) bool { return v != 0 })), end
}

// appendQuad adds four rows. A run that would pass the last column starts earlier instead.
func (b *filterBank) appendQuad(dense [4][]float32, starts [4]int, length int) {
	b.layout = append(b.layout, int32(length))
	for i, row := range dense {
		starts[i] = min(starts[i], len(row)-length)
		b.layout = append(b.layout, int32(starts[i]))
	}
	for column := range length {
		for i, row := range dense {
			b.weights = append(b.weights, row[starts[i]+column])
		}
	}
}

// apply returns a vector for each row, in into, with room for a group of logarithms after them.
func (b *filterBank) apply(w *workspace, into *buffer, src []float32) []float32 {
	dst := w.vectors(into, 4*b.quads+logGroup)
	w.bandSums(dst, src, b.layout, b.weights, b.quads)
	return dst
}

func kaldiMel(hz float64) float64 { return 1127 * math.Log(1+hz/700) }

// kaldiMel32 and kaldiHertz32 round each step to float32. So does torchaudio,
// and its weights differ from the exact ones by more than the FFT's own error.
func kaldiMel32(hz float32) float32 {
	return float32(1127 * float32(math.Log(float64(1+hz/700))))
}

func kaldiHertz32(mel float32) float32 { return float32(700 * (float32(exp(float64(mel/1127))) - 1)) }

// kaldiBank has triangles that are straight in mel. warp, if not nil, moves their corners in Hz.
func kaldiBank(bins, fftSize, rate int, low, high float64, warp func(float64) float64, gain float32) *filterBank {
	step := float32((kaldiMel(high) - kaldiMel(low)) / float64(bins+1))
	edges := make([]float32, bins+2)
	for i := range edges {
		edges[i] = float32(kaldiMel(low)) + float32(float32(i)*step)
		if warp != nil {
			edges[i] = kaldiMel32(float32(warp(float64(kaldiHertz32(edges[i])))))
		}
	}
	mels := make([]float32, fftSize/2)
	for k := range mels {
		mels[k] = kaldiMel32(float32(float32(float64(rate)/float64(fftSize)) * float32(k)))
	}
	return newFilterBank(bins, len(mels), func(bin, k int) float32 { return gain * triangle(edges[bin:], mels[k]) })
}

// triangle rises from corners[0] to 1 at corners[1], and falls to corners[2].
func triangle[F float32 | float64](corners []F, x F) F {
	if x <= corners[0] || x >= corners[2] {
		return 0
	}
	return min((x-corners[0])/(corners[1]-corners[0]), (corners[2]-x)/(corners[2]-corners[1]))
}

// Slaney's scale is linear below its knee and logarithmic above.
const slaneyKneeHertz, slaneyKneeMel = 1000.0, 15.0

var slaneyLogStep = math.Log(6.4) / 27

// SlaneyMel returns a frequency on the scale along which [Mel] spaces its bins evenly by default.
func SlaneyMel(hz float64) float64 {
	if hz < slaneyKneeHertz {
		return hz * slaneyKneeMel / slaneyKneeHertz
	}
	return slaneyKneeMel + math.Log(hz/slaneyKneeHertz)/slaneyLogStep
}

func slaneyHertz(mel float64) float64 {
	if mel < slaneyKneeMel {
		return mel * slaneyKneeHertz / slaneyKneeMel
	}
	return slaneyKneeHertz * exp((mel-slaneyKneeMel)*slaneyLogStep)
}

// htkHertz is the inverse of kaldiMel, which differs from HTK's scale only by a factor.
func htkHertz(mel float64) float64 { return 700 * (exp(mel/1127) - 1) }

// melFilters are triangles that are straight in Hz, with their corners evenly spaced in mel from low to high.
// The scale is Slaney's and the areas are equal, unless the flags say otherwise.
type melFilters struct {
	bins                int
	low, high           float64
	htkScale, unitPeaks bool
}

func (f melFilters) bank(fftSize, rate int, gain float64) *filterBank {
	mel, hertz := SlaneyMel, slaneyHertz
	if f.htkScale {
		mel, hertz = kaldiMel, htkHertz
	}
	low, high := mel(f.low), mel(f.high)
	edges := make([]float64, f.bins+2)
	for i := range edges {
		edges[i] = hertz(low + (high-low)*float64(i)/float64(f.bins+1))
	}
	return newFilterBank(f.bins, fftSize/2+1, func(bin, k int) float32 {
		weight := gain * triangle(edges[bin:], float64(k)*float64(rate)/float64(fftSize))
		if f.unitPeaks {
			return float32(weight)
		}
		return float32(weight * 2 / (edges[bin+2] - edges[bin]))
	})
}
