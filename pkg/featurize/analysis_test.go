package featurize

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// signalOptions describes one stage over audio. Every side file holds sideFile.
func signalOptions(name string, options map[string]any, sideFile string) Options {
	return Options{
		Inputs: []Column{{Name: audioValue, Kind: Audio}}, Stages: []StageSpec{{Name: name, Options: options}}, Train: true,
		ReadFile: func(string) ([]byte, error) { return []byte(sideFile), nil },
	}
}

func signalPipeline(t *testing.T, options Options) *Pipeline {
	t.Helper()
	p, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func noiseSamples(n int) []float32 {
	draw, x := rng.New(uint64(n)), make([]float32, n)
	for i := range x {
		x[i] = float32(draw.Between(-9000, 9000)) / 32768
	}
	return x
}

// runSignal returns the last value, and fails the test unless it has the predicted shape.
func runSignal(t *testing.T, p *Pipeline, key string, x []float32, rate int) (*Value, error) {
	t.Helper()
	r, input := p.NewRow(), Shape{Length: len(x), Width: 1, Rate: rate, PCM16: true}
	output := &r.Values[len(r.Values)-1]
	r.Key, r.Values[0].Shape = key, input
	if err := p.Predict(r); err != nil {
		return nil, err
	}
	predicted := output.Shape
	output.Shape = Shape{}
	r.Values[0].Shape, r.Values[0].Floats = input, slices.Clone(x)
	if err := p.Apply(r); err != nil {
		t.Fatal(err)
	}
	if output.Shape != predicted || len(output.Floats) != predicted.Length*predicted.Width {
		t.Fatalf("made %d values of shape %+v, but predicted %+v", len(output.Floats), output.Shape, predicted)
	}
	return output, nil
}

func signalOutput(t *testing.T, options Options, key string, x []float32) *Value {
	t.Helper()
	output, err := runSignal(t, signalPipeline(t, options), key, x, 16000)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// testdata/make_peers.py makes the expected values.
func TestSignalStagesMatchTheirPeers(t *testing.T) {
	var peers struct {
		Audio []byte
		Cases []struct {
			Stage         string
			Options       map[string]any
			Rate, Length  int
			Largest, Mean float64
			Want          []byte
		}
	}
	data, err := os.ReadFile("testdata/peers.json")
	if err := errors.Join(err, json.Unmarshal(data, &peers)); err != nil || len(peers.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	floats := func(data []byte) (values []float32) {
		for word := range slices.Chunk(data, 4) {
			values = append(values, math.Float32frombits(binary.LittleEndian.Uint32(word)))
		}
		return values
	}
	for _, c := range peers.Cases {
		t.Run(fmt.Sprint(c.Stage, c.Options), func(t *testing.T) {
			want := floats(c.Want)
			got, err := runSignal(t, signalPipeline(t, signalOptions(c.Stage, c.Options, "")), "a", floats(peers.Audio), c.Rate)
			if err != nil {
				t.Fatal(err)
			}
			if got.Length != c.Length || len(got.Floats) != len(want) {
				t.Fatalf("got %+v, want %d values in %d steps", got.Shape, len(want), c.Length)
			}
			var largest, mean float64
			for i, v := range got.Floats {
				difference := math.Abs(float64(v - want[i]))
				largest, mean = max(largest, difference), mean+difference/float64(len(want))
			}
			if within := largest <= c.Largest && mean <= c.Mean; !within {
				t.Errorf("largest error %.2g and mean %.2g, want at most %g and %g", largest, mean, c.Largest, c.Mean)
			}
		})
	}
}

func TestSignalStagesMakeTheLengthTheyPredict(t *testing.T) {
	type options = map[string]any
	for _, c := range []struct {
		stage    string
		options  options
		shortest int // at 16 kHz
	}{
		{"fbank", nil, 400},
		{"fbank", options{"snip_edges": false, "dither": 1, "use_energy": true}, 400},
		{"fbank", options{"frame_length_samples": 301, "frame_shift_samples": 77, "bins": 20}, 301},
		{"fbank", options{"min_duration": 0.05}, 800},
		{"mfcc", nil, 400},
		{"whisper", options{"any_rate": true}, 201},
		{"whisper", options{"any_rate": true, "padding": 100}, 101},
		{"whisper", options{"any_rate": true, "pad_or_trim": true, "max_duration": 0.1}, 0},
		{"mel", nil, 1},
		{"mel", options{"center": false, "n_fft": 600, "scale": "decibel"}, 600},
		{"mel", options{"preset": "vocos"}, 1},
		{"mel", options{"preset": "hifigan"}, 256},
		{"mel", options{"preset": "hifigan", "n_fft": 200, "bins": 10}, 256},
		{"mel", options{"preset": "nemo"}, 160},
		{"resample", options{"rate": 22050}, 0},
		{"resample", options{"rate": 22050, "filter": "sox"}, 0},
		{"speed", nil, 0},
		{"speed", options{"range": []any{0.8, 1.2}, "filter": "sox"}, 0},
		{"speed", options{"range": []any{0.8, 1.2}, "keep_length": true}, 0},
	} {
		t.Run(fmt.Sprint(c.stage, c.options), func(t *testing.T) {
			p, draw := signalPipeline(t, signalOptions(c.stage, c.options, "")), rng.New(1)
			for _, n := range []int{0, max(0, c.shortest-1), c.shortest, c.shortest + 1} {
				_, err := runSignal(t, p, "a", noiseSamples(n), 16000)
				if _, leftOut := errors.AsType[*Unusable](err); leftOut != (n < c.shortest) || leftOut != (err != nil) {
					t.Errorf("%d samples: %v", n, err)
				}
			}
			for i := range 20 {
				rate := []int{8000, 16000, 22050, 44100, 12345}[i%5]
				if _, err := runSignal(t, p, fmt.Sprint(i), noiseSamples(draw.Between(2500, 6000)), rate); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestSignalStagesRefuseWrongOptions(t *testing.T) {
	type options = map[string]any
	for _, c := range []struct {
		stage   string
		options options
		want    string
	}{
		{"fbank", options{"bins": 3}, "bins: must be from 4"},
		{"fbank", options{"window": "hann"}, "hanning"},
		{"fbank", options{"frame_shift": 0}, "frame_shift"},
		{"fbank", options{"dither": ".inf"}, "dither"},
		{"fbank", options{"low_freq": 500, "high_freq": 400}, "high_freq"},
		{"fbank", options{"rate": 8000, "high_freq": 7600}, "between 0 and 4000"},
		{"fbank", options{"log_floor": 0}, "log_floor"},
		{"mfcc", options{"ceps": 40}, "ceps: must be from 1 to bins (23)"},
		{"whisper", options{"n_fft": 1 << 20}, "n_fft"},
		{"whisper", options{"padding": -1}, "padding"},
		{"whisper", options{"mask": "features"}, "would hide the features"},
		{"standardize", options{"epsilon": 1e-300}, "epsilon: must be from 1e-30"},
		{"mel", options{"win_length": 2048}, "win_length"},
		{"mel", options{"scale": "db"}, "decibel"},
		{"mel", options{"preset": "voccos"}, "vocos"},
		{"mel", options{"preset": "nemo", "log_offset": 0}, "log_floor"},
		{"spec_aug", options{"value": "audio", "preset": "nemo", "rect_masks": 5}, "rect_masks"},
		{"resample", options{"rate": 16}, "rate: must be from 1000"},
		{"speed", options{"factors": []any{0.9, 0}}, "factors"},
		{"speed", options{"factors": []any{}}, "at least one"},
		{"speed", options{"range": []any{1.1, 0.9}}, "[lowest, highest]"},
		{"speed", options{"range": []any{0.9, 1.1}, "factors": 1}, "not both"},
	} {
		if _, err := New(signalOptions(c.stage, c.options, "")); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %v: got %v, want an error with %q", c.stage, c.options, err, c.want)
		}
	}
}

func TestSignalStagesAtUnsuitableRates(t *testing.T) {
	for _, c := range []struct {
		stage   string
		options map[string]any
		rate    int
		leftOut bool
		want    string
	}{
		{"fbank", map[string]any{"rate": 16000}, 8000, true, "not 16000 Hz"},
		{"fbank", map[string]any{"high_freq": 7600}, 8000, false, "resample first"},
		{"mel", map[string]any{"rate": 22050}, 16000, false, "must be at 22050 Hz"},
		{"resample", nil, 1, true, "256 times"},
	} {
		_, err := runSignal(t, signalPipeline(t, signalOptions(c.stage, c.options, "")), "a", noiseSamples(2000), c.rate)
		if _, leftOut := errors.AsType[*Unusable](err); leftOut != c.leftOut || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestResampleLeavesAudioAtItsRateAlone(t *testing.T) {
	x := noiseSamples(100)
	if got := signalOutput(t, signalOptions("resample", nil, ""), "a", x); !got.PCM16 || !slices.Equal(got.Floats, x) {
		t.Error("the audio changed")
	}
}
