package array

import (
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

const (
	// chunkRows counts the rows of each lilcom array that Lhotse puts in an archive, bar a matrix's last.
	chunkRows = 500
	// maxLilcomHeader bounds the bytes before the first value, and maxLilcomValue those of one value.
	maxLilcomHeader, maxLilcomValue = 256, 5
)

// Lilcom finds the array of a lilcom file, such as Lhotse's .llc, of the given size.
func Lilcom(src io.ReaderAt, size int64) (Ref, error) {
	head := make([]byte, min(size, maxLilcomHeader))
	if err := file.ReadAt(src, head, 0); err != nil {
		return Ref{}, err
	}
	header, err := new(lilcomCodes).start(head)
	if err != nil {
		return Ref{}, err
	}
	return lilcomRef(0, size, header.rows, header.columns)
}

func lilcomRef(offset, size int64, rows, columns int) (Ref, error) {
	ref := Ref{Offset: offset, Size: size, Encoding: lilcom, Rows: rows, Columns: columns}
	if size > int64(rows)*int64(columns)*maxLilcomValue+int64(rows/chunkRows+1)*maxLilcomHeader {
		return Ref{}, file.Invalid("%d bytes of lilcom data are too many for a %s array", size, ref.shape())
	}
	return ref, nil
}

// LilcomChunks is a matrix in an archive of Lhotse's storage type lilcom_chunky. Its chunks can be decoded apart.
type LilcomChunks struct {
	// edges holds the offset of each chunk, and then the end of the last.
	edges         []int64
	rows, columns int
}

// ParseLilcomChunks reads the storage_key of a matrix of the given shape, in an archive of the given size.
func ParseLilcomChunks(key string, size int64, rows, columns int) (LilcomChunks, error) {
	if _, err := newRef(0, lilcom, int64(rows), int64(columns)); err != nil {
		return LilcomChunks{}, err
	}
	c, end := LilcomChunks{rows: rows, columns: columns}, int64(0)
	for field := range strings.SplitSeq(key, ",") {
		n, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil || n < 0 || n == 0 && c.edges != nil {
			return LilcomChunks{}, file.Invalid("the storage_key %.80q is not an offset and the sizes of chunks, as in 3085,13340,890", key)
		}
		if n > size-end {
			return LilcomChunks{}, file.Invalid("the file is cut short: it has %d bytes, and the storage_key %.80q reaches further", size, key)
		}
		end += n
		c.edges = append(c.edges, end)
	}
	if chunks, needed := len(c.edges)-1, (rows+chunkRows-1)/chunkRows; chunks != needed {
		return LilcomChunks{}, file.Invalid("the storage_key %.80q has %d chunks, but %d frames make %d", key, chunks, rows, needed)
	}
	_, err := lilcomRef(0, end-c.edges[0], rows, columns)
	return c, err
}

// Part returns the fewest chunks that hold so many rows from firstRow on, as one array, and how many of its rows come before
// them. The rows must lie in the matrix. A [Reader] reads the whole array, and decodes it up to the chunk of the last row it wants.
func (c LilcomChunks) Part(firstRow, rows int) (part Ref, skipped int) {
	first, end := firstRow/chunkRows, (firstRow+rows+chunkRows-1)/chunkRows
	return Ref{
		Offset: c.edges[first], Size: c.edges[end] - c.edges[first], Encoding: lilcom,
		Rows: min(end*chunkRows, c.rows) - first*chunkRows, Columns: c.columns,
	}, firstRow - first*chunkRows
}

// A lilcomHeader describes one lilcom array, which is a row of codes for each row of values.
type lilcomHeader struct {
	rows, columns int
	// A value is its code times tick, plus these shares of the value to its left and of the one above it.
	tick, ofLeft, ofAbove float32
}

// start reads the header of the array that data starts with, and leaves c at its first code.
func (c *lilcomCodes) start(data []byte) (lilcomHeader, error) {
	const magic, maxAxes, maxExponent, wholeShare = "L\x00", 16, 20, 256
	if start := data[:min(len(data), len(magic))]; string(start) != magic {
		return lilcomHeader{}, file.Invalid("not lilcom data: it starts with %q", string(start))
	}
	c.reset(data, len(magic))
	axes, exponent := int(c.next()), int(c.next())
	damaged := axes < 1 || axes > maxAxes || exponent < -maxExponent || exponent > maxExponent
	var shape [maxAxes]int64
	var shares [maxAxes]float32
	for axis := 0; axis < axes && !damaged; axis++ {
		size, share := c.next(), c.next()
		shape[axis], shares[axis] = int64(size), float32(share)/wholeShare
		damaged = size < 1 || share < -wholeShare || share > wholeShare
	}
	if damaged || c.damaged() {
		return lilcomHeader{}, file.Invalid("the lilcom header is cut short or damaged")
	}
	ref, err := newRef(0, lilcom, shape[:axes]...)
	return lilcomHeader{ref.Rows, ref.Columns, float32(math.Ldexp(1, exponent)), shares[1], shares[0]}, err
}

// decodeLilcom fills dst with the values from the index first on, of adjacent lilcom arrays with so many columns.
func decodeLilcom(dst []float32, first int, data []byte, columns int, scratch *[]float32) error {
	// Values are made in blocks that stay in the cache. The row before a block lies in front of it.
	const blockValues = 4096
	blockRows := (blockValues/columns/rowsAtOnce + 1) * rowsAtOnce
	for len(dst) > 0 {
		if len(data) == 0 {
			return file.Invalid("the lilcom data has fewer frames than were indexed or declared")
		}
		var codes lilcomCodes
		h, err := codes.start(data)
		if err != nil {
			return err
		}
		if h.columns != columns {
			return file.Invalid("the lilcom array has %d columns, but %d were indexed or declared", h.columns, columns)
		}
		window := resize(scratch, (1+min(blockRows, h.rows))*columns)
		clear(window[:columns])
		// Codes are read to the array's end even if they are not wanted: that they end with its bytes is the only check on damage.
		for row := 0; row < h.rows && !codes.damaged(); row += blockRows {
			block := window[columns:][:min(blockRows, h.rows-row)*columns]
			codes.read(block)
			if len(dst) > 0 {
				h.addPredictions(window[:columns+len(block)])
				passed := min(first, len(block))
				first, dst = first-passed, dst[copy(dst, block[passed:]):]
				copy(window, block[len(block)-columns:])
			}
		}
		data = codes.rest()
		if codes.damaged() || len(data) > 0 && (h.rows != chunkRows || data[0] != 'L') {
			return file.Invalid("the lilcom data is damaged: its codes do not end where its bytes do")
		}
	}
	return nil
}

// rowsAtOnce is how many rows addPredictions works on side by side, as each is one long chain of operations.
const rowsAtOnce = 4

// addPredictions turns codes into values, in all rows but the first, which holds values already.
func (h *lilcomHeader) addPredictions(rows []float32) {
	n, tick, ofLeft, ofAbove := h.columns, h.tick, h.ofLeft, h.ofAbove
	// The encoder rounded each of these steps. One rounding of another kind, as in a fused product, would grow without bound.
	value := func(left, above, code float32) float32 {
		return float32(ofLeft*left) + float32(ofAbove*above) + float32(code*tick)
	}
	for ; len(rows) >= (1+rowsAtOnce)*n; rows = rows[rowsAtOnce*n:] {
		first, second, third, fourth := rows[n:][:n], rows[2*n:][:n], rows[3*n:][:n], rows[4*n:][:n]
		var a, b, c, d float32
		for i, above := range rows[:n] {
			a = value(a, above, first[i])
			b = value(b, a, second[i])
			c = value(c, b, third[i])
			d = value(d, c, fourth[i])
			first[i], second[i], third[i], fourth[i] = a, b, c, d
		}
	}
	for ; len(rows) > n; rows = rows[n:] {
		row, left := rows[n:][:n], float32(0)
		for i, above := range rows[:n] {
			left = value(left, above, row[i])
			row[i] = left
		}
	}
}
