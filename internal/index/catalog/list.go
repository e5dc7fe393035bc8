package catalog

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// A source within a list or a mix is stored as a storedPart, and then its path and its tracks, each behind its size.
type storedPart struct {
	Extent
	Location
}

func (p *storedPart) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// appendStored appends a source that is not inline.
func appendStored(out []byte, source *Source) []byte {
	part := storedPart{source.Extent, source.Location}
	out = append(appendNumbers(append(out, part.bytes()...), len(source.Path)), source.Path...)
	return append(appendNumbers(out, len(source.Tracks)), source.Tracks...)
}

// packSources stores a list of sources as one string.
func packSources(sources []Source) string {
	var packed []byte
	for i := range sources {
		packed = appendStored(packed, &sources[i])
	}
	return unsafeString(packed)
}

// appendPacked appends what packSources stored. The strings are views of packed.
func appendPacked(into []Source, packed string) []Source {
	for rest := unpacker(packed); rest != ""; {
		into = append(into, rest.source())
	}
	return into
}

// An unpacker takes what was stored off its front. It panics at damage, which a catalog's checksum would have shown.
type unpacker string

func (u *unpacker) take(size int) string {
	if size < 0 || size > len(*u) {
		panic("a packed source is damaged")
	}
	taken := string((*u)[:size])
	*u = (*u)[size:]
	return taken
}

func (u *unpacker) bits() uint64 {
	bits, size := binary.Uvarint(unsafe.Slice(unsafe.StringData(string(*u)), len(*u)))
	if size == 0 {
		size = -1
	}
	u.take(size)
	return bits
}

func (u *unpacker) number() int    { return int(u.bits()) }
func (u *unpacker) flag() bool     { return u.bits() != 0 }
func (u *unpacker) float() float64 { return math.Float64frombits(u.bits()) }

func (u *unpacker) source() Source {
	var part storedPart
	copy(part.bytes(), u.take(len(part.bytes())))
	source := Source{Extent: part.Extent, Location: part.Location}
	source.Path = u.take(u.number())
	source.Tracks = u.take(u.number())
	return source
}
