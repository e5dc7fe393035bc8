package array

import (
	"bytes"
	"encoding/json"
	"testing"
)

func kaldiFacts(t testing.TB) (facts struct {
	Offsets map[string]int64
	Lossy   map[string][]float32
},
) {
	must(t, json.Unmarshal(fixture(t, "kaldi.json"), &facts))
	return facts
}

func TestKaldiPlain(t *testing.T) {
	data, offsets := fixture(t, "kaldi.ark"), kaldiFacts(t).Offsets
	for key, shape := range map[string][2]int{"FM": {3, 5}, "DM": {3, 5}, "FV": {7, 1}, "DV": {7, 1}, "empty": {0, 0}} {
		wantPattern(t, findKaldi(offsets[key]), data, key, 'f', shape[0], shape[1])
	}
}

func TestKaldiCompressedEqualsKaldiio(t *testing.T) {
	data, facts := fixture(t, "kaldi.ark"), kaldiFacts(t)
	for key, rows := range map[string]int{"CM": 200, "CM2": 40, "CM3": 40} {
		ref, err := findKaldi(facts.Offsets[key]).in(data, key)
		must(t, err)
		if ref.Rows != rows || ref.Columns != 3 {
			t.Fatalf("%s: got %+v, want [%d, 3]", key, ref, rows)
		}
		wantValues(t, data, ref, facts.Lossy[key])
	}
}

func TestKaldiRefusals(t *testing.T) {
	data, offsets := fixture(t, "kaldi.ark"), kaldiFacts(t).Offsets
	for _, tt := range []struct {
		cause  string
		data   []byte
		offset int64
	}{
		{"text form", data, offsets["text"]},
		{"integer vector", data, offsets["integers"]},
		{"give the offset from the scp file", data, 0},
		{"outside the file", data, int64(len(data))},
		{"outside the file", data, -1},
		{"header is cut short", data[:offsets["FM"]+12], offsets["FM"]},
		{"header is cut short", data[:offsets["CM"]+12], offsets["CM"]},
		{"needs 640 bytes", data[:offsets["CM"]+100], offsets["CM"]},
		{`type "FP"`, bytes.Replace(data, []byte("BFM"), []byte("BFP"), 1), offsets["FM"]},
		{"past the limit", []byte("\x00BFM \x04\xff\xff\xff\x7f\x04\xff\xff\xff\x7f"), 0},
	} {
		_, err := findKaldi(tt.offset).in(tt.data, "")
		wantInvalid(t, err, tt.cause)
	}
}
