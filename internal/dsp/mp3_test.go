package dsp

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
