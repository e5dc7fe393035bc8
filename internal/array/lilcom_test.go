package array

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

var findLilcom finder = func(src io.ReaderAt, size int64, _ string) (Ref, error) { return Lilcom(src, size) }

// storedArray is an array in lilcom.lca. CRC is that of the floats that lilcom itself reads back.
type storedArray struct {
	Key           string
	Rows, Columns int
	CRC           uint32
}

func lilcomFixture(t testing.TB) (archive []byte, arrays map[string]storedArray) {
	t.Helper()
	must(t, json.Unmarshal(fixture(t, "lilcom.json"), &arrays))
	return fixture(t, "lilcom.lca"), arrays
}

func (a storedArray) chunks(t testing.TB, archive []byte) LilcomChunks {
	t.Helper()
	chunks, err := ParseLilcomChunks(a.Key, int64(len(archive)), a.Rows, a.Columns)
	must(t, err)
	return chunks
}

// alone returns the bytes of an array of one chunk, which are a lilcom file.
func (a storedArray) alone(t testing.TB, archive []byte) []byte {
	t.Helper()
	ref, _ := a.chunks(t, archive).Part(0, a.Rows)
	return slices.Clone(archive[ref.Offset:][:ref.Size])
}

func readAll(data []byte, ref Ref) ([]float32, error) {
	values := make([]float32, ref.Rows*ref.Columns)
	return values, new(Reader).Floats(bytes.NewReader(data), ref, 0, values)
}

func TestLilcomGivesTheBitsOfItsOwnDecoder(t *testing.T) {
	archive, arrays := lilcomFixture(t)
	for name, a := range arrays {
		ref, _ := a.chunks(t, archive).Part(0, a.Rows)
		values, err := readAll(archive, ref)
		must(t, err)
		raw, err := binary.Append(nil, le, values)
		must(t, err)
		if got := crc32.ChecksumIEEE(raw); got != a.CRC {
			t.Errorf("%s has the CRC %#x, want %#x", name, got, a.CRC)
		}
		if a.Rows > chunkRows {
			continue
		}
		data := a.alone(t, archive)
		ref, err = findLilcom.in(data, "")
		must(t, err)
		if ref.Rows != a.Rows || ref.Columns != a.Columns {
			t.Fatalf("%s as a file is %s", name, ref.shape())
		}
		wantValues(t, data, ref, values)
	}
}

func TestLilcomReadsOnlyTheChunksOfAPart(t *testing.T) {
	archive, arrays := lilcomFixture(t)
	a := arrays["long"]
	chunks := a.chunks(t, archive)
	whole, _ := chunks.Part(0, a.Rows)
	all, err := readAll(archive, whole)
	must(t, err)
	var r Reader
	for _, c := range []struct{ first, rows, firstChunk, endChunk int }{
		{0, 1, 0, 1}, {0, 500, 0, 1}, {499, 2, 0, 2}, {500, 500, 1, 2}, {730, 300, 1, 3}, {1000, 37, 2, 3}, {1036, 1, 2, 3}, {3, 1034, 0, 3},
	} {
		part, skipped := chunks.Part(c.first, c.rows)
		if part.Offset != chunks.edges[c.firstChunk] || part.Offset+part.Size != chunks.edges[c.endChunk] {
			t.Errorf("%+v: the part is %+v", c, part)
		}
		want := all[c.first*a.Columns:][:c.rows*a.Columns]
		// A catalog keeps only the rows up to the part's end, and any array can be read in part too.
		short := part
		short.Rows = skipped + c.rows
		for ref, first := range map[Ref]int{part: skipped, short.Grown(): skipped, whole: c.first} {
			got := make([]float32, len(want))
			must(t, r.Floats(&flakySource{data: archive, healthyReads: 1}, ref, first, got))
			if !slices.Equal(got, want) {
				t.Errorf("%+v: %+v gives other values", c, ref)
			}
		}
	}
}

