package mp3

import "encoding/binary"

// bitReader reads fields, and needs eight bytes to spare after the last.
type bitReader struct {
	data []byte
	at   uint
}

// peek returns at least 57 bits, from the top down.
func (r *bitReader) peek() uint64 { return binary.BigEndian.Uint64(r.data[r.at/8:]) << (r.at % 8) }

// read takes a field of up to 32 bits.
func (r *bitReader) read(bits uint) int {
	field := r.peek() >> 32 << (bits & 63) >> 32
	r.at += bits
	return int(field)
}

func (r *bitReader) flag() bool { return r.read(1) == 1 }
