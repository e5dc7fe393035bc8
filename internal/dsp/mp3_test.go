package dsp

import (
	"slices"
	"testing"
)

// The generator decides how much scratch a kernel takes, and nothing else ties shelfSize to that.
func TestMP3KernelsStayOnTheirShelf(t *testing.T) {
	var s synthesisState
	tables := mp3Tables()
	for _, k := range supportedKernels() {
		scratch := slices.Repeat([]float32{1}, 2*len(s.scratch))
		k.longBlocks(s.slots[:], s.overlap[:], s.lines[:], tables.signs, tables.windows[LongBlock], scratch)
		k.shortBlocks(s.slots[:], s.overlap[:], s.lines[:], tables.signs, tables.windows[ShortBlocks], scratch)
		k.modulateSlots(s.sums[:], s.slots[:], scratch, 1)
		if slices.Contains(scratch[shelfSize*k.lanes:], 0) {
			t.Errorf("with %d lanes, a kernel takes more than %d vectors", k.lanes, shelfSize)
		}
	}
}

// synthesise reads x as granules of every kind, and drains them in runs of every length.
// Package mp3 holds the values to another decoder's.
func synthesise(s *MP3Synthesis) func(dst, x []float32) {
	return func(dst, x []float32) {
		s.Reset()
		for granule, run := 0, 0; len(dst) > 0; run++ {
			for range min(1+run%GranulesAtOnce, len(dst)/GranuleSize) {
				copy(s.Lines()[:], x[granule*GranuleSize:])
				SumAndDifference(s.Lines(), &s.overlap)
				s.Add(BlockType(granule%4), granule%3*2)
				granule++
			}
			dst = dst[copy(dst, s.Drain()):]
		}
	}
}
