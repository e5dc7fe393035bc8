package featurize

import (
	"slices"
	"strings"
	"testing"
)

func TestFbankDithersInTrainingOnlyUnlessAsked(t *testing.T) {
	features := func(key string, train bool, options map[string]any) []float32 {
		o := signalOptions("fbank", options, "")
		o.Train = train
		return signalOutput(t, o, key, noiseSamples(1000)).Floats
	}
	dither := map[string]any{"dither": 1}
	plain, dithered := features("a", true, nil), features("a", true, dither)
	if slices.Equal(dithered, plain) || slices.Equal(dithered, features("b", true, dither)) {
		t.Error("each utterance must get its own dither")
	}
	if !slices.Equal(features("a", false, dither), plain) {
		t.Error("validation was dithered")
	}
	if !slices.Equal(features("a", false, map[string]any{"dither": 1, "dither_in_eval": true}), dithered) {
		t.Error("dither_in_eval must give training's dither")
	}
}

func TestFbankWarnsOfDoubtfulOptions(t *testing.T) {
	for _, c := range []struct {
		options map[string]any
		want    string
	}{
		{map[string]any{"dither": 1}, ""},
		{map[string]any{"dither": 3e-5, "scale": 1}, ""},
		{map[string]any{"dither": 1, "scale": 1}, "drowns"},
		{map[string]any{"bins": 128}, "1 of the mel filters are empty"},
	} {
		p := signalPipeline(t, signalOptions("fbank", c.options, ""))
		if _, err := runSignal(t, p, "a", noiseSamples(400), 16000); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(p.Warnings(), "\n"); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%v: warned %q, want %q", c.options, got, c.want)
		}
	}
}
