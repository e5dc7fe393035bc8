package featurize

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

// countOutcomes makes a short ramp in many epochs, and counts what describe says of it.
func countOutcomes(t *testing.T, train bool, stages string, describe func(r *Row) string) map[string]int {
	t.Helper()
	p, stored, counts := rampPipeline(t, train, stages), ramps(0.04), map[string]int{}
	r := p.NewRow()
	for r.Epoch = range 6000 {
		if err := makeRow(p, r, stored, true); err != nil {
			t.Fatal(err)
		}
		counts[describe(r)]++
	}
	return counts
}

// gainOf returns in whole decibels how much louder than stored the first sample of an audio is.
func gainOf(v *Value) string {
	return fmt.Sprint(int(math.Round(20 * math.Log10(float64(v.Floats[0])*2*float64(v.Rate)))))
}

func TestOneOfRunsEachStageByItsWeight(t *testing.T) {
	const stages = "one_of: {probability: 0.6, weights: [1, 0, 3], stages: [gain: {db: 1}, gain: {db: 2}, " +
		"one_of: {stages: [gain: {db: 3}, gain: {db: 4, probability: 0.5}]}]}"
	describe := func(r *Row) string { return gainOf(&r.Values[0]) + " " + gainOf(&r.Values[1]) }
	requireShares(t, countOutcomes(t, true, stages, describe), map[string]float64{"0 0": 0.4 + 0.1125, "1 1": 0.15, "3 3": 0.225, "4 4": 0.1125})
	requireShares(t, countOutcomes(t, false, stages, describe), map[string]float64{"0 0": 1})
	requireShares(t, countOutcomes(t, false, "one_of: {in_eval: true, stages: [gain: {db: 1}, gain: {db: 2}]}", describe), map[string]float64{"1 1": 0.5, "2 2": 0.5})
}

func TestAProbabilityLeavesTheStagesOwnDrawsEven(t *testing.T) {
	const stages = "speed: {factors: [0.5, 1, 2], probability: 0.3, index: drawn}"
	describe := func(r *Row) string { return fmt.Sprint(r.Values[5].Text, " ", r.Values[0].Length) }
	requireShares(t, countOutcomes(t, true, stages, describe), map[string]float64{"0 640": 0.1, "1 320": 0.8, "2 160": 0.1})
	requireShares(t, countOutcomes(t, false, stages, describe), map[string]float64{"1 320": 1})
}

func TestOnlyTheChosenStageDrawsARecording(t *testing.T) {
	p := rampPipeline(t, true, "one_of: {probability: 0.5, stages: [noise: {data: a}, reverb: {data: b, probability: 0.5}]}")
	r, counts := p.NewRow(), map[[2]bool]int{}
	for r.Epoch = range 6000 {
		_, noise := p.Picks(r, 0)
		_, room := p.Picks(r, 1)
		counts[[2]bool{noise, room}]++
		var drew []string
		r.Drew = func(stage, choice string) {
			if strings.HasPrefix(choice, "could not read") {
				drew = append(drew, stage)
			}
		}
		if err := makeRow(p, r, ramps(0.04), true); err != nil || slices.Contains(drew, "noise") != noise || slices.Contains(drew, "reverb") != room {
			t.Fatalf("picked noise %v and a room %v, but ran %v: %v", noise, room, drew, err)
		}
	}
	requireShares(t, counts, map[[2]bool]float64{{false, false}: 0.625, {true, false}: 0.25, {false, true}: 0.125})
}

func TestLongestCoversEveryChoice(t *testing.T) {
	for stages, want := range map[string]int{
		"speed: {factors: [2], probability: 0.5}":                              8000,
		"speed: {factors: [0.5], probability: 0.5}":                            16000,
		"one_of: {stages: [speed: {factors: [0.8]}, speed: {factors: [0.5]}]}": 16000,
		"one_of: {stages: [speed: {factors: [2]}, speed: {factors: [4]}]}":     4000,
	} {
		p := rampPipeline(t, true, stages)
		r := p.NewRow()
		r.Longest = true
		copy(r.Values, ramps(1))
		if err := p.PredictSignals(r); err != nil || r.Values[0].Length != want || !p.DrawsLengths() {
			t.Errorf("%s: the longest is %d samples, want %d: %v", stages, r.Values[0].Length, want, err)
		}
	}
}

func TestAddDrawsItsRatioAndGivesTheSum(t *testing.T) {
	const stages = "resample: {rate: 8000}, chunk: {value: wide, seconds: 0.02}, add: {from: wide, snr: [-2, 2]}"
	requireShares(t, countOutcomes(t, false, stages, func(r *Row) string {
		audio, added, mixture := r.Values[0].Floats, r.Values[1].Floats, r.Values[5].Floats
		want := slices.Clone(audio)
		for i, sample := range added {
			want[i] += sample
		}
		if len(added) != 160 || !slices.Equal(mixture, want) {
			t.Fatal("the mixture is not the sum of its parts")
		}
		return fmt.Sprint(int(math.Floor(10 * math.Log10(meanSquare(audio)/meanSquare(added)))))
	}), map[string]float64{"-2": 0.25, "-1": 0.25, "0": 0.25, "1": 0.25})
}

