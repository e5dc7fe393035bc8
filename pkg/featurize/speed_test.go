package featurize

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

// drawnSpeeds reads the factors of many utterances from their predicted lengths.
func drawnSpeeds(t *testing.T, options map[string]any) []float64 {
	const samples = 99_000_000
	p, speeds := signalPipeline(t, signalOptions("speed", options, "")), make([]float64, 6000)
	if !p.DrawsLengths() {
		t.Error("the pipeline does not say that lengths are drawn")
	}
	r := p.NewRow()
	for i := range speeds {
		r.Key, r.Values[0].Shape = fmt.Sprint(i), Shape{Length: samples, Width: 1, Rate: 16000}
		if err := p.Predict(r); err != nil {
			t.Fatal(err)
		}
		speeds[i] = samples / float64(r.Values[0].Length)
	}
	return speeds
}

func TestSpeedFactorsAreEquallyLikely(t *testing.T) {
	counts := map[float64]float64{}
	for _, factor := range drawnSpeeds(t, nil) {
		counts[factor]++
	}
	for _, factor := range []float64{0.9, 1, 1.1} {
		if len(counts) != 3 || math.Abs(counts[factor]-2000) > 150 {
			t.Fatalf("drew %v", counts)
		}
	}
}

func TestSpeedRangeIsUniform(t *testing.T) {
	speeds := drawnSpeeds(t, map[string]any{"range": []any{0.8, 1.3}})
	slices.Sort(speeds)
	for i, factor := range speeds {
		if want := 0.8 + 0.5*float64(i)/float64(len(speeds)); factor < 0.7999 || factor > 1.3 || math.Abs(factor-want) > 0.0125 {
			t.Fatalf("draw %d in order is %g, want about %g", i, factor, want)
		}
	}
}

func TestSpeedKeepsTheLengthAroundTheMiddle(t *testing.T) {
	x := noiseSamples(1000)
	play := func(factor float64, keep bool) []float32 {
		return signalOutput(t, signalOptions("speed", map[string]any{"factors": factor, "keep_length": keep}, ""), "a", x).Floats
	}
	if slow := play(0.95, false); len(slow) != 1053 || !slices.Equal(play(0.95, true), slow[26:1026]) {
		t.Errorf("%d slow samples were cropped wrongly", len(slow))
	}
	if fast := play(1.05, false); !slices.Equal(play(1.05, true), slices.Concat(make([]float32, 23), fast, make([]float32, 24))) {
		t.Errorf("%d fast samples were filled wrongly", len(fast))
	}
}

func TestSpeedLeavesAudioAloneAtOneAndInValidation(t *testing.T) {
	x, validation := noiseSamples(100), signalOptions("speed", map[string]any{"factors": 0.9}, "")
	validation.Train = false
	for _, options := range []Options{validation, signalOptions("speed", map[string]any{"factors": 1}, "")} {
		if got := signalOutput(t, options, "a", x); !got.PCM16 || !slices.Equal(got.Floats, x) {
			t.Errorf("%v changed the audio", options.Stages)
		}
	}
}

func TestSpeedFile(t *testing.T) {
	const file = "\ufeffa 0.5\r\n\r\nb\t2\r\n"
	x, alone := noiseSamples(100), map[string]any{"file": "ratios"}
	for key, want := range map[string]int{"a": 200, "b": 50, "c": 25} {
		options := signalOptions("speed", map[string]any{"file": "ratios", "factors": 4}, file)
		if got := signalOutput(t, options, key, x).Length; got != want {
			t.Errorf("%s has %d samples, want %d", key, got, want)
		}
	}
	_, err := runSignal(t, signalPipeline(t, signalOptions("speed", alone, file)), "c", x, 16000)
	if err == nil || !strings.Contains(err.Error(), `ratios has no line for "c"`) {
		t.Errorf("an unlisted key gives %v", err)
	}
	for _, line := range []string{"b", "b fast", "b NaN", "b 0", "b 1 1", "a 1.1"} {
		if _, err := New(signalOptions("speed", alone, "a 0.9\n"+line)); err == nil || !strings.Contains(err.Error(), "ratios:2:") {
			t.Errorf("the line %q gives %v", line, err)
		}
	}
}
