package catalog

import (
	"strings"
	"unsafe"
)

// A list of sources is stored as one string: for each, a storedPart and then its path.
type storedPart struct {
	Extent
	Location
	PathSize uint64
}

const storedPartSize = int(unsafe.Sizeof(storedPart{}))

func (p *storedPart) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), storedPartSize) }

// packSources stores sources that each lie in one file.
func packSources(sources []Source) string {
	var packed strings.Builder
	for _, source := range sources {
		part := storedPart{source.Extent, source.Location, uint64(len(source.Path))}
		packed.Write(part.bytes())
		packed.WriteString(source.Path)
	}
	return packed.String()
}

// appendPacked appends what packSources stored. The paths are views of packed.
func appendPacked(into []Source, packed string) []Source {
	for packed != "" {
		var part storedPart
		if copy(part.bytes(), packed) < storedPartSize || part.PathSize > uint64(len(packed)-storedPartSize) {
			panic("a list of sources is damaged")
		}
		packed = packed[storedPartSize:]
		into = append(into, Source{Path: packed[:part.PathSize], Extent: part.Extent, Location: part.Location})
		packed = packed[part.PathSize:]
	}
	return into
}
