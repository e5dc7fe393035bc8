package featurize

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// pipelineOf takes audio through stages that are written as "name {options}".
func pipelineOf(t *testing.T, stages ...string) (*Pipeline, error) {
	t.Helper()
	options := Options{Inputs: []Column{{Name: audioValue, Kind: Audio}}, Train: true}
	for _, line := range stages {
		name, written, _ := strings.Cut(line, " ")
		stage := StageSpec{Name: name}
		if err := yaml.Unmarshal([]byte(written), &stage.Options); err != nil {
			t.Fatal(err)
		}
		options.Stages = append(options.Stages, stage)
	}
	return New(options)
}

var oddStages = []string{
	"resample {rate: 8000}", "resample {rate: 22050}", "speed", "speed {factors: [10], filter: sox}", "speed {range: [0.5, 2], keep_length: true}",
	"gain {db: 100, prevent_clipping: false}", "gain {db: -100}", "noise {data: x, snr: -100, prevent_clipping: false}",
	"noise {data: x, probability: 0.5}", "reverb {data: x}", "reverb {data: x, prevent_clipping: false}", "chunk {seconds: 0.001}", "chunk {seconds: 0.05}",
	"standardize", "standardize {epsilon: 1e-30}", "peak_normalize", "int16", "trim {margin: 3}", "pad_to_hop {margin: 9}",
	"fbank {dither: 1, snip_edges: false}", "mfcc {use_energy: true}", "mel {n_fft: 64, hop_length: 16, bins: 8}", "as_frames",
	"whisper {mask: mask, any_rate: true}", "whisper {pad_to_seconds: 0.1, mask: mask, any_rate: true}",
	"standardize {value: features}", "spec_aug", "spec_sub", "spec_trim", "time_warp", "time_mask {fill: mean}", "freq_mask {fill: mean}",
	"subsample", "edge_frames", "stop_marks", "clip {frames: 2, audio: ''}", "clip {frames: 2, hop_length: 8, features: ''}",
}

// oddSamples are noise, silence, a constant or a click, at any level, and often very few.
func oddSamples(draw *rng.Stream) []float32 {
	x := noiseSamples(1 + draw.Below(1<<draw.Below(13)))
	level, kind := float32(math.Ldexp(1, -draw.Below(2)*draw.Below(150))), draw.Below(6)
	for i := range x {
		switch {
		case kind == 0 || kind == 1 && i > 0:
			x[i] = 0
		case kind <= 2:
			x[i] = level
		default:
			x[i] *= level
		}
	}
	return x
}

// checkOddRow reports whether the pipeline could use the row.
func checkOddRow(p *Pipeline, r *Row, draw *rng.Stream) (used bool, err error) {
	x, recordings := oddSamples(draw), make([][]float32, len(r.Recordings))
	input := Shape{Length: len(x), Width: 1, Rate: 16000}
	r.Epoch, r.Values[0].Shape = draw.Below(1000), input
	for i := range recordings {
		recordings[i] = oddSamples(draw)
		r.Recordings[i] = Recording{Length: len(recordings[i]), Rate: 8000 << draw.Below(3)}
	}
	if err := p.Predict(r); err != nil {
		if _, leftOut := errors.AsType[*Unusable](err); leftOut {
			return false, nil
		}
		return false, err
	}
	predicted := slices.Clone(r.Values)
	part, isPart := r.Needs(0)
	if !isPart {
		part = Span{Length: len(x)}
	}
	r.Values[0].First = part.Start
	r.Values[0].Shape, r.Values[0].Floats = input, x[part.Start:][:part.Length]
	for i, samples := range recordings {
		r.Recordings[i].Samples = samples[r.Recordings[i].Needed.Start:][:r.Recordings[i].Needed.Length]
	}
	if err := p.Apply(r); err != nil {
		return false, err
	}
	for i, v := range r.Values {
		if v.Shape != predicted[i].Shape || len(v.Floats)+len(v.Ints) != v.Length*v.Width {
			return false, fmt.Errorf("%s is %+v with %d numbers, but was predicted as %+v", p.values[i].Name, v.Shape, len(v.Floats)+len(v.Ints), predicted[i].Shape)
		}
		if slices.ContainsFunc(v.Floats, func(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }) {
			return false, fmt.Errorf("%s is not finite", p.values[i].Name)
		}
	}
	return true, nil
}

func TestStagesInAnyOrderMakeFiniteValuesOfThePredictedShape(t *testing.T) {
	draw, made := rng.New(3), 0
	for range 1000 {
		stages := make([]string, draw.Between(1, 6))
		for i := range stages {
			stages[i] = oddStages[draw.Below(len(oddStages))]
		}
		p, err := pipelineOf(t, stages...)
		if err != nil {
			if !strings.Contains(err.Error(), `unknown value "features"`) && !strings.Contains(err.Error(), "no longer fit together") {
				t.Fatal(err)
			}
			continue
		}
		r := p.NewRow()
		for range 6 {
			used, err := checkOddRow(p, r, &draw)
			if err != nil {
				t.Fatalf("%q: %v", stages, err)
			}
			if used {
				made++
			}
		}
	}
	if made < 1000 {
		t.Errorf("only %d rows were made", made)
	}
}

func TestAChunkThatIsNotFirstGivesAWarning(t *testing.T) {
	p, err := pipelineOf(t, "trim", "chunk {seconds: 0.01}")
	if err != nil {
		t.Fatal(err)
	}
	r := p.NewRow()
	r.Values[0].Shape = Shape{Length: 16000, Width: 1, Rate: 16000}
	if err := p.Predict(r); err != nil || !strings.Contains(strings.Join(p.Warnings(), ""), "put it first") {
		t.Errorf("the warnings are %q: %v", p.Warnings(), err)
	}
}

func TestDitherIsToldOf(t *testing.T) {
	for stage, want := range map[string]int{"fbank": 0, "fbank {dither: 0.5}": 2} {
		p, err := pipelineOf(t, stage)
		if err != nil {
			t.Fatal(err)
		}
		var draws []string
		r := p.NewRow()
		r.Drew = func(_, choice string) { draws = append(draws, choice) }
		r.Values[0] = Value{Shape: Shape{Length: 400, Width: 1, Rate: 16000}, Floats: noiseSamples(400)}
		if err := p.Apply(r); err != nil || len(draws) != want || want > 0 && draws[0] != "dither 0.5" {
			t.Errorf("%s draws %q: %v", stage, draws, err)
		}
	}
}
