package featurize

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestAudioShapingStages(t *testing.T) {
	type options = map[string]any
	for _, c := range []struct {
		stage    string
		options  options
		in, want []float32
	}{
		{"pad_to_hop", options{"hop_length": 2, "margin": 2}, []float32{1, 2, 3, 4}, []float32{3, 2, 1, 2, 3, 4, 3, 2}},
		{"pad_to_hop", options{"hop_length": 4, "margin": 1}, []float32{1, 2, 3}, []float32{2, 1, 2, 3, 2, 1}},
		{"pad_to_hop", options{"hop_length": 1, "margin": 5}, []float32{1, 2, 3}, []float32{2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2}},
		{"pad_to_hop", options{"hop_length": 3}, []float32{7}, []float32{7, 7, 7}},
		{"peak_normalize", options{"peak": 0.5}, []float32{0.125, -0.25}, []float32{0.25, -0.5}},
		{"peak_normalize", nil, []float32{0, 0}, []float32{0, 0}},
		{"trim", options{"margin": 1}, []float32{1, 2, 3, 4}, []float32{2, 3}},
	} {
		if got := signalOutput(t, signalOptions(c.stage, c.options, ""), "a", c.in).Floats; !slices.Equal(got, c.want) {
			t.Errorf("%s %v makes %v of %v, want %v", c.stage, c.options, got, c.in, c.want)
		}
	}
	_, err := runSignal(t, signalPipeline(t, signalOptions("trim", options{"margin": 1}, "")), "a", []float32{1, 2}, 16000)
	if _, leftOut := errors.AsType[*Unusable](err); !leftOut {
		t.Errorf("trimming all samples gives %v", err)
	}
}

// runCounting runs the stages on audio and two-wide features whose numbers count up, and checks the predicted shapes.
func runCounting(t *testing.T, p *Pipeline, epoch, samples, frames int) ([]Value, error) {
	t.Helper()
	r := p.NewRow()
	fill := func() {
		r.Epoch, r.Values[0].Shape, r.Values[1].Shape = epoch, Shape{Length: samples, Width: 1}, Shape{Length: frames, Width: 2}
		for input := range 2 {
			for i := range r.Values[input].SizeFloats() {
				r.Values[input].Floats[i] = float32(i)
			}
		}
	}
	fill()
	if err := p.Predict(r); err != nil {
		return nil, err
	}
	predicted := slices.Clone(r.Values)
	clear(r.Values)
	fill()
	if err := p.Apply(r); err != nil {
		t.Fatal(err)
	}
	for i, made := range r.Values {
		if made.Shape != predicted[i].Shape || len(made.Floats)+len(made.Ints) != made.Length*made.Width {
			t.Fatalf("value %d is %+v, but was predicted as %+v", i, made, predicted[i].Shape)
		}
	}
	return r.Values, nil
}

func countingPipeline(t *testing.T, train bool, stages ...StageSpec) *Pipeline {
	t.Helper()
	return signalPipeline(t, Options{Inputs: []Column{{Name: audioValue, Kind: Audio}, {Name: featuresValue, Kind: Frames}}, Stages: stages, Train: train})
}

var clipOfThree = StageSpec{Name: "clip", Options: map[string]any{"frames": 3, "hop_length": 4}}

func TestClipsAreAlignedAndUniform(t *testing.T) {
	const starts, each = 10, 500
	p, counts := countingPipeline(t, true, clipOfThree), make([]int, starts+1)
	for epoch := range starts * each {
		values, err := runCounting(t, p, epoch, 13*4, 13)
		if err != nil {
			t.Fatal(err)
		}
		audio, features, start := values[0].Floats, values[1].Floats, values[2].Ints[0]
		if len(audio) != 12 || len(features) != 6 || audio[11] != float32(4*start+11) || features[5] != float32(2*start+5) {
			t.Fatalf("from frame %d come %v and %v", start, audio, features)
		}
		counts[start]++
	}
	// The standard deviation of a count is 21.
	if drawn := counts[:starts]; counts[starts] != 0 || slices.Min(drawn) < each-85 || slices.Max(drawn) > each+85 {
		t.Errorf("the starts were drawn %v times", counts)
	}
}

func TestClipsAtTheEdges(t *testing.T) {
	for _, c := range []struct {
		train                       bool
		samples, frames, wantFrames int
		wantError                   string
	}{
		{train: true, samples: 12, frames: 3, wantFrames: 3},
		{train: true, samples: 13, frames: 4, wantFrames: 3},
		{train: true, samples: 11, frames: 3, wantError: "shorter than a clip of 3 frames"},
		{train: true, samples: 12, frames: 2, wantError: "shorter than a clip of 3 frames"},
		{train: true, samples: 400, frames: 50, wantError: "set hop_length"},
		{samples: 8, frames: 2, wantFrames: 2},
		{samples: 80, frames: 20, wantFrames: 20},
	} {
		values, err := runCounting(t, countingPipeline(t, c.train, clipOfThree), 0, c.samples, c.frames)
		if err != nil {
			if c.wantError == "" || !strings.Contains(err.Error(), c.wantError) {
				t.Errorf("%+v: %v", c, err)
			}
		} else if values[1].Length != c.wantFrames || values[2].Ints[0] != 0 {
			t.Errorf("%+v gives %d frames from %v", c, values[1].Length, values[2].Ints)
		}
	}
}

func TestEdgeFramesAndStopMarks(t *testing.T) {
	p := countingPipeline(t, true, StageSpec{Name: "edge_frames", Options: map[string]any{"first": 8, "last": 9}}, StageSpec{Name: "stop_marks"})
	values, err := runCounting(t, p, 0, 1, 2)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(values[1].Floats, []float32{8, 8, 0, 1, 2, 3, 9, 9}) || !slices.Equal(values[2].Ints, []int64{0, 0, 0, 1}) {
		t.Errorf("the frames are %v, and the marks %v", values[1].Floats, values[2].Ints)
	}
}
