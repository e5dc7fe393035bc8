package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

const (
	maxDigitBits = 11
	// Under this many indices, counting costs more than comparing.
	minRadixSort = 64
)

// sorter sorts indices by their keys, stably and in linear time.
type sorter struct {
	scratch []uint32
}

func (s *sorter) sort(indices, keys []uint32, descending bool) {
	var flip uint32
	if descending {
		flip = math.MaxUint32
	}
	if len(indices) < minRadixSort {
		slices.SortStableFunc(indices, func(a, b uint32) int { return cmp.Compare(keys[a]^flip, keys[b]^flip) })
		return
	}
	var varying uint32
	first := keys[indices[0]]
	for _, index := range indices {
		varying |= keys[index] ^ first
	}
	if varying == 0 {
		return
	}
	low, high := bits.TrailingZeros32(varying), bits.Len32(varying)
	digitBits := ceilDiv(high-low, ceilDiv(high-low, maxDigitBits))
	if len(s.scratch) < len(indices) {
		s.scratch = make([]uint32, len(indices))
	}
	from, to := indices, s.scratch[:len(indices)]
	for shift := low; shift < high; shift += digitBits {
		sortByDigit(to, from, keys, flip, uint(shift), 1<<digitBits-1)
		from, to = to, from
	}
	copy(indices, from)
}

func sortByDigit(to, from, keys []uint32, flip uint32, shift uint, mask uint32) {
	var next [1 << maxDigitBits]uint32
	for _, index := range from {
		next[(keys[index]^flip)>>shift&mask]++
	}
	var position uint32
	for digit, count := range next[:mask+1] {
		next[digit] = position
		position += count
	}
	for _, index := range from {
		digit := (keys[index] ^ flip) >> shift & mask
		to[next[digit]] = index
		next[digit]++
	}
}

func ceilDiv(a, b int) int {
	return (a + b - 1) / b
}

// countFrom fills indices with first, first+1 and so on.
func countFrom(indices []uint32, first int) {
	for i := range indices {
		indices[i] = uint32(first + i)
	}
}
