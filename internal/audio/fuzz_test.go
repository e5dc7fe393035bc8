package audio_test

import (
	"bytes"
	"errors"
	"runtime/metrics"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
)

// maxAllocation covers sixteen rows of the largest block, and the window.
const maxAllocation = 32 << 20

func FuzzFLAC(f *testing.F) {
	for seed := range uint64(24) {
		file, _, _ := randomFLAC(seed, 300)
		f.Add(file, uint32(seed*11))
	}
	f.Fuzz(checkAnyBytes)
}

func FuzzWAV(f *testing.F) {
	f.Add(audiotest.WAV(16000, audiotest.Speech(1, 16000, 40), audiotest.Speech(2, 16000, 40)), uint32(0))
	f.Add(wavOf("RIFX", 3, 64, []float64{0.5, -2}), uint32(1))
	f.Add(wavOf("RF64", 1, 24, make([]byte, 30)), uint32(3))
	f.Add(wavOf("RIFF", 7, 8, make([]byte, 30)), uint32(9))
	f.Fuzz(checkAnyBytes)
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// checkAnyBytes wants samples in range or ErrInvalid, in bounded memory.
func checkAnyBytes(t *testing.T, file []byte, start uint32) {
	before := allocated()
	span := audio.Span{Frames: 1}
	info, err := probe(file)
	if err == nil && info.Frames > 0 {
		span.Start = int64(start) % info.Frames
		span.Frames = min(info.Frames-span.Start, 1<<16)
		span.Channels = []int{0, info.Channels - 1}
	}
	dst := make([]float32, span.Frames)
	decodeErr := new(audio.Decoder).Decode(bytes.NewReader(file), int64(len(file)), span, dst)
	for _, err := range []error{err, decodeErr} {
		if err != nil && !errors.Is(err, audio.ErrInvalid) {
			t.Fatalf("error is not ErrInvalid: %v", err)
		}
	}
	for i, v := range dst {
		if inRange := v >= -1 && v <= 1; decodeErr == nil && !inRange {
			t.Fatalf("sample %d = %v", i, v)
		}
	}
	if n := allocated() - before; n > maxAllocation {
		t.Fatalf("allocated %d bytes for a file of %d", n, len(file))
	}
}
