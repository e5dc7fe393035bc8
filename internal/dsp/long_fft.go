package dsp

// twiddleGroup is how many columns share a coarse twiddle.
const twiddleGroup = 16

// A layout writes a signal row by row into a matrix, which is stored as strips of one column a lane.
type layout struct{ rows, columns, lanes int }

// A longFFT transforms a matrix's columns and then its rows, each of which fits
// the first cache. Its frequencies stay scrambled, which a convolution does not mind.
type longFFT struct {
	layout
	down, across *fft
	// stripStride has a line to spare, so that the strips of one row fall in different sets of the cache.
	stripStride int
	// coarse and fine hold the twiddles between the two steps, with one row in each lane.
	coarse, fine []float32
}

var longFFTs Cache[layout, *longFFT]

func newLongFFT(shape layout) *longFFT {
	l := &longFFT{layout: shape, down: newFFT(shape.rows), across: newFFT(shape.columns)}
	l.stripStride = 2*l.rows*l.lanes + cacheLine/4
	l.coarse, l.fine = l.twiddles(l.columns/twiddleGroup, twiddleGroup), l.twiddles(twiddleGroup, 1)
	return l
}

// twiddles returns, for each vector of rows, those of count columns that lie step apart.
func (l *longFFT) twiddles(count, step int) []float32 {
	table := new(buffer).floats(2 * l.rows * count)
	for k := range l.rows {
		row := int(l.down.place(k)) / 2
		for i := range count {
			at, twiddle := 2*(row/l.lanes*count+i)*l.lanes+row%l.lanes, rootOfUnity(k*i*step, l.rows*l.columns)
			table[at], table[at+l.lanes] = float32(real(twiddle)), float32(imag(twiddle))
		}
	}
	return table
}

// moveRows runs stripsToRows or rowsToStrips on one vector of rows.
func (l *longFFT) moveRows(kernel func(z, strips, coarse, fine []float32, stripStride, groups int), z, matrix []float32, group int) {
	groups, at := l.columns/twiddleGroup, 2*group*l.lanes
	kernel(z, matrix[at*l.lanes:], l.coarse[at*groups:], l.fine[at*twiddleGroup:], l.stripStride, groups)
}

func (l *longFFT) strip(matrix []float32, column int) []float32 {
	return matrix[column/l.lanes*l.stripStride:][:2*l.rows*l.lanes]
}

// transformColumns takes the real parts from x at start, and the imaginary ones hop further on.
func (l *longFFT) transformColumns(w *workspace, matrix, x []float32, start, hop int, scale float32) {
	// Only between these rows are both parts wholly inside x.
	first := min(l.rows, ceilDiv(max(0, -start), l.columns))
	end := max(first, min(l.rows, (len(x)-start-hop)/l.columns))
	for column := 0; column < l.columns; column += l.lanes {
		strip := l.strip(matrix, column)
		clear(strip[:2*first*l.lanes])
		clear(strip[2*end*l.lanes:])
		for part := range 2 {
			l.eachRun(strip[part*l.lanes:], x, start+part*hop+column,
				func(vectors, samples []float32, rows int) {
					w.copyApart(vectors, samples, 2*l.lanes, l.columns, rows, scale)
				},
				func(vector, samples []float32) { copyApartGo(vector, samples, 1, 1, len(samples), scale) })
		}
		l.down.transform(w.kernels, strip)
	}
}

// restoreColumns ends an inverse transform, and stores its two parts without their first values.
func (l *longFFT) restoreColumns(w *workspace, re, im, matrix []float32, skipped int) {
	for column := 0; column < l.columns; column += l.lanes {
		strip := l.strip(matrix, column)
		l.down.transformScrambled(w.kernels, strip)
		for part, x := range [...][]float32{im, re} {
			l.eachRun(strip[part*l.lanes:], x, column-skipped,
				func(vectors, samples []float32, rows int) {
					w.copyApart(samples, vectors, l.columns, 2*l.lanes, rows, 1)
				},
				func(vector, samples []float32) { copy(samples, vector) })
		}
	}
}

// eachRun pairs one part of a strip with the samples of x that it stands for, from start on:
// the rows that lie wholly inside x, and the two that its ends may cut.
func (l *longFFT) eachRun(part, x []float32, start int, whole func(vectors, samples []float32, rows int), cut func(vector, samples []float32)) {
	first := ceilDiv(max(0, -start), l.columns)
	end := max(first, min(l.rows, (len(x)-l.lanes-start+l.columns)/l.columns))
	if first < end {
		whole(part[2*first*l.lanes:], x[start+first*l.columns:], end-first)
	}
	for _, row := range [...]int{first - 1, end} {
		at := start + row*l.columns
		if from, to := max(at, 0), min(at+l.lanes, len(x)); 0 <= row && row < l.rows && from < to {
			cut(part[2*row*l.lanes+from-at:], x[from:to])
		}
	}
}
