package featurize

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWhisperPadsAndNeverCuts(t *testing.T) {
	p := signalPipeline(t, signalOptions("whisper", map[string]any{"pad_to_seconds": 1}, ""))
	for _, n := range []int{1, 4000, 15700, 16000} {
		x := noiseSamples(n)
		got, err := runSignal(t, p, "a", x, 16000)
		want := signalOutput(t, signalOptions("whisper", nil, ""), "a", append(x, make([]float32, 16000-n)...))
		if err != nil || !slices.Equal(got.Floats, want.Floats) {
			t.Errorf("%d samples give other features than with their zeros written out (error: %v)", n, err)
		}
	}
	_, err := runSignal(t, p, "a", noiseSamples(16001), 16000)
	if _, leftOut := errors.AsType[*Unusable](err); !leftOut {
		t.Errorf("one sample too many: error = %v, want it left out", err)
	}
}

func TestWhisperWarnings(t *testing.T) {
	for _, tt := range []struct {
		options       map[string]any
		samples, rate int
		want          string
	}{
		{map[string]any{"pad_to_seconds": 1}, 100, 16000, ""},
		{map[string]any{"pad_to_seconds": 1, "n_fft": 200, "bins": 20}, 100, 8000, "resample"},
		{map[string]any{"pad_or_trim": true, "max_duration": 1}, 16000, 16000, ""},
		{map[string]any{"pad_or_trim": true, "max_duration": 1}, 16001, 16000, "cuts audio"},
	} {
		p := signalPipeline(t, signalOptions("whisper", tt.options, ""))
		_, err := runSignal(t, p, "a", noiseSamples(tt.samples), tt.rate)
		if got := strings.Join(p.Warnings(), ""); err != nil || !strings.Contains(got, tt.want) || (got == "") != (tt.want == "") {
			t.Errorf("%+v: warnings %q, error %v", tt, got, err)
		}
	}
}

func TestWhisperRefusesItsDefaultFramesAtAnotherRate(t *testing.T) {
	for _, tt := range []struct {
		options map[string]any
		refused bool
	}{
		{nil, true},
		{map[string]any{"n_fft": 400, "bins": 128}, true},
		{map[string]any{"n_fft": 1200, "hop_length": 480}, false},
		{map[string]any{"any_rate": true}, false},
	} {
		_, err := runSignal(t, signalPipeline(t, signalOptions("whisper", tt.options, "")), "a", noiseSamples(4800), 48000)
		if (err != nil) != tt.refused || tt.refused && !strings.Contains(err.Error(), "resample: {rate: 16000}") {
			t.Errorf("%v: error = %v", tt.options, err)
		}
	}
}

func TestWhisperMask(t *testing.T) {
	p := signalPipeline(t, signalOptions("whisper", map[string]any{"pad_to_seconds": 0.04, "mask": "mask"}, ""))
	r := p.NewRow()
	for _, tt := range []struct {
		samples int
		want    []int64
	}{{640, []int64{1, 1, 1, 1}}, {161, []int64{1, 1, 0, 0}}, {160, []int64{1, 0, 0, 0}}} {
		r.Values[0] = Value{Shape: Shape{Length: tt.samples, Width: 1, Rate: 16000}, Floats: noiseSamples(tt.samples)}
		if err := p.Apply(r); err != nil || !slices.Equal(r.Values[2].Ints, tt.want) {
			t.Errorf("mask of %d samples = %v, %v, want %v", tt.samples, r.Values[2].Ints, err, tt.want)
		}
	}
}

// BenchmarkWhisperInput makes one row of [80, 3000].
func BenchmarkWhisperInput(b *testing.B) {
	p, err := New(signalOptions("whisper", map[string]any{"pad_to_seconds": 30}, ""))
	if err != nil {
		b.Fatal(err)
	}
	c, err := p.Collator(CollateOptions{Fields: []Field{{Name: featuresValue, TimeLast: true}}})
	if err != nil {
		b.Fatal(err)
	}
	tensors, _, _ := c.Layout([][]Outline{{{}, {Shape: Shape{Length: 3000, Width: 80}}}})
	tensors[0].Data = make([]byte, 4*3000*80)
	for _, seconds := range []int{5, 30} {
		r, n := p.NewRow(), seconds*16000
		r.Values[0] = Value{Shape: Shape{Length: n, Width: 1, Rate: 16000}, Floats: noiseSamples(n)}
		b.Run(fmt.Sprintf("%ds", seconds), func(b *testing.B) {
			for b.Loop() {
				if err := p.Apply(r); err != nil {
					b.Fatal(err)
				}
				c.Write(tensors, 0, r)
			}
		})
	}
}
