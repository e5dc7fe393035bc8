package catalog

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
)

// Reading all of a large catalog would make opening it slow, so its checksum
// covers so many blocks, evenly spread. A smaller one is covered whole.
const (
	checkedBlocks    = 256
	checkedBlockSize = 64 << 10
)

func checksum(file io.ReaderAt, size int64) (uint32, error) {
	sum, buffer := crc32.New(castagnoli), make([]byte, checkedBlockSize)
	stride := max(checkedBlockSize, size/checkedBlocks)
	for offset := int64(0); offset < size; offset += stride {
		block := buffer[:min(checkedBlockSize, size-offset)]
		if _, err := file.ReadAt(block, offset); err != nil {
			return 0, err
		}
		sum.Write(block)
	}
	return sum.Sum32(), nil
}

// Replace puts the file that write makes at path, in one step. The caller holds a lock on path.
func Replace(path string, write func(out *os.File) error) error {
	partial := path + ".partial"
	out, err := os.Create(partial)
	if err != nil {
		return err
	}
	if err := errors.Join(write(out), out.Sync(), out.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, path)
}
