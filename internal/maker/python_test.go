package maker_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const functions = `
import numpy as np
def same(value): return value
def scale(value, by): value *= by; return value
def noisy(audio, *, rng): return audio + rng.normal(0, .01, audio.shape) + np.random.normal(0, .01)
def halve(audio): return audio[: len(audio) // 2 * 2 : 2]
def describe(audio, features, *, rate):
    return {"ramp": np.arange(len(features)), "pairs": np.ones((len(audio) // 1000, 2)), "rate": rate, "fixed": [1., 2., 3.]}
def samples(audio): return np.arange(len(audio))
def codes(audio): return np.zeros(len(audio) // 1000, int)
def short(audio): return audio[1:]
def whole(audio): return (audio * 32768).astype("int16")
def nan(audio): return audio * np.nan
def peak(audio): return {"audio": audio / abs(audio).max(), "peak": abs(audio).max()}
def nothing(audio): audio *= 2
before = None
def echo(audio):
    global before
    louder = before is not None and before > len(audio)
    before = len(audio)
    return audio * (1 + louder)
`

func folderWithFunctions(t *testing.T) *jobtest.Folder {
	jobtest.Interpreter(t)
	f := jobtest.NewFolder(t)
	for i, samples := range []int{4000, 6001, 8000} {
		f.WriteSpeech(fmt.Sprintf("audio/u%d.wav", i), 16000, samples)
	}
	f.Write("my.py", []byte(functions))
	return f
}

func jobWith(stages, more string) string {
	return "data: audio\nbatch: {size: 3, sort: none}\nstages: [" + stages + "]\n" + more
}

func TestPythonStagesFitBetweenOthers(t *testing.T) {
	f := folderWithFunctions(t)
	f.WriteSpeech("audio/long.wav", 16000, 600_000) // It outgrows the memory that a child starts with.
	const same = `{python: {call: "my.py:same"}}`
	for _, tt := range []struct{ with, without, more string }{
		{with: same + `, {chunk: {samples: 3000}}, speed, ` + same + `, fbank, {python: {call: "my.py:same", value: features}}, spec_aug`, without: `{chunk: {samples: 3000}}, speed, fbank, spec_aug`},
		{with: `{python: {call: "my.py:scale", with: {by: 2}}}, {python: {call: "my.py:scale", with: {by: 0.5}}}, fbank`, without: "fbank"},
		{with: `{python: {call: "my.py:noisy", probability: 1}}, {python: {call: "my.py:noisy", in_eval: false}}, fbank`, without: "fbank", more: "mode: test"},
		{with: `{one_of: {stages: [` + same + `]}}, fbank`, without: "fbank"},
		{with: same, more: "channel: all"},
	} {
		got, want := f.Open(jobWith(tt.with, tt.more)).Batches(0), f.Open(jobWith(tt.without, tt.more)).Batches(0)
		if !jobtest.Same(got, want) {
			t.Errorf("%s differs from %s", tt.with, tt.without)
		}
	}
}

func TestAPythonStageDrawsByRowAndEpoch(t *testing.T) {
	f := folderWithFunctions(t)
	rowsOf := func(text string, epoch int) map[string][]float32 {
		rows := map[string][]float32{}
		for _, b := range f.Open(text).Batches(epoch) {
			for i, row := range jobtest.Rows[float32](t, b, "audio") {
				rows[b.Keys()[i]] = row[:4000]
			}
		}
		return rows
	}
	const noisy = `{python: {call: "my.py:noisy"}}`
	first, second := rowsOf(jobWith(noisy, ""), 0), rowsOf(jobWith(noisy, ""), 1)
	if alone := rowsOf("data: audio\nbatch: {size: 1}\nstages: ["+noisy+"]", 0); !reflect.DeepEqual(first, alone) {
		t.Error("a row's draws depend on its batch")
	}
	if slices.Equal(first["u0"], second["u0"]) {
		t.Error("two epochs have the same draws")
	}
}

func TestResultsHaveTheStatedShapes(t *testing.T) {
	f := folderWithFunctions(t)
	b := f.Open(jobWith(`fbank, {python: {call: "my.py:describe", from: [audio, features], to: {
  ramp: {type: integers, length: features}, pairs: {type: floats, length: n // 1000, width: 2}, rate: integer, fixed: {type: floats, length: 3}}}}`, "mode: test")).Batches(0)[0]
	shapes := map[string]string{}
	for _, tensor := range b.Tensors {
		shapes[tensor.Name] = fmt.Sprint(tensor.DType, tensor.Shape)
	}
	want := map[string]string{
		"features": "F32[3 48 80]", "ramp": "I64[3 48]", "pairs": "F32[3 8 2]", "rate": "I64[3]", "fixed": "F32[3 3]", "valid": "I32[3]",
		"feature_lengths": "I64[3]", "ramp_lengths": "I64[3]", "pairs_lengths": "I64[3]", "fixed_lengths": "I64[3]",
	}
	got := fmt.Sprint(jobtest.Rows[int64](t, b, "rate"), jobtest.Rows[int64](t, b, "pairs_lengths"), jobtest.Rows[int64](t, b, "ramp")[0][21:25])
	if !maps.Equal(shapes, want) || got != "[[16000] [16000] [16000]] [[4] [6] [8]] [21 22 0 0]" {
		t.Errorf("got %v and %s", shapes, got)
	}
}

