package arrow

import "encoding/binary"

var le = binary.LittleEndian

// A flatBuffer is the metadata of one message, in the FlatBuffers encoding.
// Reading outside it gives zeros and sets damaged, so callers check once, when they have read all.
type flatBuffer struct {
	data    []byte
	damaged bool
}

// number reads an unsigned number of so many bytes.
func (b *flatBuffer) number(at, size int) uint64 {
	if at < 0 || at > len(b.data)-size {
		b.damaged = true
		return 0
	}
	return unsignedIn(b.data[at : at+size])
}

func unsignedIn(data []byte) uint64 {
	var padded [8]byte
	copy(padded[:], data)
	return le.Uint64(padded[:])
}

// follow returns the place that the offset at a place points to.
func (b *flatBuffer) follow(at int) int { return at + int(b.number(at, 4)) }

func (b *flatBuffer) root() table { return table{b, b.follow(0)} }

// A table has fields that are known by their numbers. One whose place is 0 is absent, and all its fields are.
type table struct {
	buffer *flatBuffer
	at     int
}

// place returns where a field lies, or 0 if it is absent. A table starts with the distance back to a list of those places.
func (t table) place(field int) int {
	if t.at == 0 {
		return 0
	}
	list := t.at - int(int32(t.buffer.number(t.at, 4)))
	entry := 4 + 2*field
	if entry >= int(t.buffer.number(list, 2)) || t.buffer.number(list+entry, 2) == 0 {
		return 0
	}
	return t.at + int(t.buffer.number(list+entry, 2))
}

// number returns a field of so many bytes, which is 0 if it is absent.
func (t table) number(field, size int) int64 {
	if at := t.place(field); at != 0 {
		return int64(t.buffer.number(at, size))
	}
	return 0
}

func (t table) table(field int) table {
	if at := t.place(field); at != 0 {
		return table{t.buffer, t.buffer.follow(at)}
	}
	return table{buffer: t.buffer}
}

// vector returns where a field's items start, and their number.
func (t table) vector(field, itemSize int) (start, count int) {
	at := t.table(field).at
	if at == 0 {
		return 0, 0
	}
	start, count = at+4, int(t.buffer.number(at, 4))
	if start+count*itemSize > len(t.buffer.data) {
		t.buffer.damaged = true
		return 0, 0
	}
	return start, count
}

func (t table) text(field int) string {
	start, count := t.vector(field, 1)
	return string(t.buffer.data[start : start+count])
}

func (t table) tables(field int) []table {
	start, count := t.vector(field, 4)
	items := make([]table, count)
	for i := range items {
		items[i] = table{t.buffer, t.buffer.follow(start + 4*i)}
	}
	return items
}

// numbers returns a vector whose items are each so many numbers of 64 bits, end to end.
func (t table) numbers(field, perItem int) []int64 {
	start, count := t.vector(field, 8*perItem)
	all := make([]int64, count*perItem)
	for i := range all {
		all[i] = int64(t.buffer.number(start+8*i, 8))
	}
	return all
}
