package arrow

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/array"
)

const (
	// maxBufferBytes bounds what is held of one column of one batch. Audio is never loaded, and does not count.
	maxBufferBytes = 2 << 30
	// rowsWithoutBytes bounds the rows of a column that takes no room, as one of nulls does. All others take a bit each.
	rowsWithoutBytes = 1 << 20
	// A view is a size, and then the value if it is short, or else its start, the number of a buffer and an offset in that.
	viewSize, viewInlineBytes = 16, 12
)

// Batch is some rows of a table. A value that cannot be read comes back as zero, and sets Err.
type Batch struct {
	Rows    int
	Columns []*Column

	reader *Reader
	body   buffer
	err    error
	// These hold what the columns have not yet taken, in the order of their fields: pairs of rows
	// and nulls, pairs of an offset and a size, and each view's number of further buffers.
	nodes, buffers, buffersOfViews []int64
}

// A buffer is a range of the file. data is nil until it has been read.
type buffer struct {
	offset, size int64
	data         []byte
}

// Column has a field's values in one batch.
type Column struct {
	*Field
	// Parts has a column for each of the field's children.
	Parts []*Column

	batch    *Batch
	rows     int
	hasNulls bool
	stored   []buffer
	// indices and values are set where the field has a dictionary.
	indices *Column
	values  []string
}

func (r *Reader) newBatch(header table, body buffer, fields []*Field) (*Batch, error) {
	if header.place(batchCompression) != 0 {
		return nil, errors.New(`it is compressed, so its audio cannot be read in place: save it with compression="uncompressed", or as Parquet`)
	}
	b := &Batch{
		Rows: int(header.number(batchRows, 8)), reader: r, body: body,
		nodes: header.numbers(batchNodes, 2), buffers: header.numbers(batchBuffers, 2), buffersOfViews: header.numbers(batchBuffersOfViews, 1),
	}
	for _, field := range fields {
		column := b.newColumn(field)
		b.check(column.rows == b.Rows)
		b.Columns = append(b.Columns, column)
	}
	b.check(!header.buffer.damaged && len(fields) > 0 && len(b.nodes)+len(b.buffers) == 0)
	return b, b.err
}

// Err returns the first failure to read a value.
func (b *Batch) Err() error { return b.err }

// check returns ok, and takes the batch for damaged unless it is true.
func (b *Batch) check(ok bool) bool {
	if !ok {
		b.err = cmp.Or(b.err, errDamaged)
	}
	return ok
}

// take removes the first of some numbers, which must lie from 0 to most.
func (b *Batch) take(numbers *[]int64, most int64) int64 {
	if !b.check(len(*numbers) > 0 && 0 <= (*numbers)[0] && (*numbers)[0] <= most) {
		return 0
	}
	first := (*numbers)[0]
	*numbers = (*numbers)[1:]
	return first
}

func (b *Batch) newColumn(f *Field) *Column {
	c := &Column{Field: f, batch: b}
	if f.index != nil {
		c.indices, c.values = b.newColumn(f.index), b.reader.dictionaries[f.dictionary]
		c.rows = c.indices.rows
		return c
	}
	c.rows = int(b.take(&b.nodes, 8*b.body.size+rowsWithoutBytes))
	c.hasNulls = b.take(&b.nodes, int64(c.rows)) > 0
	count := f.buffers
	if f.isView {
		count += int(b.take(&b.buffersOfViews, int64(len(b.buffers))))
	}
	for range count {
		offset := b.take(&b.buffers, b.body.size)
		c.stored = append(c.stored, buffer{offset: b.body.offset + offset, size: b.take(&b.buffers, b.body.size-offset)})
	}
	for _, child := range f.Children {
		c.Parts = append(c.Parts, b.newColumn(child))
	}
	return c
}

// holds reports whether one of the column's buffers has so many bytes from start on.
func (c *Column) holds(which int, start, size int64) bool {
	return c.batch.check(which < len(c.stored) && start >= 0 && size >= 0 && size <= c.stored[which].size-start)
}

