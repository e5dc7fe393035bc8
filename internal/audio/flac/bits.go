package flac

import (
	"encoding/binary"
	"math/bits"
)

// bitReader reads big-endian bits. Past the end it reads zeros, so that callers
// need only ask about an overrun once.
type bitReader struct {
	data []byte
	pos  int // in bits
}

// peekBits is how many bits of a peek are sure to be the stream's.
const peekBits = 57

func (r *bitReader) overrun() bool { return r.pos > 8*len(r.data) }

// peek returns the next bits in the high end of a word.
func (r *bitReader) peek() uint64 {
	i := r.pos >> 3
	if i+8 <= len(r.data) {
		return binary.BigEndian.Uint64(r.data[i:]) << (r.pos & 7)
	}
	var tail [8]byte
	copy(tail[:], r.data[min(i, len(r.data)):])
	return binary.BigEndian.Uint64(tail[:]) << (r.pos & 7)
}

func (r *bitReader) unsigned(n int) int {
	v := r.peek() >> (64 - n)
	r.pos += n
	return int(v)
}

func (r *bitReader) signed(n int) int64 {
	if n == 0 {
		return 0
	}
	v := int64(r.peek()) >> (64 - n)
	r.pos += n
	return v
}

// unary counts the zeros before the next one.
func (r *bitReader) unary() int {
	start := r.pos
	for !r.overrun() {
		if zeros := bits.LeadingZeros64(r.peek()); zeros < peekBits {
			r.pos += zeros + 1
			break
		}
		r.pos += peekBits
	}
	return r.pos - start - 1
}
