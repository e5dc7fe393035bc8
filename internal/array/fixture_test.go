package array

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// fixture returns a file that testdata/make.py wrote.
func fixture(t testing.TB, name string) []byte {
	t.Helper()
	packed, err := os.ReadFile("testdata/" + name + ".gz")
	must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	data, err := io.ReadAll(r)
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// finder resolves a name in a file of one format.
type finder func(src io.ReaderAt, size int64, name string) (Ref, error)

func (find finder) in(data []byte, name string) (Ref, error) {
	return find(bytes.NewReader(data), int64(len(data)), name)
}

var (
	findNPY finder = func(src io.ReaderAt, size int64, _ string) (Ref, error) { return NPY(src, size) }
	findNPZ finder = func(src io.ReaderAt, size int64, name string) (Ref, error) {
		z, err := OpenNPZ(src, size)
		if err != nil {
			return Ref{}, err
		}
		return z.Find(name)
	}
	findHDF5 finder = func(src io.ReaderAt, size int64, name string) (Ref, error) {
		h, err := OpenHDF5(src, size)
		if err != nil {
			return Ref{}, err
		}
		return h.Find(name)
	}
)

func findKaldi(offset int64) finder {
	return func(src io.ReaderAt, size int64, _ string) (Ref, error) { return Kaldi(src, size, offset) }
}

// pattern is the values that make.py gives an array of NumPy's kind i, u or f.
func pattern(kind byte, n int) []float32 {
	values := make([]float32, n)
	for k := range values {
		values[k] = float32(k * 37 % 251)
		if kind != 'u' {
			values[k] -= 125
		}
		if kind == 'f' {
			values[k] /= 4
		}
	}
	return values
}

// wantPattern finds an array and checks its shape, kind and values.
func wantPattern(t *testing.T, find finder, data []byte, name string, kind byte, rows, columns int) {
	t.Helper()
	ref, err := find.in(data, name)
	must(t, err)
	if ref.Rows != rows || ref.Columns != columns || ref.Encoding.Integer() != (kind != 'f') {
		t.Fatalf("%s: got %+v, want [%d, %d] of kind %c", name, ref, rows, columns, kind)
	}
	wantValues(t, data, ref, pattern(kind, rows*columns))
}

// wantValues reads ref both ways round, and as integers where it can be.
func wantValues(t *testing.T, data []byte, ref Ref, want []float32) {
	t.Helper()
	var transposed []float32
	for j := range ref.Columns {
		for i := range ref.Rows {
			transposed = append(transposed, want[i*ref.Columns+j])
		}
	}
	var r Reader
	for ref, want := range map[Ref][]float32{ref: want, ref.Transposed(): transposed} {
		floats, ints := make([]float32, len(want)), make([]int64, len(want))
		src := &flakySource{data: data, healthyReads: 1}
		must(t, r.Floats(src, ref, 0, floats))
		if !slices.Equal(floats, want) {
			t.Fatalf("Floats(%+v) = %v, want %v", ref, floats, want)
		}
		if ref.Rows > 2 && ref.Columns > 0 {
			inner := Ref{Offset: ref.Offset, Size: ref.Size, Encoding: ref.Encoding, Rows: ref.Rows - 2, Columns: ref.Columns}
			if grown := inner.Grown(); grown != ref && !ref.Encoding.Deflated() && ref.Encoding.element() != lilcom {
				t.Fatalf("a part of %+v grows to %+v", ref, grown)
			}
			part := floats[:inner.Rows*ref.Columns]
			must(t, r.Floats(bytes.NewReader(data), ref, 1, part))
			if !slices.Equal(part, want[ref.Columns:][:len(part)]) {
				t.Fatalf("the inner rows of %+v are %v, of %v", ref, part, want)
			}
		}
		if ref.Encoding.Integer() || len(want) == 0 {
			must(t, r.Ints(bytes.NewReader(data), ref, 0, ints))
			if !slices.EqualFunc(ints, want, func(a int64, b float32) bool { return a == int64(b) }) {
				t.Fatalf("Ints(%+v) = %v, want %v", ref, ints, want)
			}
		}
	}
}

func wantInvalid(t *testing.T, err error, cause string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want ErrInvalid with %q", err, cause)
	}
}

// wantRefusals checks the cause that is given for each name.
func wantRefusals(t *testing.T, find finder, data []byte, causes map[string]string) {
	t.Helper()
	for name, cause := range causes {
		_, err := find.in(data, name)
		wantInvalid(t, err, cause)
	}
}

// flakySource fails as a broken connection does, after some good reads.
type flakySource struct {
	data         []byte
	healthyReads int
}

var errStore = errors.Join(errors.New("connection lost"), io.ErrUnexpectedEOF)

func (s *flakySource) ReadAt(p []byte, offset int64) (int, error) {
	s.healthyReads--
	if s.healthyReads < 0 {
		return 0, errStore
	}
	return bytes.NewReader(s.data).ReadAt(p, offset)
}