func TestAGuardAgainstClippingKeepsAPairInProportion(t *testing.T) {
	for _, stage := range []string{"gain: {db: 40}", "noise: {data: x, snr: -40}", "peak_normalize", "loudness: {lufs: -3}"} {
		p, stored := rampPipeline(t, true, "copy: {to: clean}, copy: {to: apart, aligned: false}, "+stage), ramps(0.5)
		stored[0].Floats = noiseSamples(4000)
		r := p.NewRow()
		for i := range r.Recordings {
			r.Recordings[i] = Recording{Length: 4000, Rate: 8000, Samples: stored[0].Floats}
		}
		if err := makeRow(p, r, stored, true); err != nil {
			t.Fatal(err)
		}
		factor := func(value int) float64 {
			return float64(r.Values[value].Floats[0] / stored[value%len(stored)].Floats[0])
		}
		audio, wide, clean := factor(0), factor(1), factor(5)
		if strings.HasPrefix(stage, "noise") {
			audio /= 101 // The noise is the audio itself, 100 times as loud.
		}
		if audio == 1 || math.Abs(wide/audio-1) > 1e-4 || math.Abs(clean/audio-1) > 1e-4 || !slices.Equal(r.Values[6].Floats, stored[0].Floats) {
			t.Errorf("%s scales the audio by %g, and the others by %g and %g", stage, audio, wide, clean)
		}
	}
}

func TestMinLUFSAsksForAnotherExcerptUntilOneIsLoud(t *testing.T) {
	p, err := New(Options{Inputs: rampInputs[:1], Stages: specsOf(t, "chunk: {seconds: 0.1, min_lufs: -40}"), Train: true})
	if err != nil {
		t.Fatal(err)
	}
	for loud, want := range map[int]map[bool]float64{
		// With the last quarter loud, about a quarter of the starts are, and all eight draws miss them in 1 of 10 rows.
		4000: {true: 0.9, false: 0.1}, 0: {false: 1},
	} {
		stored := []Value{{Shape: Shape{Length: 16800, Width: 1, Rate: 8000}, Floats: append(make([]float32, 16800-loud), noiseSamples(loud)...)}}
		r, counts := p.NewRow(), map[bool]int{}
		for r.Epoch = range 1000 {
			for r.Redraws = 0; errors.Is(makeRow(p, r, stored, true), ErrRedraw); {
				r.Redraws++
			}
			counts[r.Redraws < chunkDraws]++
			if heard := meanSquare(r.Values[0].Floats) > 1e-5; r.Redraws < chunkDraws && !heard {
				t.Fatalf("epoch %d keeps silence after %d draws", r.Epoch, r.Redraws+1)
			}
		}
		requireShares(t, counts, want)
	}
}

func TestActivityLeavesOutARowWithASpeakerTooMany(t *testing.T) {
	p := rampPipeline(t, false, "activity: {from: turns, rate: 4, max_speakers: 2}")
	if err := makeRow(p, p.NewRow(), ramps(1.5), true); err == nil || !strings.Contains(err.Error(), "more speakers") {
		t.Errorf("three speakers give %v", err)
	}
	p = rampPipeline(t, false, "activity: {from: turns, rate: 4, max_speakers: 2, drop_later_speakers: true}")
	r := p.NewRow()
	if err := makeRow(p, r, ramps(1.5), true); err != nil || !slices.Equal(r.Values[5].Floats, []float32{1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 0}) {
		t.Errorf("without the third the frames are %v: %v", r.Values[5].Floats, err)
	}
}

func TestEachChannelIsTreatedAsItWouldBeAlone(t *testing.T) {
	const stages = "resample: {rate: 12000}, speed, chunk: {seconds: 0.3, pad: wrap}, gain: {prevent_clipping: false}, reverb: {data: x, probability: 0}"
	made := func(channels bool, samples []float32) *Value {
		p, err := New(Options{Inputs: []Column{{Name: audioValue, Kind: Audio, Channels: channels}}, Stages: specsOf(t, stages), Train: true})
		if err != nil {
			t.Fatal(err)
		}
		r := p.NewRow()
		r.Epoch = 2
		if err := makeRow(p, r, []Value{{Shape: Shape{Length: 2000, Width: len(samples) / 2000, Rate: 8000}, Floats: samples}}, true); err != nil {
			t.Fatal(err)
		}
		return &r.Values[0]
	}
	samples := noiseSamples(6000)
	all := made(true, samples)
	for c := range 3 {
		if !slices.Equal(all.Channel(c), made(false, channelOf(samples, c, 3)).Floats) {
			t.Errorf("channel %d differs", c)
		}
	}
	_, err := New(Options{Inputs: []Column{{Name: audioValue, Kind: Audio, Channels: true}}, Stages: specsOf(t, "fbank")})
	if err == nil || !strings.Contains(err.Error(), "it takes one channel") {
		t.Errorf("features of several channels: %v", err)
	}
}
