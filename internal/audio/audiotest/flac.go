package audiotest

import (
	"math/bits"
	"math/rand/v2"
)

// FLAC returns a 16-bit file, encoded much as the reference encoder does by
// default. The channels must be equally long.
func FLAC(rate int, channels ...[]int16) []byte {
	wide := make([][]int32, len(channels))
	for c, channel := range channels {
		wide[c] = make([]int32, len(channel))
		for i, v := range channel {
			wide[c][i] = int32(v)
		}
	}
	return FLACOptions{Rate: rate, Depth: 16, Block: 4096}.Encode(wide...)
}

// FLACOptions says how to encode a FLAC file.
type FLACOptions struct {
	Rate, Depth int
	// Block is the number of samples in a frame, or the most if Variable.
	Block int
	// Variable draws the size of each block. It needs Random.
	Variable bool
	// Piped leaves out the length and frame sizes, as an encoder on a pipe must.
	Piped bool
	// Random, if set, makes every choice of the encoder by chance, good or bad,
	// so that a few files cover all of the format.
	Random *rand.Rand
}

// Encode returns the file. It has no MD5 sum.
func (o FLACOptions) Encode(channels ...[]int32) []byte {
	var frames []byte
	total, largest, minBlock := len(channels[0]), 0, o.Block
	if o.Variable {
		minBlock = 16
	}
	for start := 0; start < total; {
		n := min(o.choose(o.Block, minBlock, o.Block), total-start)
		frame := o.frame(channels, start, n)
		frames, largest = append(frames, frame...), max(largest, len(frame))
		start += n
	}
	if o.Piped {
		total, largest = 0, 0
	}
	w := bitWriter{bytes: []byte("fLaC\x80\x00\x00\x22")}
	w.put(minBlock, 16)
	w.put(o.Block, 16)
	w.put(0, 24)
	w.put(largest, 24)
	w.put(o.Rate, 20)
	w.put(len(channels)-1, 3)
	w.put(o.Depth-1, 5)
	w.put64(int64(total), 36)
	return append(append(w.bytes, make([]byte, 16)...), frames...)
}

// choose returns usual, or with Random any number from low to high.
func (o FLACOptions) choose(usual, low, high int) int {
	if o.Random == nil {
		return usual
	}
	return low + o.Random.IntN(high-low+1)
}

func (o FLACOptions) frame(channels [][]int32, start, n int) []byte {
	rows := make([][]int64, len(channels))
	for c, channel := range channels {
		rows[c] = make([]int64, n)
		for i, v := range channel[start : start+n] {
			rows[c][i] = int64(v)
		}
	}
	assignment, side := len(rows)-1, -1
	if len(rows) == 2 {
		assignment, side = decorrelate(rows[0], rows[1], o.choose(3, 0, 3))
	}
	var w bitWriter
	if o.Variable {
		w.put(0xFFF9, 16)
	} else {
		w.put(0xFFF8, 16)
		start /= o.Block
	}
	w.put(0x70, 8) // The block size follows; the rate is that of STREAMINFO.
	w.put(assignment, 4)
	w.put(map[int]int{8: 1, 12: 2, 16: 4, 20: 5, 24: 6, 32: 7}[o.Depth]<<1, 4)
	w.codedNumber(start)
	w.put(n-1, 16)
	w.put(checksum(w.bytes, 0x107), 8)
	for c, row := range rows {
		depth := o.Depth
		if c == side {
			depth++
		}
		o.subframe(&w, row, depth)
	}
	w.put(0, -w.count&7)
	w.put(checksum(w.bytes, 0x18005), 16)
	return w.bytes
}

// decorrelate rewrites a stereo pair, and returns the header's code for the mode
// and which row became the side channel.
func decorrelate(left, right []int64, mode int) (assignment, side int) {
	for i, l := range left {
		switch r := right[i]; mode {
		case 1:
			right[i] = l - r
		case 2:
			left[i] = l - r
		case 3:
			left[i], right[i] = (l+r)>>1, l-r
		}
	}
	return [...]int{1, 8, 9, 10}[mode], [...]int{-1, 1, 0, 1}[mode]
}

// checksum divides by the polynomial, a bit at a time.
func checksum(b []byte, polynomial int) (crc int) {
	width := bits.Len(uint(polynomial)) - 1
	for _, c := range b {
		crc ^= int(c) << (width - 8)
		for range 8 {
			crc = crc<<1 ^ polynomial&-(crc>>((width-1)&31))
		}
	}
	return crc
}

// bitWriter writes big-endian bits.
type bitWriter struct {
	bytes   []byte
	pending uint64
	count   int // of pending bits
}

func (w *bitWriter) put(v, n int) { w.put64(int64(v), n) }

func (w *bitWriter) put64(v int64, n int) {
	w.pending = w.pending<<n | uint64(v)&(1<<n-1)
	for w.count += n; w.count >= 8; w.count -= 8 {
		w.bytes = append(w.bytes, byte(w.pending>>(w.count-8)))
	}
}

func (w *bitWriter) unary(zeros int) {
	for ; zeros > 32; zeros -= 32 {
		w.put(0, 32)
	}
	w.put(1, zeros+1)
}

func (w *bitWriter) codedNumber(v int) {
	if v < 0x80 {
		w.put(v, 8)
		return
	}
	more := (bits.Len(uint(v)) - 2) / 5
	w.put(0xFF80>>more|v>>(6*more), 8)
	for i := more - 1; i >= 0; i-- {
		w.put(0x80|v>>(6*i)&0x3F, 8)
	}
}
