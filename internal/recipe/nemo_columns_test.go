package recipe_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// stereoWAV is a tenth of a second whose left samples are 1000, and whose right ones are 3000.
func stereoWAV() []byte {
	return audiotest.WAV(16000, slices.Repeat([]int16{1000}, 1600), slices.Repeat([]int16{3000}, 1600))
}

// stereoCut says "a" in English. Its source is a type and a path.
func stereoCut(source, custom string) string {
	return fmt.Sprintf(`{"id": "s", "type": "MultiCut", "start": 0, "duration": 0.1, "channel": [0, 1], "custom": {%s}, `+
		`"supervisions": [{"start": 0, "duration": 0.1, "text": "a", "language": "en"}], `+
		`"recording": {"sampling_rate": 16000, "duration": 0.1, "sources": [{"channels": [0, 1], %s}]}}`, custom, source)
}

const stereoFile = `"type": "file", "source": "s.wav"`

// nemoRows gives the first sample, the length, the text and the tokens of each row of a job's first batch.
func nemoRows(t *testing.T, f *jobtest.Folder, job string) string {
	t.Helper()
	b := f.Open(job).Batches(0)[0]
	var rows []string
	for i, audio := range jobtest.Rows[float32](t, b, "audio") {
		rows = append(rows, fmt.Sprintf("%g %v %s %v", audio[0]*32768, jobtest.Rows[int64](t, b, "audio_lengths")[i], b.Strings["text"][i], jobtest.Rows[int64](t, b, "tokens")[i]))
	}
	return fmt.Sprint(rows)
}

func TestNemoReadsTheJobsDataAsItsOwnSources(t *testing.T) {
	f := nemoFolder(t)
	const misleading = `"language": "de", "lang": "de", "supervision": {"language": "de"}, "answer": "b", "mic": 1`
	f.Write("set/s.wav", stereoWAV())
	f.WriteLines("set/rows.json", `{"audio_filepath": "s.wav", "duration": 7, "text": "b", "answer": "a", "lang": "en", "channel_selector": 0, "mic": 1}`)
	f.WriteLines("set/cuts.jsonl", stereoCut(stereoFile, misleading))
	f.WriteLines("set/padded.jsonl", `{"id": "p", "type": "MixedCut", "tracks": [{"cut": `+stereoCut(stereoFile, misleading)+`}]}`)
	f.WriteLines("shar/cuts.0.jsonl", stereoCut(`"type": "shar", "source": ""`, `"language": "de"`))
	f.WriteLines("shar/mic.0.jsonl", `{"cut_id": "s", "mic": 1}`)
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	err := archive.WriteHeader(&tar.Header{Name: "s.wav", Size: int64(len(stereoWAV()))})
	if _, writeErr := archive.Write(stereoWAV()); errors.Join(err, writeErr, archive.Close()) != nil {
		t.Fatal(err, writeErr)
	}
	f.Write("shar/recording.0.tar", packed.Bytes())

	for path, key := range map[string]string{"set/rows.json": "manifest_filepath", "set/cuts.jsonl": "cuts_path", "set/padded.jsonl": "cuts_path", "shar": "shar_path"} {
		for selector, want := range map[string]string{"null": "[2000 [1600] a [0]]", "mic": "[3000 [1600] a [0]]"} {
			section := "batch_size: 1, text_field: answer, channel_selector: " + selector
			for _, job := range []string{nemoJob("valid", nemoAggregate, section+", "+key+": "+path), nemoJob("valid", nemoAggregate, section) + "data: " + path} {
				if got := nemoRows(t, f, job); got != want {
					t.Errorf("%s\ngives %s, want %s", job, got, want)
				}
			}
		}
	}
	f.Refuses(nemoJob("valid", nemoBPE, "batch_size: 1, cuts_path: set/cuts.jsonl, channel_selector: mike"), `its field "mike" is ""`)
}

func TestNemoTagsCountOnlyUnderTheNamesThatTheConfigGives(t *testing.T) {
	f := nemoFolder(t)
	f.Write("s.wav", stereoWAV())
	f.WriteLines("rows.json", `{"audio_filepath": "s.wav", "answer": "a", "lang": "en"}`)
	f.WriteLines("cuts.jsonl", stereoCut(stereoFile, `"mic": 1`))
	for entry, want := range map[string]string{
		"type: nemo, manifest_filepath: rows.json, text_field: answer, tags: {text: b, mic: 0}": "[1000 [1600] a [0]]",
		"type: lhotse, cuts_path: cuts.jsonl, tags: {language: de}":                             "[3000 [1600] a [0]]",
		"type: lhotse, cuts_path: cuts.jsonl, tags: {lang: de, mic: 0}":                         "[1000 [1600] a [3]]",
	} {
		if got := nemoRows(t, f, nemoJob("valid", nemoAggregate, "batch_size: 1, channel_selector: mic, input_cfg: [{"+entry+"}]")); got != want {
			t.Errorf("%s gives %s, want %s", entry, got, want)
		}
	}
}

func TestNemoEvaluatesEachRowThoughKeysRepeat(t *testing.T) {
	f := nemoFolder(t)
	f.Write("one/s.wav", stereoWAV())
	f.Write("two/s.wav", audiotest.WAV(16000, slices.Repeat([]int16{7}, 800)))
	f.WriteLines("one/rows.json", `{"audio_filepath": "s.wav", "text": "a"}`, `{"audio_filepath": "s.wav", "text": "b", "offset": 0, "duration": 0.02}`)
	f.WriteLines("two/rows.json", `{"audio_filepath": "s.wav", "text": "a"}`)
	got := nemoRows(t, f, nemoJob("valid", nemoBPE, "batch_size: 4, manifest_filepath: [one/rows.json, two/rows.json, two/rows.json]"))
	if want := "[2000 [1600] a [0] 2000 [320] b [1] 7 [800] a [0] 7 [800] a [0]]"; got != want {
		t.Errorf("the rows are %s, want %s", got, want)
	}
}

func TestNemoAndIcefallDeliverATextThatIsAllUnknown(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("en/tokenizer.model", `{"pre_tokenizer": {"type": "Whitespace"}, "model": {"vocab": {"z": 0, "<unk>": 1}, "unk_token": "<unk>", "merges": []}}`)
	f.Write("s.wav", stereoWAV())
	f.WriteLines("cuts.jsonl", stereoCut(stereoFile, ""))
	for _, job := range []string{
		nemoJob("valid", nemoBPE, "batch_size: 1"),
		nemoJob("valid", "tokenizer: {type: agg, langs: {en: {dir: en}}}", "batch_size: 1"),
		"recipe: icefall\nmode: valid\nconfig: {on_the_fly_feats: true, bpe_model: en/tokenizer.model}\n",
	} {
		if got := fmt.Sprint(jobtest.Rows[int64](t, f.Open(job + "data: cuts.jsonl").Batches(0)[0], "tokens")); got != "[[1]]" {
			t.Errorf("%s gives the tokens %s", job, got)
		}
	}
}
