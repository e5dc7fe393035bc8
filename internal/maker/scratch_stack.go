package maker

import "slices"

// A scratchStack lends buffers, which are given back in the opposite order, and keeps them for the next row.
type scratchStack struct {
	buffers [][]float32
	// taken counts those that are in use.
	taken int
}

// take returns n numbers of any content.
func (s *scratchStack) take(n int) []float32 {
	if s.taken == len(s.buffers) {
		s.buffers = append(s.buffers, nil)
	}
	buffer := &s.buffers[s.taken]
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	s.taken++
	return *buffer
}

// release gives back all that was taken since so many were in use.
func (s *scratchStack) release(taken int) { s.taken = taken }
