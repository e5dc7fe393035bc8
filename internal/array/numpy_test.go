package array

import (
	"bytes"
	"testing"
)

func TestNPYVersions(t *testing.T) {
	for _, name := range []string{"v1.npy", "v2.npy", "v3.npy"} {
		wantPattern(t, findNPY, fixture(t, name), "", 'f', 3, 5)
	}
	python2 := bytes.Replace(fixture(t, "v1.npy"), []byte("(3, 5), }  "), []byte("(3L, 5L), }"), 1)
	wantPattern(t, findNPY, python2, "", 'f', 3, 5)
}

func TestNPYRefusals(t *testing.T) {
	good := fixture(t, "v1.npy")
	edited := func(from, to string) []byte { return bytes.Replace(good, []byte(from), []byte(to), 1) }
	for cause, data := range map[string][]byte{
		"header is cut short": good[:40],
		"needs 60 bytes":      good[:len(good)-1],
		"not an npy file":     []byte("0.5 0.25 0.125\n"),
		"zip archive":         fixture(t, "stored.npz"),
		"version 4":           edited("NUMPY\x01", "NUMPY\x04"),
		"limit of 4096":       edited("NUMPY\x01", "NUMPY\x02"),
		"lacks descr":         edited("descr", "dtype"),
		"is damaged":          edited("(3, 5)", "(3,-5)"),
		"past the limit":      edited("(3, 5)", "(4294967296, 4294967296)"),
	} {
		_, err := findNPY.in(data, "")
		wantInvalid(t, err, cause)
	}
}

func TestNPZ(t *testing.T) {
	for _, name := range []string{"stored.npz", "deflated.npz"} {
		data := fixture(t, name)
		wantPattern(t, findNPZ, data, "folder/日本", 'f', 3, 5)
		wantPattern(t, findNPZ, data, "vector.npy", 'f', 7, 1)
		wantRefusals(t, findNPZ, data, map[string]string{
			"absent": `no member "absent"`, "pickled": "pickled Python objects", "structured": "structured dtypes",
			"bool": `dtype "b1"`, "complex": `dtype "c16"`, "string": `dtype "S3"`,
		})
		wantRefusals(t, findNPZ, data[:len(data)/2], map[string]string{"vector": "cut short"})
	}
	wantRefusals(t, findNPZ, fixture(t, "bzip2.npz"), map[string]string{"a": "compression method 12"})
}

func TestReaderOutlivesADamagedMember(t *testing.T) {
	data := fixture(t, "deflated.npz")
	ref, err := findNPZ.in(data, "long")
	must(t, err)
	var r Reader
	dst := make([]float32, ref.Rows*ref.Columns)
	short := ref
	short.Size /= 2
	wantInvalid(t, r.Floats(bytes.NewReader(data), short, 0, dst), "member is damaged")
	must(t, r.Floats(bytes.NewReader(data), ref, 0, dst))
}
