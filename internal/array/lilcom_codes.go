package array

import "math/bits"

const maxCodeWidth = 32

// lilcomCodes reads lilcom's stream of signed integers, lowest bit first.
//
// Each integer has a width in bits, which differs by at most 1 from that of the one before. In front of an
// integer lies the change to the next width: 0 for none, 10 for less, 11 for more. Its own top bit is left out
// unless a neighbour is wider, since it must then be set. At a width of 0, runs are counted in place of changes.
type lilcomCodes struct {
	data []byte
	// at counts the bits that have been read. Damage moves it past the data.
	at uint
	// width is that of the next integer. narrowed says that the one before it was wider.
	width    uint
	narrowed bool
	// zeros counts the integers that are left of a run of width 0.
	zeros uint64
}

// reset starts on the stream that lies so many bytes into data.
func (c *lilcomCodes) reset(data []byte, offset int) {
	*c = lilcomCodes{data: data, at: 8 * uint(offset)}
	c.width = uint(c.take(5))
	if c.width == 31 {
		c.width += uint(c.take(1))
	}
}

func (c *lilcomCodes) damaged() bool { return c.at > 8*uint(len(c.data)) }
func (c *lilcomCodes) giveUp()       { c.at = 8*uint(len(c.data)) + 1 }

// rest returns the whole bytes that have not been read.
func (c *lilcomCodes) rest() []byte { return c.data[min((c.at+7)/8, uint(len(c.data))):] }

// peek returns at least the next 57 bits, with zeros past the data.
func (c *lilcomCodes) peek() uint64 {
	data := c.data[min(c.at/8, uint(len(c.data))):]
	if len(data) >= 8 {
		return le.Uint64(data) >> (c.at % 8)
	}
	var last [8]byte
	copy(last[:], data)
	return le.Uint64(last[:]) >> (c.at % 8)
}

func (c *lilcomCodes) take(n uint) uint64 {
	value := c.peek() & (1<<n - 1)
	c.at += n
	return value
}

// next reads one integer. What it returns counts for nothing once the stream is damaged.
func (c *lilcomCodes) next() int32 {
	width := c.width
	if width == 0 {
		c.passZero()
		return 0
	}
	word := c.peek()
	changes, widens := uint(word&1), uint(word&(word>>1)&1)
	stored := width - 1 + widens
	if c.narrowed {
		stored = width
	}
	c.at += 1 + changes + stored
	c.width, c.narrowed = width+2*widens-changes, changes > widens
	if c.width > maxCodeWidth {
		c.giveUp()
	}
	return signed(uint32(withTopBit(word>>(1+changes), stored, width)))
}

// withTopBit returns an integer of some width, of which the lowest bits of word hold all bits, or all but the top one.
func withTopBit(word uint64, stored, width uint) uint64 {
	top := uint64(1) << (stored % 64)
	return (word&(top-1) | top) & (1<<(width%64) - 1)
}

// signed turns odd numbers into negative ones.
func signed(u uint32) int32 { return int32(u>>1) ^ -int32(u&1) }

// passZero reads an integer of width 0. The first of a run is preceded by the run's length, in Elias's gamma code.
func (c *lilcomCodes) passZero() {
	if c.zeros == 0 {
		digits := uint(bits.TrailingZeros64(c.peek()))
		if digits > maxCodeWidth {
			c.giveUp()
			return
		}
		c.at += digits + 1
		c.zeros = 1<<digits + c.take(digits)
	}
	c.zeros--
	if c.zeros == 0 {
		c.width, c.narrowed = 1, false
	}
}

// read fills dst with the next integers.
func (c *lilcomCodes) read(dst []float32) {
	for len(dst) > 0 {
		dst = dst[c.readUsual(dst):]
		if len(dst) > 0 {
			dst[0], dst = float32(c.next()), dst[1:]
		}
	}
}
