package array

import (
	"io"

	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

// HDF5 is an HDF5 file. It is safe for concurrent use.
type HDF5 struct{}

// OpenHDF5 reads the superblock of a file of the given size.
func OpenHDF5(_ io.ReaderAt, _ int64) (*HDF5, error) {
	return nil, file.Invalid("HDF5 files are not supported yet")
}

// Find looks up a dataset by its path, such as "speaker/utterance/audio".
func (h *HDF5) Find(_ string) (Ref, error) {
	return Ref{}, file.Invalid("HDF5 files are not supported yet")
}
