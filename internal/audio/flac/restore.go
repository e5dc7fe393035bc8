package flac

// lanes is how many subframes are restored at once, and how many samples of each
// make a step. Rows are padded to a multiple of it.
const lanes = 8

// narrow reports whether the samples fit 16 bits. Such a subframe needs only
// 32-bit sums: they may wrap, as a shift is at most 15.
func (s *subframe) narrow() bool { return s.depth <= 16 }

// restoreGo turns the residuals into samples. Only a faulty encoder makes
// samples that exceed their depth; they wrap at 16 bits if narrow, or else at 32.
func (s *subframe) restoreGo() {
	row := s.row[:s.samples]
	if s.narrow() && s.order <= 8 {
		restoreShort(row, (*[8]int32)(s.coefs[:]), s.shift, s.depth)
		return
	}
	wrap := 0
	if s.narrow() {
		wrap = 16
	}
	var oldestFirst [maxOrder]int64
	coefs := oldestFirst[:s.order]
	for j := range coefs {
		coefs[j] = int64(s.coefs[s.order-1-j])
	}
	for i, v := range row {
		past := row[max(0, i-len(coefs)):i]
		var sum int64
		for j, c := range coefs[len(coefs)-len(past):] {
			sum += c * int64(past[j])
		}
		row[i] = (int32(sum>>(s.shift&15)) + unfold(v)) << (wrap & 31) >> (wrap & 31)
	}
	for i := range row {
		row[i] <<= (32 - s.depth) & 31
	}
}

// restoreShort is restoreGo for what speech mostly has, with the past in registers.
func restoreShort(row []int32, c *[8]int32, shift, depth int) {
	var p0, p1, p2, p3, p4, p5, p6, p7 int32
	for i, v := range row {
		sum := c[7]*p7 + c[6]*p6 + c[5]*p5 + c[4]*p4 + c[3]*p3 + c[2]*p2 + c[1]*p1 + c[0]*p0
		p7, p6, p5, p4, p3, p2, p1 = p6, p5, p4, p3, p2, p1, p0
		p0 = int32(int16(sum>>(shift&15) + unfold(v)))
		row[i] = p0 << ((32 - depth) & 31)
	}
}
