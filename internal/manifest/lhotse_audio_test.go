package manifest_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// recordingOf describes a second at 8 kHz, with a file for each channel.
func recordingOf(transforms string, files ...string) string {
	sources := make([]string, len(files))
	for i, file := range files {
		sources[i] = fmt.Sprintf(`{"type": "file", "channels": [%d], "source": %q}`, i, file)
	}
	return fmt.Sprintf(`{"sampling_rate": 8000, "duration": 1, "sources": [%s], "transforms": [%s]}`, strings.Join(sources, ", "), transforms)
}

func monoCut(start, duration float64, recording string) string {
	return fmt.Sprintf(`{"id": "a", "type": "MonoCut", "start": %g, "duration": %g, "channel": 0, "recording": %s}`, start, duration, recording)
}

// mixOf takes each track as its cut, and then its other fields.
func mixOf(tracks ...string) string {
	return fmt.Sprintf(`{"id": "a", "type": "MixedCut", "tracks": [{"cut": %s}]}`, strings.Join(tracks, `}, {"cut": `))
}

const (
	doubled    = `{"name": "Volume", "kwargs": {"factor": 2}}`
	onlyAudio  = "{data: cuts.jsonl, max_errors: 0, batch: {size: 9, sort: none, shuffle: false}, fields: [audio]"
	fullScale  = 32768
	testedRate = 8000
)

func TestACutThatEndsPastItsFileIsMirroredUpToHalfASecond(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("a.wav", []byte(wavFrom(0)))
	f.WriteLines("cuts.jsonl", monoCut(0.99975, 0.00075, recordingOf(doubled, "a.wav")), monoCut(0.999, 0.00125, recordingOf(doubled, "a.wav")))
	for row, want := range [][]float32{{7998, 7999, 7998, 7999, 7998, 7999, 0, 0, 0, 0}, {7992, 7993, 7994, 7995, 7996, 7997, 7998, 7999, 7998, 7997}} {
		got := jobtest.Rows[float32](t, f.Open(onlyAudio + "}").Batches(0)[0], "audio")[row]
		if !slices.EqualFunc(got, want, func(a, b float32) bool { return a*fullScale == 2*b }) {
			t.Errorf("got %v, want twice %v", got, want)
		}
	}
	whole := jobtest.Rows[float32](t, f.Open(onlyAudio + "}").Batches(0)[0], "audio")[1]
	windows := f.Open(onlyAudio + ", stages: [windows: {samples: 9}]}").Batches(0)[0]
	if last := jobtest.Rows[float32](t, windows, "audio")[2]; last[0] != whole[9] {
		t.Errorf("a window past the file starts with %v, want %v", last[0], whole[9])
	}
	f.WriteLines("cuts.jsonl", monoCut(0.9, 0.7, recordingOf(doubled, "a.wav")))
	f.Refuses(onlyAudio+"}", "a.wav", "0.6 s past the end")
}

func TestAWindowOfAMixReadsOnlyTheTracksThatItNeeds(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("a.wav", []byte(wavFrom(0)))
	damaged := audiotest.FLAC(testedRate, countingFrom(0))
	damaged[300] ^= 0xff
	f.Write("b.flac", damaged)
	first, second := monoCut(0, 1, recordingOf(doubled, "a.wav")), monoCut(0, 1, recordingOf("", "b.flac"))
	for tracks, want := range map[[2]string]int{{first, second + `, "offset": 1`}: 1, {first + `, "snr": 0`, second + `, "offset": 1`}: 0} {
		f.WriteLines("cuts.jsonl", mixOf(tracks[:]...))
		run := f.Open("{data: cuts.jsonl, stages: [windows: {seconds: 1}], batch: {size: 2}}")
		if got := jobtest.ValidKeys(t, run.Batches(0)); len(got) != want {
			t.Errorf("of %s the windows %q are made, want %d", tracks, got, want)
		}
	}
}

