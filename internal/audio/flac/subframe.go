package flac

const maxOrder = 32

// subframe is one channel of a frame. Every kind is brought to one form, which
// is what lets any eight share a vector: a predictor that starts from silence,
// and a residual for each sample.
type subframe struct {
	// row holds the residuals, folded as by [fold], and after restoring the
	// samples, shifted to fill 32 bits. It has room for the stream's largest block.
	row     []int32
	samples int
	depth   int // without the wasted bits
	order   int
	shift   int
	coefs   [maxOrder]int32 // for the newest sample first; zero past order
	// long holds the samples of the one subframe that does not fit the form, the
	// 33-bit side channel of 32-bit stereo. It is empty for any other.
	long []int64
}

var fixedCoefs = [5][maxOrder]int32{{}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}}

// fold maps 0, -1, 1, -2... to 0, 1, 2, 3..., as Rice coding does.
func fold(v int32) int32 { return v<<1 ^ v>>31 }

func unfold(v int32) int32 { return int32(uint32(v)>>1) ^ -(v & 1) }

// parse reads a subframe of n samples, and reports whether it is well formed.
func (s *subframe) parse(r *bitReader, n, depth int) bool {
	kind, wasted := r.unsigned(7), 0
	if r.unsigned(1) == 1 {
		wasted = r.unary() + 1
	}
	if wasted >= depth {
		return false
	}
	s.samples, s.depth = n, depth-wasted
	s.order, s.shift, s.coefs, s.long = 0, 0, fixedCoefs[0], s.long[:0]
	switch {
	case depth > 32:
		return s.parseLong(r, kind, wasted)
	case kind == kindConstant:
		v := fold(int32(r.signed(s.depth)))
		for i := range s.row[:n] {
			s.row[i] = v
		}
	case kind == kindVerbatim:
		readPlain(r, s.row[:n], s.depth)
	default:
		var warmUp [maxOrder]int64
		if !s.parsePredicted(r, kind, &warmUp) {
			return false
		}
		for i, v := range warmUp[:s.order] {
			s.row[i] = fold(int32(v - s.predict(warmUp[:i])))
		}
	}
	return true
}

// The kinds of subframe. The last two are the first of a range, by order.
const (
	kindConstant = 0
	kindVerbatim = 1
	kindFixed    = 8
	kindLPC      = 32
)

// parsePredicted reads the first samples, the predictor and the other samples' residuals.
func (s *subframe) parsePredicted(r *bitReader, kind int, warmUp *[maxOrder]int64) bool {
	switch {
	case kind >= kindFixed && kind < kindFixed+len(fixedCoefs):
		s.order = kind - kindFixed
		s.coefs = fixedCoefs[s.order]
	case kind >= kindLPC && kind < kindLPC+maxOrder:
		s.order = kind - kindLPC + 1
	default:
		return false
	}
	for i := range s.order {
		warmUp[i] = r.signed(s.depth)
	}
	if kind >= kindLPC {
		precision := r.unsigned(4) + 1
		s.shift = int(r.signed(5))
		if precision > 15 || s.shift < 0 {
			return false
		}
		for i := range s.order {
			s.coefs[i] = int32(r.signed(precision))
		}
	}
	return readResiduals(r, s.row[:s.samples], s.order)
}

// predict returns the prediction for the sample that follows past.
func (s *subframe) predict(past []int64) int64 {
	var sum int64
	for j, c := range s.coefs[:min(s.order, len(past))] {
		sum += int64(c) * past[len(past)-1-j]
	}
	return sum >> s.shift
}

// parseLong reads and at once restores a subframe of 33 bits.
func (s *subframe) parseLong(r *bitReader, kind, wasted int) bool {
	switch kind {
	case kindConstant:
		v := r.signed(s.depth)
		for range s.samples {
			s.long = append(s.long, v)
		}
	case kindVerbatim:
		for range s.samples {
			s.long = append(s.long, r.signed(s.depth))
		}
	default:
		var warmUp [maxOrder]int64
		if !s.parsePredicted(r, kind, &warmUp) {
			return false
		}
		s.long = append(s.long, warmUp[:s.order]...)
		for _, v := range s.row[s.order:s.samples] {
			s.long = append(s.long, s.predict(s.long)+int64(unfold(v)))
		}
	}
	for i := range s.long {
		s.long[i] <<= wasted
	}
	return true
}
