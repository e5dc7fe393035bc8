// Package array reads matrices that are stored in npy, npz, Kaldi archive, HDF5
// and lilcom files.
//
// Reading has two steps. [NPY], [Kaldi], [NPZ.Find], [HDF5.Find], [Lilcom] and
// [LilcomChunks.Part] parse a container once and give a [Ref]: a byte range, an encoding and a shape. A
// [Reader] later turns a Ref into numbers with one ranged read, and so does not
// check the CRC that an npz archive keeps elsewhere.
//
// A Ref from this package lies inside its file and holds at most [MaxElements]
// values. An error of the source is passed on, wrapped; every other error
// matches [ErrInvalid]. No error names the file, which only the caller knows.
package array

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

// ErrInvalid matches errors that are the file's fault, so that trying again
// cannot help: it is damaged, or uses a feature that this package lacks.
// The second kind also matches [errors.ErrUnsupported].
var ErrInvalid = file.ErrInvalid

// MaxElements is the largest number of values in one array.
const MaxElements = 1 << 28

// Ref says where an array is stored and how. A 1-D array has one column.
type Ref struct {
	Offset, Size  int64
	Encoding      Encoding
	Rows, Columns int
}

// Transposed returns the same bytes, read as [Columns, Rows].
func (ref Ref) Transposed() Ref {
	ref.Rows, ref.Columns = ref.Columns, ref.Rows
	ref.Encoding ^= columnMajor
	return ref
}

// Narrowed returns the smallest array that holds so many rows of ref from firstRow on, and how many of its rows come
// before them. Its bytes are those that a [Reader] reads. It is all of ref if that is compressed or stored by columns.
func (ref Ref) Narrowed(firstRow, rows int) (narrowed Ref, skipped int) {
	if !ref.byRows() || ref.Encoding.Deflated() || ref.Encoding.element() >= kaldiCM {
		return ref, firstRow
	}
	rowSize := int64(ref.Columns * ref.Encoding.width())
	ref.Offset, ref.Size, ref.Rows = ref.Offset+int64(firstRow)*rowSize, int64(rows)*rowSize, rows
	return ref, 0
}

// Grown returns ref with all the rows that its Size holds, for a Ref that was given the rows of only a part. A deflated one, or lilcom, stays as it is.
func (ref Ref) Grown() Ref {
	empty := ref
	empty.Rows = 0
	if rowSize := int64(ref.Columns * ref.Encoding.width()); rowSize > 0 && !ref.Encoding.Deflated() {
		ref.Rows = max(ref.Rows, int((ref.Size-empty.plainSize())/rowSize))
	}
	return ref
}

// byRows reports whether each row's values are adjacent.
func (ref Ref) byRows() bool {
	return ref.Encoding&columnMajor == 0 || ref.Rows == 1 || ref.Columns == 1
}

// newRef describes the array of the given shape whose values start at offset. Errors copy the shape, so that it can stay on the stack.
func newRef(offset int64, encoding Encoding, shape ...int64) (Ref, error) {
	if len(shape) < 1 || len(shape) > 2 {
		return Ref{}, file.Invalid("the array has %d dimensions %v: save it with one or two", len(shape), slices.Clone(shape))
	}
	rows, columns := shape[0], int64(1)
	if len(shape) == 2 {
		columns = shape[1]
	} else {
		encoding |= oneAxis
	}
	if min(rows, columns) < 0 {
		return Ref{}, file.Invalid("the array's shape %v is damaged", slices.Clone(shape))
	}
	if max(rows, columns) > MaxElements || rows*columns > MaxElements {
		return Ref{}, file.Invalid("the array's shape %v is past the limit of %d values: store one array per utterance",
			slices.Clone(shape), MaxElements)
	}
	ref := Ref{Offset: offset, Encoding: encoding, Rows: int(rows), Columns: int(columns)}
	ref.Size = ref.plainSize()
	return ref, nil
}

// runs gives the shape in storage order: how many runs of adjacent values
// there are, and the length of each.
func (ref Ref) runs() (count, length int) {
	if ref.Encoding&columnMajor != 0 {
		return ref.Columns, ref.Rows
	}
	return ref.Rows, ref.Columns
}

// plainSize is the number of bytes that the array takes when it is not deflated.
func (ref Ref) plainSize() int64 {
	element := ref.Encoding.element()
	size := int64(ref.Rows) * int64(ref.Columns) * int64(element.width())
	switch element {
	case kaldiCM:
		columns, _ := ref.runs()
		return size + kaldiRangeSize + kaldiColumnSize*int64(columns)
	case kaldiCM2, kaldiCM3:
		return size + kaldiRangeSize
	}
	return size
}

// within refuses an array that ends past a file of the given size.
func (ref Ref) within(size int64) (Ref, error) {
	if ref.Size > size-ref.Offset {
		return Ref{}, file.Invalid("the file is cut short: a %s array needs %d bytes, but %d are left",
			ref.shape(), ref.Size, size-ref.Offset)
	}
	return ref, nil
}

func (ref Ref) shape() string { return fmt.Sprintf("[%d, %d]", ref.Rows, ref.Columns) }
