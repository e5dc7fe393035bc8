package mp3

import (
	"math/bits"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// A lineReader turns a granule's Huffman codes into lines.
type lineReader struct {
	*codebooks
	bitReader
	gains gains
	lines *dsp.Lines
}

// read fills the lines, which must be zero, from the codes up to bit end. It reports whether the pairs lie before that.
func (r *lineReader) read(g *granule, l *layout, end uint) bool {
	start := 0
	for region, table := range g.tables {
		if table != 0 {
			r.readPairs(l.pairs[start:g.ends[region]], table)
		}
		start = g.ends[region]
	}
	if r.at > end {
		return false
	}
	r.readQuads(l.pairs[start:], &r.quads[g.quadTable], end)
	return true
}

func (r *lineReader) readPairs(pairs []pair, table int) {
	book := r.pairs[table]
	for {
		if pairs = r.readCommonPairs(pairs, &book.root); len(pairs) == 0 {
			return
		}
		r.readAnyPair(pairs[0], book, escapeBits[table])
		pairs = pairs[1:]
	}
}

// readCommonPairs stops at a long code or an escape, and returns the pairs that are left.
func (r *lineReader) readCommonPairs(pairs []pair, root *[1 << rootBits]pairEntry) []pair {
	// So many codes with their signs fit into the bits of one peek.
	const run = 57 / (rootBits + 2)
	at, word, values, lines := r.at, uint64(0), &r.signedPairs, r.lines
	for i := range pairs {
		if i%run == 0 {
			word = r.peekAt(at)
		}
		entry := root[word>>(64-rootBits)]
		if entry&(isLink|hasEscape) != 0 {
			r.at = at
			return pairs[i:]
		}
		// The rotation brings the signs to the bottom.
		word = bits.RotateLeft64(word, int(entry))
		at += uint(uint8(entry))
		value, p := &values[uint(entry>>6)|uint(word&3)], &pairs[i]
		gain := r.gains[p.band%uint32(len(r.gains))]
		lines[p.first], lines[p.second] = value[0]*gain, value[1]*gain
	}
	r.at = at
	return nil
}

func (r *lineReader) readAnyPair(p pair, book *pairBook, escape uint) {
	word := r.peek()
	entry := book.root[word>>(64-rootBits)]
	for rest := word << rootBits; entry&isLink != 0; rest <<= linkBits {
		entry = book.links[entry>>8][rest>>(64-linkBits)]
	}
	length := uint(entry & lengthMask)
	r.at += length
	word = bits.RotateLeft64(word, int(length))
	values := r.signedPairs[uint(entry>>8<<2)|uint(word&3)]
	if entry&hasEscape != 0 {
		for i, magnitude := range [...]uint{uint(entry >> 12), uint(entry >> 8 & 15)} {
			extra, signed := escape*((magnitude+1)>>4), (magnitude+15)>>4
			word = bits.RotateLeft64(word, int(extra+signed))
			r.at += extra + signed
			values[i] = r.powers[magnitude+uint(word>>1)&(1<<(extra&63)-1)] * signs[word&1]
		}
	}
	gain := r.gains[p.band]
	r.lines[p.first], r.lines[p.second] = values[0]*gain, values[1]*gain
}

var signs = [2]float32{1, -1}

// readQuads drops a last quad that reaches past the end, as encoders fill with any bits.
func (r *lineReader) readQuads(pairs []pair, book *[1 << rootBits]quadEntry, end uint) {
	const run = 4
	at, word, values, lines := r.at, uint64(0), &r.signedPairs, r.lines
	for i := 0; i < len(pairs); i += 2 {
		if i%(2*run) == 0 {
			word = r.peekAt(at)
		}
		entry := &book[word>>(64-rootBits)]
		word <<= entry.length & 63
		if at += uint(entry.length); at > end {
			return
		}
		value, p := &values[entry.first], &pairs[i]
		gain := r.gains[p.band%uint32(len(r.gains))]
		lines[p.first], lines[p.second] = value[0]*gain, value[1]*gain
		if i+1 < len(pairs) {
			value, p = &values[entry.second], &pairs[i+1]
			gain = r.gains[p.band%uint32(len(r.gains))]
			lines[p.first], lines[p.second] = value[0]*gain, value[1]*gain
		}
	}
}