func TestThePlanSeesAStatedLength(t *testing.T) {
	f := folderWithFunctions(t)
	// At half the rate, the rows have as many frames as before.
	b := f.Open(jobWith(`{python: {call: "my.py:halve", to: {audio: {length: n // 2, rate: 8000}}}}, fbank`, "mode: test")).Batches(0)[0]
	if got := fmt.Sprint(jobtest.Rows[int64](t, b, "feature_lengths")); got != "[[23] [36] [48]]" {
		t.Errorf("the lengths are %s", got)
	}
	run := f.Open(jobWith(`{python: {call: "my.py:codes", to: {tokens: {type: integers, length: n // 1000}}}}`, "mode: test\nfilter: {min_tokens: 5, max_tokens: 7}"))
	if keys := jobtest.ValidKeys(t, run.Batches(0)); !slices.Equal(keys, []string{"u1"}) {
		t.Errorf("the filter kept %v", keys)
	}
}

func TestAResultFollowsALaterCut(t *testing.T) {
	f := folderWithFunctions(t)
	b := f.Open(jobWith(`{python: {call: "my.py:samples", to: {place: integers}}}, {chunk: {samples: 100, start: start}}`, "")).Batches(0)[0]
	starts := jobtest.Rows[int64](t, b, "start")
	for i, places := range jobtest.Rows[int64](t, b, "place") {
		if len(places) != 100 || places[0] != starts[i][0] {
			t.Errorf("the chunk starts at %d, and its %d places at %d", starts[i][0], len(places), places[0])
		}
	}
}

func TestAWrongResultFailsTheBatch(t *testing.T) {
	f := folderWithFunctions(t)
	for name, phrase := range map[string]string{
		"short": "its audio has the shape [3999], but [4000] was planned", "whole": "an array of int16", "nan": "holds NaN", "nothing": "it returned None",
	} {
		_, err := f.Open(jobWith(`{python: {call: "my.py:`+name+`"}}`, "mode: test")).TryBatches(0)
		jobtest.RequireError(t, err, `utterance "u0"`, "my.py:"+name, phrase)
	}
	_, err := f.Open("data: audio\nmode: test\nbatch: {size: 1, sort: none}\n" + `stages: [{python: {call: "my.py:echo"}}]`).TryBatches(0)
	jobtest.RequireError(t, err, "my.py:echo", "keeps state between rows")
}

func TestAPythonStageThatCannotWorkIsRefused(t *testing.T) {
	f := folderWithFunctions(t)
	for options, phrase := range map[string]string{
		`to: {x: text}`:                            "make it under compute",
		`to: {x: {length: 3}}`:                     "a new value needs one",
		`to: {x: {type: floats, length: featurs}}`: `unknown value "featurs"`,
		`to: {x: {type: floats, length: n / 2}}`:   "the formula",
		`to: {x: {type: number, width: 2}}`:        "has no length, width or rate",
		`to: {x: floats}, probability: 0.5`:        "every row needs",
		`to: {audio: integers}`:                    "audio holds audio",
		`from: [audio], value: features`:           "list it in from too",
		`length: n * 1000000`:                      "over the limit",
		`timeout: -1`:                              "must be above 0",
	} {
		f.Refuses(jobWith(`{python: {call: "my.py:same", `+options+`}}`, ""), phrase)
	}
	f.Refuses(jobWith(`{one_of: {stages: [{python: {call: "my.py:same", in_eval: true}}]}}`, ""), "does not count within one_of")
	f.Python = nil
	f.Refuses(jobWith(`{python: {call: "my.py:same"}}`, ""), "--python")
}

func TestAFunctionIsNotCalledForARowOfZeros(t *testing.T) {
	f := folderWithFunctions(t)
	const stages = `{python: {call: "my.py:peak", to: {audio: audio, peak: number}}}`
	var valid int32
	for _, b := range f.Open("data: audio\nskip: [u1]\nbatch: {size: 1}\nstages: [" + stages + "]").Batches(0) {
		isValid, audio, peak := jobtest.Rows[int32](t, b, "valid")[0][0], jobtest.Rows[float32](t, b, "audio")[0], jobtest.Rows[float32](t, b, "peak")[0][0]
		if most := max(slices.Max(audio), -slices.Min(audio)); most != float32(isValid) || (peak > 0) != (isValid == 1) {
			t.Errorf("%v has valid = %d, samples up to %g and the peak %g", b.Keys(), isValid, most, peak)
		}
		valid += isValid
	}
	if valid != 2 {
		t.Errorf("%d rows are valid, want 2", valid)
	}
}
