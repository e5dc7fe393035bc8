package array

import (
	"bytes"
	"errors"
	"math"
	"testing"
)

func TestEveryContainerHoldsEveryNumber(t *testing.T) {
	for name, find := range map[string]finder{"stored.npz": findNPZ, "deflated.npz": findNPZ, "numbers.h5": findHDF5} {
		t.Run(name, func(t *testing.T) {
			data := fixture(t, name)
			for dtype := range numberTypes {
				wantPattern(t, find, data, "le_"+dtype, dtype[0], 3, 5)
				wantPattern(t, find, data, "be_"+dtype, dtype[0], 3, 5)
			}
			wantPattern(t, find, data, "vector", 'f', 7, 1)
			wantPattern(t, find, data, "empty", 'f', 0, 1)
			wantPattern(t, find, data, "no_columns", 'i', 8, 0)
			wantPattern(t, find, data, "fortran", 'i', 3, 5)
			wantPattern(t, find, data, "long", 'f', 400, 30)
			wantRefusals(t, find, data, map[string]string{"cube": "3 dimensions [2 2 2]", "scalar": "0 dimensions"})
		})
	}
}

func TestIntsRefusesWhatInt64CannotHold(t *testing.T) {
	data := fixture(t, "stored.npz")
	for name, cause := range map[string]string{"vector": "floating-point", "huge_u8": "9223372036854775808"} {
		ref, err := findNPZ.in(data, name)
		must(t, err)
		wantInvalid(t, new(Reader).Ints(bytes.NewReader(data), ref, 0, make([]int64, ref.Rows)), cause)
	}
}

func TestReaderRefusesARefThatNoLongerFits(t *testing.T) {
	data := fixture(t, "v1.npy")
	ref, err := findNPY.in(data, "")
	must(t, err)
	dst := make([]float32, 15)
	wantInvalid(t, new(Reader).Floats(bytes.NewReader(data[:len(data)-1]), ref, 0, dst), "cut short")
	for _, bad := range []Ref{
		{Size: 60, Encoding: 0},
		{Size: 60, Encoding: typeFloat32 | 1<<15},
		{Size: 59, Encoding: typeFloat32},
		{Size: 60, Encoding: typeFloat32, Offset: -1},
		{Size: 1 << 40, Encoding: typeFloat32 | deflatedNPY},
	} {
		bad.Rows, bad.Columns = 3, 5
		wantInvalid(t, new(Reader).Floats(bytes.NewReader(data), bad, 0, dst), "index the data again")
	}
}

func TestAFailingStoreIsNotTheFilesFault(t *testing.T) {
	for name, find := range map[string]finder{
		"v1.npy": findNPY, "stored.npz": findNPZ, "deflated.npz": findNPZ, "numbers.h5": findHDF5,
		"kaldi.ark": findKaldi(kaldiFacts(t).Offsets["CM"]),
	} {
		data := fixture(t, name)
		for reads := 0; ; reads++ { // Fail each read in turn.
			src := &flakySource{data: data, healthyReads: reads}
			ref, err := find(src, int64(len(data)), "long")
			if err == nil {
				err = new(Reader).Floats(src, ref, 0, make([]float32, ref.Rows*ref.Columns))
			}
			if err == nil && reads > 1 {
				break
			}
			if !errors.Is(err, errStore) || errors.Is(err, ErrInvalid) {
				t.Fatalf("%s, after %d reads: got %v, want only the store's error", name, reads, err)
			}
		}
	}
}

func TestHalfToFloat(t *testing.T) {
	for half, want := range map[uint16]float64{
		0x0001: 0x1p-24, 0x03ff: 1023 * 0x1p-24, 0x0400: 0x1p-14, 0x3c00: 1, 0xfbff: -65504,
		0x8000: math.Copysign(0, -1), 0x7c00: math.Inf(1), 0xfc00: math.Inf(-1),
	} {
		if got := HalfToFloat(half); math.Float32bits(got) != math.Float32bits(float32(want)) {
			t.Errorf("HalfToFloat(%#x) = %v, want %v", half, got, want)
		}
	}
	if got := HalfToFloat(0x7e00); !math.IsNaN(float64(got)) {
		t.Errorf("HalfToFloat(NaN) = %v", got)
	}
}

func BenchmarkFloats(b *testing.B) {
	for name, encoding := range map[string]Encoding{
		"float32": typeFloat32, "transposed": typeFloat32 | columnMajor, "CM": kaldiCM | columnMajor, "CM2": kaldiCM2,
	} {
		b.Run(name, func(b *testing.B) {
			ref, err := newRef(0, encoding, 1000, 80)
			must(b, err)
			data := make([]byte, ref.Size)
			for i := range data {
				data[i] = byte(i * i >> 5)
			}
			le.PutUint32(data, math.Float32bits(-3))
			le.PutUint32(data[4:], math.Float32bits(20))
			src, dst := bytes.NewReader(data), make([]float32, 1000*80)
			var r Reader
			for b.Loop() {
				must(b, r.Floats(src, ref, 0, dst))
			}
		})
	}
}
