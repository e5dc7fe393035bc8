//go:build unix

package dsp

import (
	"strconv"
	"syscall"
	"testing"
	"time"
)

const benchSeconds = 12

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure reports audio seconds per CPU second for work on one utterance.
func measure(b *testing.B, name string, rate int, work func(dst, x []float32)) {
	x := testSignal(benchSeconds * rate)
	dst := make([]float32, 2*len(x))
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		work(dst, x)
		start := cpuTime(b)
		for b.Loop() {
			work(dst, x)
		}
		b.ReportMetric(benchSeconds*float64(b.N)/(cpuTime(b)-start).Seconds(), "audio-s/s")
	})
}

func measureFbank(b *testing.B, name string, options FbankOptions) {
	f := must(NewFbank(options))
	measure(b, name, options.Rate, func(dst, x []float32) { f.Compute(dst, x, 1) })
}

func BenchmarkFbank(b *testing.B) {
	options := kaldiOptions()
	measureFbank(b, "plain", options)
	options.Dither = 1
	measureFbank(b, "dither", options)
}

func BenchmarkPaths(b *testing.B) {
	onEachPath(func() { measureFbank(b, active.name, kaldiOptions()) })
}

func BenchmarkMFCC(b *testing.B) {
	options := kaldiOptions()
	options.Bins, options.Cepstra, options.Lifter = 40, 40, 22
	measureFbank(b, "40", options)
}

func BenchmarkWhisper(b *testing.B) {
	m := NewWhisper(16000, 400, 160, 80)
	measure(b, "80", 16000, func(dst, x []float32) { m.Compute(dst, x, len(x)) })
}

func BenchmarkMel(b *testing.B) {
	options := melOptions()
	measure(b, "1024", options.Rate, must(NewMel(options)).Compute)
	options.FFTSize, options.WindowLength = 1102, 1102
	measure(b, "1102", options.Rate, must(NewMel(options)).Compute)
}

func BenchmarkResample(b *testing.B) {
	for _, from := range []struct {
		name string
		rate int
	}{{"44100", 44100}, {"48000", 48000}, {"8000", 8000}, {"22254", 22254}} {
		measure(b, from.name, from.rate, func(dst, x []float32) { Resample(dst[:benchSeconds*16000], x, from.rate, 16000) })
	}
}

func BenchmarkSpeed(b *testing.B) {
	for _, c := range []struct {
		name   string
		factor float64
		filter Filter
	}{{"sinc-0.9", 0.9, Sinc}, {"sinc-0.9371", 0.9371, Sinc}, {"sox-0.9", 0.9, SoX}, {"sox-0.9371", 0.9371, SoX}} {
		measure(b, c.name, 16000, func(dst, x []float32) { ChangeSpeed(dst[:int(float64(len(x))/c.factor)], x, c.factor, c.filter) })
	}
}

func BenchmarkConvert(b *testing.B) {
	halves, samples := make([]uint16, benchSeconds*16000), make([]int16, benchSeconds*16000)
	measure(b, "float16", 16000, func(_, x []float32) { ToFloat16(halves, x) })
	measure(b, "bfloat16", 16000, func(_, x []float32) { ToBFloat16(halves, x) })
	measure(b, "int16", 16000, func(_, x []float32) { ToInt16Exact(samples, x) })
}

func BenchmarkConvolve(b *testing.B) {
	for _, taps := range []int{1000, 4000, 8000, 16000, 32000} {
		response := testResponse(taps)
		measure(b, strconv.Itoa(taps), 16000, func(dst, x []float32) { Convolve(dst[:len(x)], x, response, 100) })
	}
}

func BenchmarkLevel(b *testing.B) {
	measure(b, "measure", 16000, func(_, x []float32) { LevelOf(x) })
	measure(b, "add", 16000, func(dst, x []float32) { AddScaled(dst, x, 0.5) })
}

func BenchmarkLoudness(b *testing.B) {
	meter := NewLoudnessMeter(44100)
	measure(b, "44100", 44100, func(_, x []float32) { meter.Measure(x) })
}
