package mp3

import "encoding/binary"

// bitsAt returns n bits, at most 56, from a bit of b on. Past its end are zeros.
func bitsAt(b []byte, at, n int) uint64 {
	var word [8]byte
	copy(word[:], b[at/8:])
	return binary.BigEndian.Uint64(word[:]) << (at % 8) >> (64 - n)
}

// bitWriter fills zeroed bytes, and needs eight to spare.
type bitWriter struct {
	out []byte
	at  int
}

func (w *bitWriter) write(v uint64, n int) {
	b := w.out[w.at/8:]
	binary.BigEndian.PutUint64(b, uint64(b[0])<<56|v<<(64-n-w.at%8))
	w.at += n
}

func (w *bitWriter) copy(src []byte, at, size int) {
	for size > 0 {
		n := min(size, 56)
		w.write(bitsAt(src, at, n), n)
		at, size = at+n, size-n
	}
}