func TestLilcomRefusals(t *testing.T) {
	small, err := hex.DecodeString("4c00643a4dd8364405dc9c62760f56")
	must(t, err)
	ref, err := findLilcom.in(small, "")
	must(t, err)
	values, err := readAll(small, ref)
	must(t, err)
	if !slices.EqualFunc(values, []float64{1, 2, 3, 1.5, -2, 0}, func(a float32, b float64) bool { return math.Abs(float64(a)-b) <= 1.0/64 }) {
		t.Errorf("got %v", values)
	}

	for cause, data := range map[string][]byte{
		"not lilcom data": fixture(t, "v1.npy"), "header is cut short": small[:4], "3 dimensions": fixture(t, "cube.llc"),
		"too many": append(slices.Clone(small), make([]byte, 1000)...),
	} {
		_, err := findLilcom.in(data, "")
		wantInvalid(t, err, cause)
	}
	for _, c := range []struct {
		data          []byte
		rows, columns int
		cause         string
	}{
		{small[:len(small)-1], 2, 3, "is damaged"},
		{small[:len(small)-1], 1, 3, "is damaged"},
		{append(slices.Clone(small), 0), 2, 3, "is damaged"},
		{slices.Concat(small, small), 4, 3, "is damaged"},
		{small, 3, 3, "fewer frames"},
		{small, 3, 2, "has 3 columns, but 2"},
	} {
		_, err := readAll(c.data, Ref{Size: int64(len(c.data)), Encoding: lilcom, Rows: c.rows, Columns: c.columns})
		wantInvalid(t, err, c.cause)
	}
	wantInvalid(t, new(Reader).Ints(bytes.NewReader(small), ref, 0, make([]int64, 6)), "floating-point")

	for key, cause := range map[string]string{
		"": "not an offset", "a/b.llc": "not an offset", "0,-5,9": "not an offset", "0,0,9": "not an offset",
		"0,9": "1 chunks, but 600 frames make 2", "0,9,9,9": "3 chunks", "90000,9,9992": "cut short", "1,9223372036854775807,1": "cut short",
		"0,9,90000": "too many",
	} {
		_, err := ParseLilcomChunks(key, 100_000, 600, 4)
		wantInvalid(t, err, cause)
	}
}

func TestLilcomAllocatesNothingOnceItHasItsBuffers(t *testing.T) {
	archive, arrays := lilcomFixture(t)
	a, r, src := arrays["long"], new(Reader), bytes.NewReader(archive)
	ref, _ := a.chunks(t, archive).Part(0, a.Rows)
	values := make([]float32, a.Rows*a.Columns)
	if allocations := testing.AllocsPerRun(5, func() { must(t, r.Floats(src, ref, 0, values)) }); allocations > 0 {
		t.Errorf("a read allocates %v times", allocations)
	}
}

func BenchmarkLilcom(b *testing.B) {
	archive, arrays := lilcomFixture(b)
	a, r, src := arrays["fbank"], new(Reader), bytes.NewReader(archive)
	ref, _ := a.chunks(b, archive).Part(0, a.Rows)
	values := make([]float32, a.Rows*a.Columns)
	for b.Loop() {
		must(b, r.Floats(src, ref, 0, values))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(values)), "ns/value")
}

// Random bits wander through all widths, and so in and out of the usual ones.
func TestEveryWayToReadCodesGivesTheSame(t *testing.T) {
	random, fours := rand.NewChaCha8([32]byte{}), 0
	for range 500 {
		data := make([]byte, 1+random.Uint64()%300)
		_, _ = random.Read(data)
		data[0] &^= 16 // The first width is under 16.
		var fast, plain lilcomCodes
		fast.reset(data, 0)
		plain.reset(data, 0)
		got := make([]float32, random.Uint64()%200)
		fast.read(got)
		for i, v := range got {
			if want := float32(plain.next()); v != want {
				t.Fatalf("%x: integer %d is %v, want %v", data, i, v, want)
			}
		}
		if !reflect.DeepEqual(fast, plain) {
			t.Fatalf("%x: stopped at %+v, want %+v", data, fast, plain)
		}

		cursor := usualCursor{widths: 7 * eachByte, sizes: 7*eachByte + extraBits}
		twin, want := cursor, slices.Clone(got)
		done := readFours(got, data, &cursor, usual)
		if done != readFoursGo(want, data, &twin, usual) || cursor != twin || !slices.Equal(got, want) {
			t.Fatalf("%x: the assembly and plain Go differ", data)
		}
		fours += done / 4
	}
	if fours < 1000 {
		t.Errorf("only %d fours were read", fours)
	}
}
