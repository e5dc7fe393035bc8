package ogg

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// The limits on all the codebooks of a stream together. They are several times what encoders use.
const (
	maxEntries   = 1 << 18
	maxCodewords = 1 << 16
	maxValues    = 1 << 21
	// maxDimensions is for each one.
	maxDimensions = 64
)

var errVorbisHeader = source.Invalidf("the Vorbis headers are corrupt, or their codebooks are over the size limit")

// checkSetup returns the block size of each mode, and the header for the library.
// It refuses what would make that, which believes every count, loop forever or
// allocate gigabytes.
func checkSetup(header []byte, channels int, sizes [2]int64) (blocks []int64, mended []byte, err error) {
	body, ok := bytes.CutPrefix(header, []byte(vorbisSetupMagic))
	s := setupReader{data: body, bad: !ok}
	s.repeat(8, s.codebook)
	s.repeat(6, func() { s.require(s.read(16) == 0) })
	s.repeat(6, s.floor)
	s.repeat(6, s.residue)
	s.repeat(6, func() { s.mapping(channels) })
	s.repeat(6, func() {
		blocks = append(blocks, sizes[s.read(1)])
		s.skip(16 + 16 + 8)
	})
	switch s.require(s.read(1) == 1); {
	case s.bad:
		return nil, nil, errVorbisHeader
	case s.hasFloor0:
		return nil, nil, ErrOtherCodec // The library decodes it wrongly.
	}
	return blocks, append([]byte(vorbisSetupMagic), s.withDummyClasses()...), nil
}

// setupReader walks a setup header. Once it is bad, it reads zeros.
type setupReader struct {
	data                       []byte
	position                   int // in bits
	bad                        bool
	entries, codewords, values int
	hasFloor0                  bool
	classless                  []int // where floors without classes would have them
}

func (s *setupReader) require(holds bool) { s.bad = s.bad || !holds }

func (s *setupReader) skip(n int) {
	s.position += n
	s.require(s.position <= 8*len(s.data))
}

func (s *setupReader) read(n int) (v int) {
	if s.skip(n); s.bad {
		return 0
	}
	for i := range n {
		at := s.position - n + i
		v |= int(s.data[at/8]>>(at%8)&1) << i
	}
	return v
}

// repeat reads a count of so many bits, which is one less than the items that follow.
func (s *setupReader) repeat(countBits int, item func()) {
	for n := s.read(countBits); n >= 0 && !s.bad; n-- {
		item()
	}
}

func (s *setupReader) codebook() {
	s.require(s.read(24) == 0x564342)
	dimensions, entries := s.read(16), s.read(24)
	s.entries += entries
	if s.require(dimensions > 0 && dimensions <= maxDimensions && entries > 0 && s.entries <= maxEntries); s.bad {
		return
	}
	used := s.codewordLengths(entries)
	s.codewords += used
	s.require(used > 0 && s.codewords <= maxCodewords)
	lookup := s.read(4)
	if lookup == 0 {
		return
	}
	s.values += entries * dimensions
	s.require(lookup <= 2 && s.values <= maxValues)
	s.skip(32 + 32)
	width, stored := s.read(4)+1, entries*dimensions
	if lookup == 1 {
		// The library's own expression, so that both read the same bits.
		stored = int(math.Floor(math.Pow(float64(entries), 1/float64(dimensions))))
	}
	s.skip(1 + width*stored)
}

// codewordLengths returns how many of the entries have a codeword.
func (s *setupReader) codewordLengths(entries int) (used int) {
	if ordered := s.read(1) == 1; ordered {
		for length := s.read(5) + 1; used < entries && !s.bad; length++ {
			used += s.read(bits.Len(uint(entries - used)))
			s.require(length <= 32 && used <= entries)
		}
		return used
	}
	sparse := s.read(1) == 1
	for range entries {
		if !sparse || s.read(1) == 1 {
			s.skip(5)
			used++
		}
	}
	return used
}

func (s *setupReader) floor() {
	kind := s.read(16)
	if s.require(kind <= 1); kind == 0 {
		s.hasFloor0 = true
		s.skip(8 + 16 + 16 + 6 + 8)
		s.repeat(4, func() { s.skip(8) })
		return
	}
	var partitions [16]int // by class
	classes := 0
	for range s.read(5) {
		class := s.read(4)
		partitions[class]++
		classes = max(classes, class+1)
	}
	if classes == 0 {
		s.classless = append(s.classless, s.position)
	}
	points := 0
	for class := range classes {
		points += partitions[class] * (s.read(3) + 1)
		subclassBits := s.read(2)
		s.skip(8*min(subclassBits, 1) + 8<<subclassBits)
	}
	s.skip(2)
	s.skip(s.read(4) * points)
}

// withDummyClasses returns the header with a class in each floor that has none,
// as that of a 5.1 stream's bass channel: the library always reads one.
func (s *setupReader) withDummyClasses() []byte {
	const classBits = 3 + 2 + 8
	out := make([]byte, len(s.data)+2*len(s.classless))
	passed := 0
	for from := range s.position {
		if passed < len(s.classless) && from == s.classless[passed] {
			passed++
		}
		to := from + classBits*passed
		out[to/8] |= s.data[from/8] >> (from % 8) & 1 << (to % 8)
	}
	return out
}

func (s *setupReader) residue() {
	kind, begin, end := s.read(16), s.read(24), s.read(24)
	s.require(kind <= 2 && begin <= end)
	s.skip(24)
	classes, books := s.read(6)+1, 0
	s.skip(8)
	for range classes {
		books += bits.OnesCount(uint(s.read(3)))
		if s.read(1) == 1 {
			books += bits.OnesCount(uint(s.read(5)))
		}
	}
	s.skip(8 * books)
}

func (s *setupReader) mapping(channels int) {
	s.require(s.read(16) == 0)
	submaps := 1
	if s.read(1) == 1 {
		submaps += s.read(4)
	}
	if coupled := s.read(1) == 1; coupled {
		s.skip((s.read(8) + 1) * 2 * bits.Len(uint(channels-1)))
	}
	s.require(s.read(2) == 0)
	if submaps > 1 {
		s.skip(4 * channels)
	}
	s.skip(24 * submaps)
}
