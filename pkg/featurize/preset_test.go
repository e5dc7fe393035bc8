package featurize

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

func TestEveryPresetIsAChoiceAndSetsOptionsThatExist(t *testing.T) {
	for name, defaults := range stageDefaults {
		var offered []string
		if stage, ok := defaults().(hasPresets); ok {
			offered = slices.Sorted(maps.Keys(stage.presets()))
		}
		field, _ := reflect.TypeOf(defaults()).Elem().FieldByName("Preset")
		if choices := slices.Sorted(slices.Values(strict.Choices(field))); !slices.Equal(choices, offered) {
			t.Errorf("%s takes the presets %v, but has %v", name, choices, offered)
		}
		for _, choice := range offered {
			if _, err := New(Options{AnyInputs: true, Stages: []StageSpec{{Name: name, Options: map[string]any{"preset": choice}}}}); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestAGivenOptionWinsOverThePreset(t *testing.T) {
	features := func(options map[string]any) []float32 {
		r, err := runSignal(t, signalPipeline(t, signalOptions("mel", options, "")), "a", noiseSamples(3000), 24000)
		if err != nil {
			t.Fatal(err)
		}
		return r.Floats
	}
	toZero := map[string]any{"preset": "hifigan", "high_freq": 0}
	plain := features(map[string]any{"preset": "hifigan"})
	if got := features(toZero); slices.Equal(got, plain) || !slices.Equal(got, features(map[string]any{"preset": "hifigan", "high_freq": 12000})) {
		t.Error("high_freq: 0 must reach half the rate")
	}
	if !slices.Equal(plain, features(map[string]any{"preset": "hifigan", "high_freq": nil})) {
		t.Error("null must leave the preset's value")
	}
	if len(toZero) != 2 {
		t.Errorf("the caller's options became %v", toZero)
	}
}

func TestNeMoDithersItsOwnCopyInTrainingOnly(t *testing.T) {
	x := noiseSamples(3000)
	features := func(key string, train bool, dither any) []float32 {
		o := signalOptions("mel", map[string]any{"preset": "nemo", "dither": dither}, "")
		o.Train = train
		p := signalPipeline(t, o)
		r := p.NewRow()
		r.Key, r.Values[0].Shape, r.Values[0].Floats = key, Shape{Length: len(x), Width: 1, Rate: 16000}, slices.Clone(x)
		if err := p.Apply(r); err != nil || !slices.Equal(r.Values[0].Floats, x) {
			t.Fatalf("the audio must stay as it is: %v", err)
		}
		return r.Values[1].Floats
	}
	plain, dithered := features("a", true, 0), features("a", true, nil)
	if slices.Equal(dithered, plain) || slices.Equal(dithered, features("b", true, nil)) {
		t.Error("each utterance must get its own dither")
	}
	if !slices.Equal(features("a", false, nil), plain) {
		t.Error("validation was dithered")
	}
}

func TestNeMoNormalizesASingleFrameToZeros(t *testing.T) {
	got := signalOutput(t, signalOptions("mel", map[string]any{"preset": "nemo"}, ""), "a", noiseSamples(200))
	if !slices.Equal(got.Floats, make([]float32, 80)) {
		t.Errorf("got %v", got.Floats)
	}
}
