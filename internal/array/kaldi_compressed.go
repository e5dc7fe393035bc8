package array

import "math"

const (
	kaldiRangeSize  = 16 // The lowest value, the range, the rows and the columns.
	kaldiColumnSize = 8  // Four quantiles of a column, in CM only.
)

// decompress decodes a compressed Kaldi matrix in storage order. It rounds
// where kaldiio does; the float32 conversions forbid fused multiply-adds.
func decompress(dst []float32, data []byte, ref Ref) {
	lowest, span := math.Float32frombits(le.Uint32(data)), math.Float32frombits(le.Uint32(data[4:]))
	data = data[kaldiRangeSize:]
	wide := func(i int) float32 { return lowest + float32(le.Uint16(data[2*i:]))*span/65535 }
	switch ref.Encoding.element() {
	case kaldiCM3:
		for i := range dst {
			dst[i] = lowest + float32(data[i])*span/255
		}
	case kaldiCM2:
		for i := range dst {
			dst[i] = wide(i)
		}
	case kaldiCM:
		columns, rows := ref.runs()
		codes := data[columns*kaldiColumnSize:]
		for j := range columns {
			quantiles := [4]float32{wide(4 * j), wide(4*j + 1), wide(4*j + 2), wide(4*j + 3)}
			interpolate(dst[j*rows:][:rows], codes[j*rows:], quantiles)
		}
	}
}

// interpolate places the four quantiles at the codes 0, 64, 192 and 255.
func interpolate(dst []float32, codes []byte, q [4]float32) {
	pieces := [4]struct{ base, rise, first, step float32 }{
		{q[0], q[1] - q[0], 0, 1.0 / 64},
		{q[1], q[2] - q[1], 64, 1.0 / 128},
		{q[1], q[2] - q[1], 64, 1.0 / 128},
		{q[2], q[3] - q[2], 192, 1.0 / 63},
	}
	for i, code := range codes[:len(dst)] {
		// Codes are too random for a branch. 64 and 192 end their pieces.
		p := &pieces[max(int(code)-1, 0)/64]
		dst[i] = p.base + float32(p.rise*(float32(code)-p.first)*p.step)
	}
}