// Checkpoints hold the digest, and every CPU must give the bytes.
func TestMixesKeepTheirBytes(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", testedRate, testedRate)
	f.WriteSpeech("room.wav", testedRate, testedRate)
	changes := `{"name": "Speed", "kwargs": {"factor": 1.1}}, {"name": "ReverbWithImpulseResponse", "kwargs": {"early_only": true, "rir": ` + recordingOf("", "room.wav") + `}}, ` + doubled
	f.WriteLines("cuts.jsonl", mixOf(monoCut(0.1, 0.7, recordingOf(changes, "a.wav")), monoCut(0, 0.5, recordingOf("", "a.wav"))+`, "offset": 0.3, "snr": 7`))
	frames := make([]float32, 400)
	for i := range frames {
		frames[i] = float32(i*37%101)/4 - 20
	}
	f.WriteFloats("a.npy", frames, 100, 4)
	stored := `{"id": "a", "type": "MonoCut", "start": 0, "duration": 1, "features": {"type": "fbank", "num_features": 4, "frame_shift": 0.01, ` +
		`"sampling_rate": 8000, "storage_type": "numpy_files", "storage_path": ".", "storage_key": "a.npy"}}`
	f.WriteLines("stored.jsonl", mixOf(stored, stored+`, "offset": 0.3, "snr": 7`))
	f.WriteLines("noises.jsonl", strings.Replace(stored, `"duration": 1`, `"duration": 0.4`, 1))
	for job, want := range map[string]string{
		"data: cuts.jsonl, stages: [noise: {data: a.wav, fill: next}]":                           "d5dd713c 3ad00de802980c93",
		"data: stored.jsonl, stages: [noise: {data: noises.jsonl, value: features, fill: next}]": "3de583c5 c776c0281241cf77",
		"data: stored.jsonl, stages: [noise: {data: noises.jsonl, value: features}]":             "3de583c5 d14cea77a0b7999d",
	} {
		run := f.Open("{batch: {size: 1}, " + job + "}")
		got := fmt.Sprintf("%.8s %.8x", run.Catalog().Digest, sha256.Sum256(run.Batches(0)[0].Tensors[0].Data))
		if got != want {
			t.Errorf("%s gives %q, want %q", job, got, want)
		}
	}
	f.Refuses("{batch: {size: 1}, data: stored.jsonl, stages: [noise: {data: a.wav, value: features}]}", "no stored features")
	f.Refuses("{batch: {size: 1}, data: cuts.jsonl, stages: [noise: {data: noises.jsonl}]}", "stored features and no audio")
	_, err := f.Open("{batch: {size: 1}, data: cuts.jsonl, stages: [fbank, noise: {data: noises.jsonl, value: features}]}").TryBatches(0)
	jobtest.RequireError(t, err, "has 4 features", "the utterance 80")
}

func TestACustomRecordingMayHaveTransformsAndSeveralFiles(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("a.wav", []byte(wavFrom(0)))
	f.Write("b.wav", []byte(wavFrom(100)))
	cut := monoCut(0.5, 0.25, recordingOf("", "a.wav")+`, "custom": {"clean": `+recordingOf(doubled, "a.wav", "b.wav")+"}")
	f.WriteLines("cuts.jsonl", cut)
	made := f.Open("{data: {path: cuts.jsonl, keep: {clean: audio}}, batch: {size: 1}}").Batches(0)[0]
	if got := jobtest.Rows[float32](t, made, "clean")[0]; len(got) != 2000 || math.Abs(float64(got[0]*fullScale)-8100) > 0.01 {
		t.Errorf("it has %d samples, from %v", len(got), got[0]*fullScale)
	}
}

func TestACutThatCannotBeMadeIsRefused(t *testing.T) {
	plain := monoCut(0, 1, recordingOf("", "a.wav"))
	deep := plain
	for range 17 {
		deep = mixOf(deep)
	}
	changed := func(transforms string) string { return monoCut(0, 1, recordingOf(transforms, "a.wav")) }
	for _, tt := range []struct{ cut, want string }{
		{deep, "more than 16 deep"},
		{mixOf(slices.Repeat([]string{plain}, 4097)...), "4097 tracks"},
		{changed(strings.Repeat(doubled+",", 64) + doubled), "65 transforms"},
		{changed(`{"name": "Speed", "kwargs": {"factor": 0}}`), "Speed: it needs a factor"},
		{changed(`{"name": "Volume"}`), "Volume: it needs a factor"},
		{changed(`{"name": "Resample", "kwargs": {"source_sampling_rate": 8000, "target_sampling_rate": 1}}`), "at most 256 times"},
		{mixOf(plain + `, "snr": 3`), "none is their reference"},
		{mixOf(plain + `, "offset": -1`), "not negative"},
		{mixOf(plain, plain+`, "offset": 1e300`), "over the limit"},
		{mixOf(plain, `{"id": "p", "type": "PaddingCut", "duration": 1, "sampling_rate": 16000}`), "track 1: it is at 16000 Hz"},
	} {
		f := jobtest.NewFolder(t)
		f.Write("a.wav", []byte(wavFrom(0)))
		f.WriteLines("cuts.jsonl", tt.cut)
		f.Refuses(onlyAudio+"}", "cuts.jsonl:1", tt.want)
	}
	f := jobtest.NewFolder(t)
	f.Write("a.wav", []byte(wavFrom(0)))
	f.WriteLines("cuts.jsonl", strings.Replace(monoCut(0, 1, recordingOf("", "a.wav", "a.wav")), `"channel": 0`, `"channel": [0, 1]`, 1))
	f.Refuses(onlyAudio+", channel: 2}", "has 2 channels", "takes channel [2]")
}
