package dsp

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// An operation makes size(n) values from n samples.
type operation struct {
	name, digest string
	size         func(n int) int
	run          func(dst, x []float32)
}

func operations() []operation {
	dithered, mfcc, chirped := kaldiOptions(), kaldiOptions(), melOptions()
	dithered.Dither, dithered.SnipEdges, dithered.FrameLength = 1, false, 399
	mfcc.Bins, mfcc.Cepstra, mfcc.Lifter, mfcc.UseEnergy, mfcc.SubtractMean = 23, 13, 22, true, true
	chirped.FFTSize, chirped.WindowLength, chirped.Hop, chirped.Decibels = 301, 221, 99, true
	vocos, hifigan, nemo := melOptions(), melOptions(), melOptions()
	vocos.HTKScale, vocos.UnitPeaks = true, true
	hifigan.Center, hifigan.PadOverlap, hifigan.MagnitudeOffset = false, true, 1e-3
	nemo.Preemphasis, nemo.PadWithZeros, nemo.DropLastFrame, nemo.SymmetricWindow = 0.97, true, true, true
	nemo.FFTSize, nemo.WindowLength, nemo.UsePower, nemo.LogOffset, nemo.LogFloor = 512, 400, true, 0x1p-24, 0
	kaldi := func(name, digest string, o FbankOptions) operation {
		f := must(NewFbank(o))
		return operation{name, digest, func(n int) int { return f.Frames(n) * f.Width() }, func(dst, x []float32) { f.Compute(dst, x, 1) }}
	}
	mel := func(name, digest string, o MelOptions) operation {
		m := must(NewMel(o))
		return operation{name, digest, func(n int) int { return m.Frames(n) * m.Width() }, m.Compute}
	}
	speed := func(name, digest string, factor float64, filter Filter) operation {
		return operation{name, digest, func(n int) int { return int(float64(n) / factor) }, func(dst, x []float32) { ChangeSpeed(dst, x, factor, filter) }}
	}
	whisper, meter := NewWhisper(16000, 400, 160, 80), NewLoudnessMeter(4000)
	taps, same := testResponse(3000), func(n int) int { return n }
	return []operation{
		kaldi("fbank", "f27537dd0ced", kaldiOptions()),
		kaldi("dither", "83df0966ece6", dithered),
		kaldi("mfcc", "4000b59810cf", mfcc),
		mel("mel", "53e4c58aa72e", melOptions()),
		mel("chirp", "1496d08b5109", chirped),
		mel("vocos", "a507e1052fe0", vocos),
		mel("hifigan", "2adfe1755daf", hifigan),
		mel("nemo", "70dcb82550b8", nemo),
		{"noisy", "087ccd9e8e2a", same, func(dst, x []float32) { Dither(dst, x, 0.01, 1) }},
		{"standardize", "d7ffb1eda485", func(n int) int { return n / 23 * 23 }, func(dst, x []float32) {
			copy(dst, x)
			Standardizer{Unbiased: true, DeviationEpsilon: 1e-5}.Apply(dst, 23)
			Standardizer{VarianceEpsilon: 1e-7}.Apply(dst, 1)
		}},
		{"whisper", "ff45afeafb22", func(n int) int { return whisper.Frames(n) * 80 }, func(dst, x []float32) { whisper.Compute(dst, x, len(x)) }},
		{"resample", "9abb9accae35", func(n int) int { return ResampledLength(n, 44100, 16000) }, func(dst, x []float32) { Resample(dst, x, 44100, 16000) }},
		speed("sinc", "b5bcc7ceb760", 0.9, Sinc),
		speed("sox", "933c18fa2445", 1.1, SoX),
		speed("farrow", "0068292486d1", 0.9371, Sinc),
		{"convolve", "000f272459e9", same, func(dst, x []float32) { Convolve(dst, x, taps, 800) }},
		{"as taps", "9f7760997ed3", func(n int) int { return min(n, 1) * len(taps) }, func(dst, x []float32) { Convolve(dst, taps, x, len(x)/2) }},
		{"mp3", "e5570288a94c", func(n int) int { return n / GranuleSize * GranuleSize }, synthesise(new(MP3Synthesis))},
		{"aac", "b1237a8d2888", func(n int) int { return max(n-bandStep, 0) / AACFrameSize * AACFrameSize }, synthesiseAAC(new(AACSynthesis))},
		{"loudness", "387f3ab9df59", func(int) int { return 1 }, func(dst, x []float32) {
			lufs, _ := meter.Measure(x, x[len(x)/3:])
			dst[0] = float32(lufs)
		}},
		{"mix", "70b28c68fe0c", same, func(dst, x []float32) {
			level := LevelOf(x)
			copy(dst, x)
			AddScaled(dst, x[len(x)/3:], float32(math.Sqrt(level.Energy)*Amplitude(-17.3)))
			Scale(dst, 1/level.Peak, 1)
		}},
	}
}

// A new digest changes users' batches, and so needs a new output version.
func TestGoldenDigests(t *testing.T) {
	t.Logf("%d paths, the best of them %s", len(supportedKernels()), VectorPath())
	noise, x := rng.New(1), make([]float32, 20000)
	for i := range x {
		x[i] = float32(noise.Between(-9000, 9000)) / 32768
	}
	for _, op := range operations() {
		got := sameOnAllPaths(t, op.size(len(x)), func(dst []float32) { op.run(dst, x) })
		sum := sha256.Sum256(must(binary.Append(nil, binary.LittleEndian, got)))
		if digest := fmt.Sprintf("%x", sum[:6]); digest != op.digest {
			t.Errorf("%s has the digest %s, want %s", op.name, digest, op.digest)
		}
	}
}

func TestNothingIsAllocatedInSteadyState(t *testing.T) {
	x := testSignal(4000)
	for _, op := range operations() {
		dst := make([]float32, op.size(len(x)))
		// The best of several runs, as the race detector makes sync.Pool drop items at random.
		fewest := testing.AllocsPerRun(1, func() { op.run(dst, x) })
		for try := 0; try < 20 && fewest > 0; try++ {
			fewest = testing.AllocsPerRun(1, func() { op.run(dst, x) })
		}
		if fewest > 0 {
			t.Errorf("%s allocates %v times", op.name, fewest)
		}
	}
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the generator")
	}
	folder := t.TempDir()
	if output, err := exec.Command("go", "run", "-C", "gen", ".", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	files := must(os.ReadDir(folder))
	if len(files) == 0 {
		t.Fatal("the generator wrote nothing")
	}
	for _, file := range files {
		if !bytes.Equal(must(os.ReadFile(file.Name())), must(os.ReadFile(filepath.Join(folder, file.Name())))) {
			t.Errorf("%s is stale: run go generate ./internal/dsp", file.Name())
		}
	}
}
