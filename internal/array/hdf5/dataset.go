package hdf5

import "github.com/speechfeed/speechfeed/internal/array/internal/file"

// Dataset is an array of numbers, stored by rows in one range of the file.
// Nothing has checked that Size agrees with Shape and Type.
type Dataset struct {
	Offset, Size int64
	Shape        []int64
	Type         Type
}

var errGroup = file.Invalid("it is a group, not a dataset")

func (f *File) dataset(address uint64) (d Dataset, err error) {
	o, err := f.object(address)
	switch {
	case err != nil:
		return d, err
	case o.has(symbolTableMessage) || o.has(linkInfoMessage):
		return d, errGroup
	case !o.has(dataspaceMessage) || !o.has(datatypeMessage) || !o.has(layoutMessage):
		return d, file.Invalid("it is not a dataset")
	case o.has(filtersMessage):
		return d, file.Unsupported("compression and other filters of chunks are not supported: " +
			"create the dataset without compression, shuffle, fletcher32 or scaleoffset")
	case o.has(externalMessage):
		return d, file.Unsupported("external storage is not supported: create the dataset without external")
	}
	if d.Shape, err = f.shape(o[dataspaceMessage]); err != nil {
		return d, err
	}
	if d.Type, err = f.datatype(o[datatypeMessage]); err != nil {
		return d, err
	}
	data, err := f.storage(o[layoutMessage])
	switch {
	case err != nil || data.size == 0:
		return d, err
	case data.address == undefined:
		return d, file.Invalid("the dataset was created but never written")
	case !f.pages.holds(data.address, data.size):
		return d, file.Invalid("the file is cut short or damaged: the dataset's %d bytes at address %d end past it", data.size, data.address)
	}
	d.Offset, d.Size = f.pages.base+int64(data.address), int64(data.size)
	return d, nil
}

func (f *File) shape(m message) ([]int64, error) {
	head, err := f.body(m, 4)
	if err != nil {
		return nil, err
	}
	const nullSpace = 2
	version, rank, start := head[0], uint64(head[1]), uint64(8)
	switch {
	case version == 2 && head[3] == nullSpace:
		return nil, file.Unsupported("a null dataspace (h5py.Empty) is not supported: store an array of length 0")
	case version == 2:
		start = 4
	case version != 1:
		return nil, damaged("dataspace", m.address)
	}
	body, err := f.body(m, start+8*rank)
	if err != nil {
		return nil, err
	}
	shape := make([]int64, rank)
	for i := range rank {
		shape[i] = int64(le.Uint64(body[start+8*i:]))
	}
	return shape, nil
}

// storage reads a layout message.
func (f *File) storage(m message) (extent, error) {
	const compact, contiguous, chunked, virtual = 0, 1, 2, 3
	head, err := f.body(m, 4)
	if err != nil {
		return extent{}, err
	}
	switch version, class := head[0], head[1]; {
	case version < 3:
		return extent{}, file.Unsupported("layout version %d, of HDF5 before 1.6.3, is not supported: write the file again with h5py", version)
	case class == chunked:
		return extent{}, file.Unsupported("chunked storage is not supported: create the dataset without chunks or maxshape")
	case class == virtual:
		return extent{}, file.Unsupported("virtual datasets are not supported: store the values themselves")
	case class == compact && 4+uint64(le.Uint16(head[2:])) <= m.size:
		return extent{m.address + 4, uint64(le.Uint16(head[2:]))}, nil
	case class != contiguous:
		return extent{}, damaged("layout", m.address)
	}
	body, err := f.body(m, 18)
	if err != nil {
		return extent{}, err
	}
	return extent{le.Uint64(body[2:]), le.Uint64(body[10:])}, nil
}
