package array

import (
	"fmt"
	"io"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/array/hdf5"
	"github.com/speechfeed/speechfeed/internal/array/internal/file"
)

// HDF5 is an HDF5 file as h5py writes it by default. It caches at most 32 MB,
// and is safe for concurrent use.
type HDF5 struct{ file *hdf5.File }

// OpenHDF5 reads the superblock of a file of the given size.
func OpenHDF5(src io.ReaderAt, size int64) (*HDF5, error) {
	f, err := hdf5.Open(src, size)
	if err != nil {
		return nil, err
	}
	return &HDF5{f}, nil
}

// Find looks up a dataset by its path, such as "speaker/utterance/audio".
func (h *HDF5) Find(path string) (Ref, error) {
	ref, err := h.locate(path)
	if err != nil {
		return Ref{}, fmt.Errorf("HDF5 dataset %q: %w", path, err)
	}
	return ref, nil
}

func (h *HDF5) locate(path string) (Ref, error) {
	d, err := h.file.Find(path)
	if err != nil {
		return Ref{}, err
	}
	encoding := numberTypes[string(d.Type.Kind)+strconv.Itoa(d.Type.Width)]
	if d.Type.BigEndian {
		encoding |= bigEndian
	}
	ref, err := newRef(d.Offset, encoding, d.Shape...)
	if err == nil && ref.Size != d.Size {
		err = file.Invalid("the file is damaged: a %s array needs %d bytes, but has %d", ref.shape(), ref.Size, d.Size)
	}
	return ref, err
}
