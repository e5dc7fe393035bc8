package array

// The codes of speech features have some 8 bits, and are read four at a time. If the first of four has a
// usual width, none of them has a width of 0 or of over maxUsualBits, and together they take at most 54 bits.
const (
	leastUsualWidth, mostUsualWidth = 4, 10
	maxUsualBits                    = mostUsualWidth + 3
)

// An integer's size is all the bits that it takes, with the change in front of it. The next integer cannot be found before
// that is known. So the sizes for all four values of the first two bits are worked out ahead, each in a byte of one word.
const (
	eachByte = 0x01010101
	// These are what the sizes have beyond the width.
	extraBits, extraBitsIfNarrowed = 0x02000100, 0x02010201
)

// usualTables spares the reader of usual codes some arithmetic.
type usualTables struct {
	// These are indexed by an integer's first two bits: the bits of its change, and what to add to its width in each
	// byte, for the next width and for the next sizes.
	changeBits, toWidths, toSizes [4]int64
	// integers holds the results of signed.
	integers [1 << maxUsualBits]float32
}

var usual = func() *usualTables {
	t := &usualTables{
		changeBits: [4]int64{1, 2, 1, 2},
		toWidths:   [4]int64{0, -eachByte, 0, eachByte},
		toSizes:    [4]int64{extraBits, extraBitsIfNarrowed - eachByte, extraBits, extraBits + eachByte},
	}
	for u := range t.integers {
		t.integers[u] = float32(signed(uint32(u)))
	}
	return t
}()

// A usualCursor is a place among usual codes.
type usualCursor struct {
	// word holds the next left bits, which end at the byte at. Its higher bits are zero, or are those that follow.
	word     uint64
	left, at uint
	// widths has the next integer's width in each of four bytes, and sizes its sizes.
	widths, sizes int64
}

// readUsual is read for as long as widths are usual, and neither dst nor the data is about to end. It returns how many it has read.
func (c *lilcomCodes) readUsual(dst []float32) (done int) {
	if c.width < leastUsualWidth || c.width > mostUsualWidth {
		return 0
	}
	cursor := usualCursor{word: c.peek(), left: 8 - c.at%8, at: c.at/8 + 1, widths: int64(c.width) * eachByte}
	cursor.sizes = cursor.widths + extraBits
	if c.narrowed {
		cursor.sizes = cursor.widths + extraBitsIfNarrowed
	}
	done = readFours(dst, c.data, &cursor, usual)
	c.at, c.width, c.narrowed = 8*cursor.at-cursor.left, uint(uint8(cursor.widths)), cursor.sizes == cursor.widths+extraBitsIfNarrowed
	return done
}

// readFoursGo does the work of readUsual.
func readFoursGo(dst []float32, data []byte, cursor *usualCursor, t *usualTables) (done int) {
	c := *cursor
	for done+4 <= len(dst) && c.at+8 <= uint(len(data)) && uint8(c.widths)-leastUsualWidth <= mostUsualWidth-leastUsualWidth {
		c.word |= le.Uint64(data[c.at:c.at+8]) << (c.left % 64)
		c.at, c.left = c.at+(63-c.left)/8, c.left|56
		for range 4 {
			twoBits := c.word & 3
			size, change := uint(uint8(c.sizes>>(8*twoBits))), uint(t.changeBits[twoBits])
			dst[done] = t.integers[withTopBit(c.word>>(change%64), size-change, uint(c.widths))]
			c.word, c.left = c.word>>(size%64), c.left-size
			c.widths, c.sizes = c.widths+t.toWidths[twoBits], c.widths+t.toSizes[twoBits]
			done++
		}
	}
	*cursor = c
	return done
}