// bytes returns a part of one of the column's buffers, or nil.
func (c *Column) bytes(which int, start, size int64) []byte {
	if c.batch.err != nil || !c.holds(which, start, size) {
		return nil
	}
	switch b := &c.stored[which]; {
	case b.data != nil:
	case b.size > maxBufferBytes:
		c.batch.err = fmt.Errorf("its column %q has %d bytes in one batch, over the limit of %d: save it in smaller batches", c.Name, b.size, maxBufferBytes)
	default:
		b.data, c.batch.err = c.batch.reader.read(b.offset, b.size)
	}
	if c.batch.err != nil {
		return nil
	}
	return c.stored[which].data[start:][:size]
}

func (c *Column) bit(which, row int) bool {
	return unsignedIn(c.bytes(which, int64(row/8), 1))>>(row%8)&1 == 1
}

// number returns the bits of a row's number or offset.
func (c *Column) number(row int) uint64 {
	return unsignedIn(c.bytes(1, int64(row)*int64(c.width), int64(c.width)))
}

// IsNull reports whether a row has no value, or none that can be read.
func (c *Column) IsNull(row int) bool {
	switch {
	case c.Kind == Null, c.Kind == Unread, !c.batch.check(row < c.rows):
		return true
	case c.indices != nil:
		return c.indices.IsNull(row)
	default:
		return c.hasNulls && !c.bit(0, row)
	}
}

// Text returns a plain value that is not null. Numbers are as short as they can be and still give the same value.
func (c *Column) Text(row int) string {
	if c.indices != nil {
		if index := c.indices.number(row); c.batch.check(index < uint64(len(c.values))) {
			return c.values[index]
		}
		return ""
	}
	switch unused := 64 - 8*c.width; {
	case c.Kind == Bool:
		return strconv.FormatBool(c.bit(1, row))
	case c.Kind == Signed:
		return strconv.FormatInt(int64(c.number(row))<<unused>>unused, 10)
	case c.Kind == Unsigned:
		return strconv.FormatUint(c.number(row), 10)
	case c.Kind != Float:
		return string(c.bytes(c.locate(row)))
	case c.width == 2:
		return strconv.FormatFloat(float64(array.HalfToFloat(uint16(c.number(row)))), 'g', -1, 32)
	case c.width == 4:
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(c.number(row)))), 'g', -1, 32)
	default:
		return strconv.FormatFloat(math.Float64frombits(c.number(row)), 'g', -1, 64)
	}
}

// locate returns the buffer that holds a row's string or bytes, and their place in it.
func (c *Column) locate(row int) (which int, start, size int64) {
	if !c.isView {
		start = int64(c.number(row))
		return 2, start, int64(c.number(row+1)) - start
	}
	word := func(i int) int64 { return int64(unsignedIn(c.bytes(1, int64(row*viewSize+4*i), 4))) }
	if word(0) <= viewInlineBytes {
		return 1, int64(row*viewSize + 4), word(0)
	}
	return 2 + int(word(2)), word(3), word(0)
}

// Items returns the rows of a list's part that one of its own rows holds.
func (c *Column) Items(row int) (first, end int) {
	first, end = row*c.fixedSize, (row+1)*c.fixedSize
	if c.width > 0 {
		first, end = int(c.number(row)), int(c.number(row+1))
	}
	if !c.batch.check(0 <= first && first <= end && end <= c.Parts[0].rows) {
		return 0, 0
	}
	return first, end
}

// Range returns where in the file a row's bytes lie, in a column that [Field.HoldsBytes].
func (c *Column) Range(row int) (offset, size int64) {
	holder, which := c, 1
	if c.Kind == List {
		first, end := c.Items(row)
		holder, offset, size = c.Parts[0], int64(first), int64(end-first)
	} else {
		which, offset, size = c.locate(row)
	}
	if !holder.holds(which, offset, size) {
		return 0, 0
	}
	return holder.stored[which].offset + offset, size
}
