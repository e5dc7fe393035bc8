package cli

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func TestStatsNameFeaturesThatAreNotFiniteAndObeyTheSkipList(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("manifest",
		`{"utt": "good", "input": [{"name": "input1", "shape": [2, 1], "feat": "good.npy", "filetype": "npy"}], "output": [{"shape": [1], "tokenid": "1"}]}`,
		`{"utt": "odd", "input": [{"name": "input1", "shape": [2, 1], "feat": "odd.npy", "filetype": "npy"}], "output": [{"shape": [1], "tokenid": "1"}]}`)
	f.WriteFloats("good.npy", []float32{3, 4}, 2, 1)
	const job = "recipe: paddlespeech-batch\ndata: manifest\nconfig: {batch_size: 1}"
	f.WriteLines("job.yaml", job)
	for _, odd := range []float64{math.NaN(), math.Inf(-1)} {
		f.WriteFloats("odd.npy", []float32{1, float32(odd)}, 2, 1)
		_, err := command(t, "stats job.yaml")
		jobtest.RequireError(t, err, `utterance "odd"`, "NaN or infinity", "skip")
	}
	f.WriteLines("job.yaml", job, "skip: [odd]")
	if got := strings.Fields(succeed(t, "stats job.yaml --format kaldi-text")); strings.Join(got, " ") != "[ 7 2 25 0 ]" {
		t.Errorf("the statistics are %q", got)
	}
	f.WriteLines("job.yaml", job, "skip: [odd, good]")
	_, err := command(t, "stats job.yaml")
	jobtest.RequireError(t, err, "no frame is left")
}

func TestStatsFindFeaturesUnderAnotherName(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("usual.yaml", "{data: audio, stages: [fbank], batch: {size: 4}}")
	f.WriteLines("named.yaml", "{data: audio, stages: [fbank: {to: mel}], collate: [{name: mel}], batch: {size: 4}}")
	if got, want := succeed(t, "stats named.yaml"), succeed(t, "stats usual.yaml"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStatsLeaveOutAugmentationThatRunsInEvaluation(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("usual.yaml", "{data: audio, stages: [fbank], batch: {size: 4}}")
	f.WriteLines("louder.yaml", "{data: audio, stages: [one_of: {in_eval: true, stages: [gain: {db: 6, in_eval: true}]}, fbank], batch: {size: 4}}")
	if got, want := succeed(t, "stats louder.yaml"), succeed(t, "stats usual.yaml"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStatsTakeEachUtteranceOfAMixOnce(t *testing.T) {
	f := cliCorpus(t)
	f.WriteSpeech("more/extra.flac", 16000, 4000)
	const rest = "stages: [fbank: {bins: 8}]\nbatch: {size: 2}"
	f.WriteLines("plain.yaml", "data: [audio, more]", rest)
	f.WriteLines("mixed.yaml", "data: [audio, {path: more, weight: 9}]", "mix: {temperature: 2}", rest)
	if succeed(t, "stats mixed.yaml") != succeed(t, "stats plain.yaml") {
		t.Error("the mix changes the statistics")
	}
}

func TestDumpCountsADamagedUtteranceOnceHoweverOftenItComes(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("job.yaml", "{data: audio, cycle: 3, max_errors: 1, batch: {size: 5}}")
	damage := func(name string) {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		clear(content[len(content)/2:][:64])
		f.Write(name, content)
	}
	damage("audio/u3.flac")
	succeed(t, "dump job.yaml --out out")
	damage("audio/u4.flac")
	_, err := command(t, "dump job.yaml --out out")
	jobtest.RequireError(t, err, "2 utterances proved damaged", "raise max_errors")
}
