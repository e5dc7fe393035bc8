package array

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"slices"

	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

// Reader decodes arrays, and keeps its buffers between calls. The zero value
// is ready. It serves one goroutine at a time.
type Reader struct {
	// stored holds an array's bytes as the file has them, and inflated what they unpack to.
	stored, inflated []byte
	// These hold an array that is stored by columns or is wanted in part, before its rows are copied out.
	floats []float32
	ints   []int64
	// block holds the rows of a lilcom array that are being decoded.
	block []float32
	// inflater is nil until the first compressed array.
	inflater io.Reader
}

// Floats reads the rows of ref from firstRow on into dst, row by row. The length of dst must be
// that of a whole number of the rows that are left. Integers and float64 values are rounded to float32.
func (r *Reader) Floats(src io.ReaderAt, ref Ref, firstRow int, dst []float32) error {
	data, loaded, skipped, err := r.load(src, ref, firstRow, len(dst))
	if err != nil || len(dst) == 0 {
		return err
	}
	if ref.Encoding.element() == lilcom {
		return r.lilcomFloats(data, ref, firstRow, dst)
	}
	inRowOrder(loaded, skipped, dst, &r.floats, func(values []float32) {
		switch element := ref.Encoding.element(); element {
		case kaldiCM, kaldiCM2, kaldiCM3:
			decompress(values, data, loaded)
		case typeFloat16, typeFloat32, typeFloat64:
			decodeFloats(values, data, element)
		default:
			decodeIntegers(values, data, element)
		}
	})
	return nil
}

// lilcomFloats is Floats once the data is loaded.
func (r *Reader) lilcomFloats(data []byte, ref Ref, firstRow int, dst []float32) (err error) {
	_, columns := ref.runs()
	if ref.byRows() {
		return decodeLilcom(dst, firstRow*ref.Columns, data, columns, &r.block)
	}
	inRowOrder(ref, firstRow, dst, &r.floats, func(values []float32) { err = decodeLilcom(values, 0, data, columns, &r.block) })
	return err
}

// Ints is like [Reader.Floats] for an array of integers. An empty array may be
// of any type, since NumPy makes floats of an empty list.
func (r *Reader) Ints(src io.ReaderAt, ref Ref, firstRow int, dst []int64) error {
	data, loaded, skipped, err := r.load(src, ref, firstRow, len(dst))
	if err != nil || len(dst) == 0 {
		return err
	}
	if !ref.Encoding.Integer() {
		return file.Invalid("the array holds floating-point numbers: save it with an integer dtype")
	}
	inRowOrder(loaded, skipped, dst, &r.ints, func(values []int64) { decodeIntegers(values, data, ref.Encoding.element()) })
	if ref.Encoding.element() == typeUint64 && slices.Min(dst) < 0 {
		return file.Invalid("the array holds %d, which is too large for int64", uint64(slices.Min(dst)))
	}
	return nil
}

// load returns the bytes, inflated and little-endian, of an array that holds so many values
// of ref from firstRow on. loaded describes that array, and skipped counts its rows before them.
func (r *Reader) load(src io.ReaderAt, ref Ref, firstRow, count int) (data []byte, loaded Ref, skipped int, err error) {
	if count == 0 {
		return nil, ref, 0, nil
	}
	if firstRow < 0 || count > (ref.Rows-firstRow)*ref.Columns || count%ref.Columns != 0 {
		panic(fmt.Sprintf("array: a %s array has no %d values from row %d on", ref.shape(), count, firstRow))
	}
	if !ref.consistent() {
		return nil, ref, 0, file.Invalid("%d bytes at %d in encoding %#x are not a %s array: index the data again",
			ref.Size, ref.Offset, ref.Encoding, ref.shape())
	}
	loaded, skipped = ref.Narrowed(firstRow, count/ref.Columns)
	data = resize(&r.stored, int(loaded.Size))
	err = file.ReadAt(src, data, loaded.Offset)
	if err == nil && ref.Encoding.Deflated() {
		data, err = r.inflate(data, ref)
	}
	if err == nil && ref.Encoding&bigEndian != 0 {
		for value := range slices.Chunk(data, ref.Encoding.width()) {
			slices.Reverse(value)
		}
	}
	return data, loaded, skipped, err
}

// consistent guards against a Ref from a damaged catalog.
func (ref Ref) consistent() bool {
	if ref.Encoding&^columnMajor == lilcom {
		return ref.Offset >= 0 && 0 < ref.Size && ref.Size <= maxLilcomValue*MaxElements
	}
	if ref.Encoding.width() == 0 || ref.Offset < 0 {
		return false
	}
	if ref.Encoding.Deflated() {
		return 0 < ref.Size && ref.Size <= maxDeflatedSize(ref.plainSize())
	}
	return ref.Size == ref.plainSize()
}

// inflate returns the values of a deflated npy file.
func (r *Reader) inflate(stored []byte, ref Ref) ([]byte, error) {
	if r.inflater == nil {
		r.inflater = flate.NewReader(nil)
	}
	err := r.inflater.(flate.Resetter).Reset(bytes.NewReader(stored), nil)
	if err == nil {
		_, _, err = readNPYHeader(r.inflater)
	}
	data := resize(&r.inflated, int(ref.plainSize()))
	if err == nil {
		_, err = io.ReadFull(r.inflater, data)
	}
	if err != nil {
		return nil, file.Invalid("the compressed npz member is damaged: %w", err)
	}
	return data, nil
}

// inRowOrder fills dst with the rows of ref from firstRow on, given a decode that fills in all of ref in storage order.
func inRowOrder[T any](ref Ref, firstRow int, dst []T, scratch *[]T, decode func([]T)) {
	if ref.byRows() && len(dst) == ref.Rows*ref.Columns {
		decode(dst)
		return
	}
	all := resize(scratch, ref.Rows*ref.Columns)
	decode(all)
	if ref.byRows() {
		copy(dst, all[firstRow*ref.Columns:])
		return
	}
	for i := range len(dst) / ref.Columns {
		row := dst[i*ref.Columns:][:ref.Columns]
		for j := range row {
			row[j] = all[j*ref.Rows+firstRow+i]
		}
	}
}

// resize gives a buffer the length n, with any content, and returns it.
func resize[T any](buffer *[]T, n int) []T {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}
