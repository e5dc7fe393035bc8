package array

import (
	"bytes"
	"errors"
	"testing"
)

// checkAnyFile checks the package's promise: either a file is invalid, or its
// Ref lies inside it and, unless deflated or lilcom data is damaged, can be read.
func checkAnyFile(t *testing.T, find finder, data []byte, name string) {
	ref, err := find.in(data, name)
	if err != nil {
		wantInvalid(t, err, "")
		return
	}
	if ref.Offset < 0 || ref.Size < 0 || ref.Offset+ref.Size > int64(len(data)) {
		t.Fatalf("%+v is outside a file of %d bytes", ref, len(data))
	}
	err = new(Reader).Floats(bytes.NewReader(data), ref, 0, make([]float32, ref.Rows*ref.Columns))
	if ref.Encoding&deflatedNPY == 0 && ref.Encoding != lilcom || !errors.Is(err, ErrInvalid) {
		must(t, err)
	}
}

func FuzzNPY(f *testing.F) {
	f.Add(fixture(f, "v1.npy"))
	f.Add(fixture(f, "v2.npy"))
	f.Fuzz(func(t *testing.T, data []byte) { checkAnyFile(t, findNPY, data, "") })
}

func FuzzNPZ(f *testing.F) {
	f.Add(fixture(f, "deflated.npz"), "long")
	f.Add(fixture(f, "stored.npz"), "fortran")
	f.Add(fixture(f, "bzip2.npz"), "a")
	f.Fuzz(func(t *testing.T, data []byte, name string) { checkAnyFile(t, findNPZ, data, name) })
}

func FuzzKaldi(f *testing.F) {
	data := fixture(f, "kaldi.ark")
	for _, offset := range kaldiFacts(f).Offsets {
		f.Add(data[offset:], int64(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, offset int64) { checkAnyFile(t, findKaldi(offset), data, "") })
}

func FuzzHDF5(f *testing.F) {
	f.Add(fixture(f, "small.h5"), "a/b")
	f.Add(fixture(f, "features.h5"), "plain")
	f.Fuzz(func(t *testing.T, data []byte, path string) { checkAnyFile(t, findHDF5, data, path) })
}

func FuzzLilcom(f *testing.F) {
	f.Add(fixture(f, "small.llc"))
	f.Fuzz(func(t *testing.T, data []byte) { checkAnyFile(t, findLilcom, data, "") })
}

// TestAnyDamagedByte reaches every field, which a short fuzzing run may not.
func TestAnyDamagedByte(t *testing.T) {
	for _, tt := range []struct {
		file, name string
		find       finder
	}{
		{"small.h5", "a/b", findHDF5},
		{"deflated.npz", "long", findNPZ},
		{"v2.npy", "", findNPY},
		{"small.llc", "", findLilcom},
		{"kaldi.ark", "", findKaldi(kaldiFacts(t).Offsets["CM"])},
	} {
		data := fixture(t, tt.file)
		for i := range data {
			data[i] ^= 0xff
			checkAnyFile(t, tt.find, data, tt.name)
			data[i] ^= 0xff
		}
	}
}
