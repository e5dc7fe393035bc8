package mp3

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

func fixture(t *testing.T, name string) []byte {
	b, err := os.ReadFile("../testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// bothWays returns all samples as Read gives them, and as the codec does frame by frame.
func bothWays(t *testing.T, data []byte) (got, want []float32) {
	var (
		file source.File
		d    Decoder
	)
	file.Reset(bytes.NewReader(data), int64(len(data)))
	if _, err := d.Open(&file, 0); err != nil {
		t.Fatal(err)
	}
	samples, err := d.Measure()
	if err != nil {
		t.Fatal(err)
	}
	got, want = make([]float32, samples), make([]float32, samples)
	if err := d.Read(got, 0, []int{0}); err != nil {
		t.Fatal(err)
	}
	if err := d.readPlain(want, 0, point{offset: d.audioStart}, []int{0}); err != nil {
		t.Fatal(err)
	}
	return got, want
}

func TestPairedFramesGiveTheSameBits(t *testing.T) {
	mpeg1 := fixture(t, "mono.mp3")
	for name, data := range map[string][]byte{
		"MPEG-1":                 mpeg1,
		"MPEG-2, in two batches": bytes.Repeat(fixture(t, "untagged.mp3"), maxPaired/30+2),
		"turning stereo":         slices.Concat(mpeg1, fixture(t, "cbr.mp3")),
	} {
		if got, want := bothWays(t, data); slices.Max(want) < 0.2 || !slices.Equal(got, want) {
			t.Errorf("%s: the samples differ", name)
		}
	}
}

func TestABadFrameSparesTheOtherHalf(t *testing.T) {
	data := fixture(t, "mono.mp3")
	want, _ := bothWays(t, data)
	second := headerOf(data).size()
	copy(data[second+headerSize+3:], "\xff\xff\xff") // Too many big values.
	got, _ := bothWays(t, data)
	if near := 3 * 1152; slices.Equal(got[:near], want[:near]) || !slices.Equal(got[near:], want[near:]) {
		t.Error("the damage did not stay near its frame")
	}
}
