package mp3

import (
	"encoding/binary"
	"math/bits"
)

// bitReader reads fields, and needs eight bytes to spare after the last.
type bitReader struct {
	data []byte
	at   uint
}

// peekAt returns at least 57 bits, from the top down.
func (r *bitReader) peekAt(at uint) uint64 { return binary.BigEndian.Uint64(r.data[at/8:]) << (at % 8) }

func (r *bitReader) peek() uint64 { return r.peekAt(r.at) }

// read takes a field of up to 32 bits.
func (r *bitReader) read(size uint) int {
	field := r.peek() >> 32 << (size & 63) >> 32
	r.at += size
	return int(field)
}

func (r *bitReader) flag() bool { return r.read(1) == 1 }

// readRun takes fields of up to 7 bits.
func (r *bitReader) readRun(fields []uint8, size uint) {
	word, mask := uint64(0), uint8(1<<size-1)
	for i := range fields {
		if i%8 == 0 {
			word = r.peek()
		}
		word = bits.RotateLeft64(word, int(size))
		fields[i] = uint8(word) & mask
		r.at += size
	}
}
