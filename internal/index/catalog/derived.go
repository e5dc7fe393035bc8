package catalog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/base/rawbytes"
)

// A derived file is its summary as JSON and its columns, each after its size as
// uint64, and then a CRC-32C of the catalog's identity and all of those. Its
// version is the catalog's, whose name it extends.

func (c *Catalog) identity() uint32 {
	return crc32.Checksum(fmt.Appendln(nil, c.Digest, c.checksum), castagnoli)
}

// Derived lets a column of any 32-bit index be saved and loaded, without a copy.
func Derived[T ~uint32](column *[]T) *[]uint32 { return (*[]uint32)(unsafe.Pointer(column)) }

// SaveDerived caches, beside the catalog, something that is slow to compute from it.
// name must cover all else that it depends on. It needs no lock.
func (c *Catalog) SaveDerived(name string, summary any, columns ...*[]uint32) error {
	encoded, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	pieces := [][]byte{encoded}
	for _, column := range columns {
		pieces = append(pieces, rawbytes.Of(*column))
	}
	return replace(c.path+"."+name, func(out *os.File) (err error) {
		sum := c.identity()
		for _, piece := range pieces {
			err = errors.Join(err, binary.Write(out, binary.LittleEndian, uint64(len(piece))))
			_, written := out.Write(piece)
			err, sum = errors.Join(err, written), crc32.Update(sum, castagnoli, piece)
		}
		return errors.Join(err, binary.Write(out, binary.LittleEndian, sum))
	})
}

// LoadDerived reads what SaveDerived wrote. It returns false if that is missing,
// damaged or from another catalog, and what it was to fill is then of no use.
func (c *Catalog) LoadDerived(name string, summary any, columns ...*[]uint32) bool {
	file, err := os.Open(c.path + "." + name)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	var encoded []byte
	sum := c.identity()
	for i := range 1 + len(columns) {
		var size uint64
		if binary.Read(file, binary.LittleEndian, &size) != nil || size > uint64(info.Size()) {
			return false
		}
		column := make([]uint32, (size+3)/4)
		piece := rawbytes.Of(column)[:size]
		if _, err := io.ReadFull(file, piece); err != nil {
			return false
		}
		sum = crc32.Update(sum, castagnoli, piece)
		if i == 0 {
			encoded = piece
		} else {
			*columns[i-1] = column
		}
	}
	var want uint32
	return binary.Read(file, binary.LittleEndian, &want) == nil && sum == want && json.Unmarshal(encoded, summary) == nil
}
