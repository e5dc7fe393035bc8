package main

import (
	"os"
	"slices"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/dsp"
)

// A recording is a file that has been indexed.
type recording struct {
	path    string
	size    int64
	span    audio.Span
	rate    int
	seconds float64
}

func index(paths []string) (recordings []recording, seconds float64, longest int64) {
	for _, path := range paths {
		file := must(os.Open(path))
		size := must(file.Stat()).Size()
		info := must(audio.Probe(file, size))
		check(file.Close())
		r := recording{path, size, audio.Span{Frames: info.Frames}, info.Rate, float64(info.Frames) / float64(info.Rate)}
		for channel := range info.Channels {
			r.span.Channels = append(r.span.Channels, channel)
		}
		recordings, seconds, longest = append(recordings, r), seconds+r.seconds, max(longest, info.Frames)
	}
	return recordings, seconds, longest
}

func (r *recording) decode(d *audio.Decoder, dst []float32) {
	file := must(os.Open(r.path))
	check(d.Decode(file, r.size, r.span, dst))
	check(file.Close())
}

// decoding opens each file and decodes all its channels.
func decoding(paths []string) pass {
	recordings, seconds, longest := index(paths)
	decoder, samples := new(audio.Decoder), make([]float32, longest)
	return func() float64 {
		for _, r := range recordings {
			r.decode(decoder, samples)
		}
		return seconds
	}
}

// A transform may fill dst, which is twice as long as x.
type transform func(dst, x []float32)

var transforms = map[string]func(rate int) transform{
	"fbank":  func(rate int) transform { return fbank(rate, 0) },
	"dither": func(rate int) transform { return fbank(rate, 1) },
	"whisper": func(rate int) transform {
		whisper := dsp.NewWhisper(rate, 400, 160, 80)
		return func(dst, x []float32) { whisper.Compute(dst, x, len(x)) }
	},
	"mel": func(rate int) transform {
		return must(dsp.NewMel(dsp.MelOptions{
			Rate: rate, FFTSize: 1024, WindowLength: 1024, Hop: 256, Bins: 80, Center: true, HighFreq: 8000, LogFloor: 1e-5,
		})).Compute
	},
	"vocos": func(rate int) transform { return analysing("mel", map[string]any{"preset": "vocos"}, rate) },
	"resample": func(rate int) transform {
		return func(dst, x []float32) { dsp.Resample(dst[:dsp.ResampledLength(len(x), rate, 16000)], x, rate, 16000) }
	},
	"noise":  func(rate int) transform { return drawing("noise", rate, 60) },
	"reverb": func(rate int) transform { return drawing("reverb", rate, 1) },
	"sox": func(int) transform {
		return func(dst, x []float32) { dsp.ChangeSpeed(dst[:len(x)*10/9], x, 0.9, dsp.SoX) }
	},
}

func fbank(rate int, dither float64) transform {
	f := must(dsp.NewFbank(dsp.FbankOptions{
		Rate: rate, FrameLength: rate / 40, FrameShift: rate / 100, SnipEdges: true, RoundToPowerOfTwo: true,
		Scale: 32768, Dither: dither, Preemphasis: 0.97, RemoveDC: true, Window: "povey",
		Bins: 80, LowFreq: 20, VTLNWarp: 1, UsePower: true, UseLog: true, LogFloor: dsp.Epsilon,
	}))
	return func(dst, x []float32) { f.Compute(dst, x, 1) }
}

// transforming works on the samples of files of one rate, which are in memory.
func transforming(build func(rate int) transform, paths []string) pass {
	recordings, seconds, longest := index(paths)
	decoder, dst := new(audio.Decoder), make([]float32, 2*longest)
	var clips [][]float32
	for _, r := range recordings {
		r.decode(decoder, dst)
		clips = append(clips, slices.Clone(dst[:r.span.Frames]))
	}
	work := build(recordings[0].rate)
	return func() float64 {
		for _, clip := range clips {
			work(dst, clip)
		}
		return seconds
	}
}
