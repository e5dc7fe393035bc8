package audio_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio"
)

const sharedDir = "../../../shared"

// readShared returns a file of the reference data, and skips the test without it.
func readShared(t testing.TB, path ...string) []byte {
	t.Helper()
	if _, err := os.Stat(sharedDir); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no reference data")
	}
	b, err := os.ReadFile(filepath.Join(sharedDir, filepath.Join(path...)))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

type reference struct {
	File      string
	Rate      int `json:"sample_rate"`
	Channels  int
	Frames    int64
	AltFrames int64 `json:"frames_alt"`
	Codec     string
	Lossless  bool
	Probe     [][2]float64
}

func TestReferenceFiles(t *testing.T) {
	for line := range bytes.Lines(readShared(t, "formats", "expected.jsonl")) {
		var want reference
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		t.Run(want.File, func(t *testing.T) {
			want.check(t, readShared(t, "formats", want.File))
		})
	}
}

func (want reference) check(t *testing.T, file []byte) {
	info, err := probe(file)
	if errors.Is(err, audio.ErrNeedsFFmpeg) && audio.FFmpegVersion() == "" {
		t.Skip(err)
	}
	// Decoders differ on the padding at the end of these, and MP4 gives that end in milliseconds.
	if (want.Codec == "aac" || want.Codec == "gsm_ms") && info.Frames <= want.AltFrames && info.Frames > want.AltFrames-int64(want.Rate/1000) {
		want.Frames = info.Frames
	}
	tolerance, drift := 1e-6, 0.0
	if !want.Lossless {
		tolerance = 2e-3
	}
	if want.Codec == "opus" {
		drift = opusDrift
	}
	if err != nil || info.Rate != want.Rate || info.Channels != want.Channels || info.Frames != want.Frames {
		t.Fatalf("Probe() = %+v, %v; want %d Hz, %d channels, %d frames", info, err, want.Rate, want.Channels, want.Frames)
	}
	all := mustDecode(t, file, audio.Span{Frames: info.Frames})
	for n, p := range want.Probe {
		i := int64(p[0])
		if i >= info.Frames {
			continue
		}
		alone := all[i]
		if want.Lossless || n == 20 {
			alone = mustDecode(t, file, audio.Span{Start: i, Frames: 1})[0]
		}
		if math.Abs(float64(all[i])-p[1]) > tolerance || math.Abs(float64(alone-all[i])) > drift {
			t.Errorf("sample %d = %v, and %v as a segment; want %v", i, all[i], alone, p[1])
		}
	}
}
