//go:build unix

package audio_test

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkFiles decodes whole files from memory, and reports audio seconds per CPU second.
func benchmarkFiles(b *testing.B, channels []int, files ...[]byte) {
	var (
		d       audio.Decoder
		r       bytes.Reader
		frames  []int64
		dst     []float32
		seconds float64
	)
	for _, file := range files {
		info, err := probe(file)
		if err != nil {
			b.Fatal(err)
		}
		frames = append(frames, info.Frames)
		dst = make([]float32, max(int64(len(dst)), info.Frames))
		seconds += float64(info.Frames) / float64(info.Rate)
	}
	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		for i, file := range files {
			r.Reset(file)
			if err := d.Decode(&r, r.Size(), audio.Span{Frames: frames[i], Channels: channels}, dst); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(seconds*float64(b.N)/(cpuTime(b)-start).Seconds(), "audio-s/s")
}

func BenchmarkSynthetic(b *testing.B) {
	left, right := audiotest.Speech(1, 16000, 200000), audiotest.Speech(2, 16000, 200000)
	b.Run("flac", func(b *testing.B) { benchmarkFiles(b, nil, audiotest.FLAC(16000, left)) })
	b.Run("flac-stereo", func(b *testing.B) { benchmarkFiles(b, []int{0, 1}, audiotest.FLAC(16000, left, right)) })
	b.Run("wav", func(b *testing.B) { benchmarkFiles(b, nil, audiotest.WAV(16000, left)) })
	b.Run("wav-stereo", func(b *testing.B) { benchmarkFiles(b, []int{0, 1}, audiotest.WAV(16000, left, right)) })
}

func BenchmarkRecorded(b *testing.B) {
	b.Run("librispeech", func(b *testing.B) {
		var files [][]byte
		for _, name := range []string{"1088-134315-0000", "1995-1837-0001", "2412-153948-0000", "2412-153948-0001"} {
			files = append(files, readShared(b, "conformance", "speech", name+".flac"))
		}
		benchmarkFiles(b, nil, files...)
	})
	b.Run("flac-24-bit", func(b *testing.B) { benchmarkFiles(b, nil, readShared(b, "formats", "made", "flac-s24.flac")) })
	b.Run("flac-stereo", func(b *testing.B) {
		benchmarkFiles(b, []int{0, 1}, readShared(b, "formats", "flac-test-files", "02-blocksize-4608.flac"))
	})
}

func BenchmarkLossy(b *testing.B) {
	b.Run("mp3", func(b *testing.B) { benchmarkFiles(b, nil, bytes.Repeat(fixture(b, "untagged.mp3"), 10)) })
	b.Run("opus-silk", func(b *testing.B) { benchmarkFiles(b, nil, opusStream(b, "speech.opus", 10).file(50)) })
	b.Run("opus-celt", func(b *testing.B) { benchmarkFiles(b, nil, opusStream(b, "stereo.opus", 10).file(50)) })
	b.Run("vorbis", func(b *testing.B) { benchmarkFiles(b, nil, vorbisStream(b, 10).file(50)) })
}

// BenchmarkMP3Tail reports the time of the last 10 s of ten minutes, as a share of the time of all.
func BenchmarkMP3Tail(b *testing.B) {
	file := bytes.Repeat(fixture(b, "untagged.mp3"), 556)
	frames := mustProbe(b, file).Frames
	var all, tail time.Duration
	for b.Loop() {
		file = append(file, 0) // A new size, so that no frame's place is remembered.
		began := cpuTime(b)
		mustDecode(b, file, audio.Span{Start: frames - 160000, Frames: 160000})
		between := cpuTime(b)
		mustDecode(b, file, audio.Span{Frames: frames})
		tail, all = tail+between-began, all+cpuTime(b)-between
	}
	b.ReportMetric(tail.Seconds()/all.Seconds(), "tail/all")
}

func BenchmarkProbeFLAC(b *testing.B) {
	r := bytes.NewReader(audiotest.FLAC(16000, audiotest.Speech(1, 16000, 200000)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := audio.Probe(r, r.Size()); err != nil {
			b.Fatal(err)
		}
	}
}
