package recipe_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/recipe"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// writeTokenizer makes one that numbers the symbols from 0, and splits a text into its letters.
func writeTokenizer(f *jobtest.Folder, folder string, symbols ...string) {
	ids := map[string]int{}
	for id, symbol := range symbols {
		ids[symbol] = id
	}
	vocabulary, _ := json.Marshal(ids)
	f.WriteLines(folder+"/tokenizer.model", fmt.Sprintf(`{"pre_tokenizer": {"type": "Whitespace"}, "model": {"vocab": %s, "merges": []}}`, vocabulary))
}

// writeNemoRows lists the rows NAME0, NAME1 and so on, of a tenth of a second and one token, with further fields.
func writeNemoRows(f *jobtest.Folder, name string, fields ...string) {
	var lines []string
	for i, more := range fields {
		f.WriteSpeech(fmt.Sprint(name, i, ".wav"), 16000, 1600)
		lines = append(lines, fmt.Sprintf(`{"audio_filepath": "%s%d.wav", "text": "a"%s}`, name, i, more))
	}
	f.WriteLines(name+".json", lines...)
}

// writeNemoSegments lists rows of so many tenths of a second and so many tokens. The key of the ith is NAME@i+1.
func writeNemoSegments(f *jobtest.Folder, name string, shapes ...[2]int) {
	f.WriteSpeech(name+".wav", 1000, 1000*(len(shapes)+9))
	var lines []string
	for i, shape := range shapes {
		lines = append(lines, fmt.Sprintf(`{"audio_filepath": "%s.wav", "offset": %d, "duration": %g, "text": %q}`,
			name, i+1, float64(shape[0])/10, strings.Repeat("a", shape[1])))
	}
	f.WriteLines(name+".json", lines...)
}

func nemoFolder(t *testing.T) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	writeTokenizer(f, "en", "a", "b")
	writeTokenizer(f, "de", "c", "a")
	return f
}

const (
	nemoBPE       = "tokenizer: {type: bpe, dir: en}"
	nemoAggregate = "tokenizer: {type: agg, langs: {en: {type: bpe, dir: en}, de: {type: bpe, model_path: de/tokenizer.model}}}"
)

func nemoJob(mode, model, section string) string {
	return fmt.Sprintf("recipe: nemo-asr\nmode: %s\nconfig:\n  model:\n    %s\n    train_ds: {%s}\n    validation_ds: ${.train_ds}\n", mode, model, section)
}

// plannedKeys also returns how many rows each reason leaves out.
func plannedKeys(t *testing.T, run *jobtest.Run, epoch int) (keys [][]string, leftOut map[string]int) {
	t.Helper()
	planned, err := run.Epoch(plan.Checkpoint{Epoch: epoch}, plan.Layout{WorldSize: 1})
	if err != nil {
		t.Fatal(err)
	}
	for order := range planned.Orders(0) {
		keys = append(keys, order.Keys())
	}
	leftOut = map[string]int{}
	for _, group := range planned.LeftOut() {
		leftOut[group.Reason] = group.Count
	}
	return keys, leftOut
}

func TestNemoTagsReplaceFieldsAndChooseTheTokenizer(t *testing.T) {
	f := nemoFolder(t)
	writeNemoRows(f, "p", `, "lang": "en", "style": "own", "answer": "b"`)
	writeNemoRows(f, "q", `, "lang": "en"`)
	writeNemoRows(f, "r", `, "lang": "en"`)
	f.WriteLines("inner.yaml", "- {type: nemo, manifest_filepath: p.json, tags: {style: inner, set: 1}}",
		"- {type: nemo, manifest_filepath: q.json, tags: {answer: c, lang: de}}")
	b := f.Open(nemoJob("valid", nemoAggregate, `batch_size: 3, manifest_filepath: '???', input_cfg: [
      {type: group, input_cfg: inner.yaml, text_field: answer, tags: {style: outer}}, {type: nemo, manifest_filepath: r.json}]`)).Batches(0)[0]
	want := map[string][]string{
		"keys": {"p0", "q0", "r0"}, "text": {"b", "c", "a"}, "answer": {"b", "c", ""},
		"style": {"outer", "outer", ""}, "set": {"1", "", ""}, "lang": {"en", "de", "en"},
	}
	if !reflect.DeepEqual(b.Strings, want) {
		t.Errorf("the strings are %v, want %v", b.Strings, want)
	}
	if got := fmt.Sprint(jobtest.Rows[int64](t, b, "tokens")); got != "[[1] [2] [0]]" {
		t.Errorf("the tokens are %s", got)
	}
}

func TestNemoCanaryPadsWithItsOwnID(t *testing.T) {
	f := nemoFolder(t)
	writeTokenizer(f, "spl", "<|startofcontext|>", "<|startoftranscript|>", "<|endoftext|>", "<pad>",
		"<|emo:undefined|>", "<|en|>", "<|pnc|>", "<|nopnc|>", "<|noitn|>", "<|notimestamp|>", "<|nodiarize|>")
	writeNemoRows(f, "p", `, "pnc": false, "decodercontext": "b"`, "")
	b := f.Open(nemoJob("valid", "tokenizer: {type: agg, langs: {en-US: {dir: en}, spl_tokens: {dir: spl}}}",
		"batch_size: 2, prompt_format: canary2, input_cfg: [{type: nemo, manifest_filepath: p.json, tags: {source_lang: en, target_lang: en}}]")).Batches(0)[0]
	for field, want := range map[string]string{
		"prompt":     "[[2 1 3 6 7 7 9 10 11 12] [2 3 6 7 7 8 10 11 12 5]]",
		"transcript": "[[0] [0]]",
		"tokens":     "[[2 1 3 6 7 7 9 10 11 12 0 4] [2 3 6 7 7 8 10 11 12 0 4 5]]",
	} {
		if got := fmt.Sprint(jobtest.Rows[int64](t, b, field)); got != want {
			t.Errorf("%s is %s, want %s", field, got, want)
		}
	}
}

func TestNemoWeightsAreSharesOfRows(t *testing.T) {
	f := nemoFolder(t)
	writeNemoSegments(f, "p", slices.Repeat([][2]int{{1, 1}}, 60)...)
	writeNemoSegments(f, "q", slices.Repeat([][2]int{{9, 1}}, 20)...)
	writeNemoSegments(f, "r", slices.Repeat([][2]int{{5, 1}}, 40)...)
	entry := func(name, more string) string { return "{type: nemo, manifest_filepath: '" + name + "'" + more + "}" }
	p, q, r := entry("p.json", ", weight: 1"), entry("q.json", ", weight: 4"), entry("r.json", ", weight: 1")
	nested := "input_cfg: [{type: group, weight: 3, input_cfg: [" + p + ", " + q + "]}, " + r + "]"
	inGroup := func(keys string) string { return strings.Replace(nested, "weight: 3", "weight: 3, "+keys, 1) }
	for sources, want := range map[string]string{
		"manifest_filepath: 'p.json, {q,r}.json'":                                      "map[p:60 q:20 r:40]",
		"manifest_filepath: [[p.json, 1], [q.json, 2], [r.json, 1]]":                   "map[p:30 q:60 r:30]",
		"manifest_filepath: [[p.json, 20], [q.json], r.json]":                          "map[p:30 q:30 r:60]",
		"input_cfg: [" + entry("p.json,q.json", "") + ", " + entry("r.json", "") + "]": "map[p:45 q:15 r:60]",
		"input_cfg: [" + p + ", " + entry("q.json", ", weight: 0") + "]":               "map[p:60]",
		nested:                               "map[p:18 q:72 r:30]",
		nested + ", reweight_temperature: 0": "map[p:30 q:30 r:60]",
		nested + ", reweight_temperature: [1, 0.5]": "map[p:30 q:60 r:30]",
		inGroup("max_duration: 40.0, max_tps: -1, sample_rate: 16000, channel_selector: average, noise_snr: [10, 20.0], bucketing_2d_strict_mode: True") + ", max_duration: 40": "map[p:18 q:72 r:30]",
		inGroup("reweight_temperature: [0.5]"):                                                          "map[p:30 q:60 r:30]",
		inGroup("reweight_temperature: 1") + ", reweight_temperature: 0":                                "map[p:12 q:48 r:60]",
		inGroup("batch_size: 4, perturb_speed: false, max_duration: null, shuffle: true, corpus: mine"): "map[p:18 q:72 r:30]",
	} {
		keys, _ := plannedKeys(t, f.Open(nemoJob("train", nemoBPE, "batch_size: 4, "+sources)), 1)
		counts := map[string]int{}
		for _, key := range slices.Concat(keys...) {
			counts[key[:1]]++
		}
		if fmt.Sprint(counts) != want {
			t.Errorf("%s gives %v, want %s", sources, counts, want)
		}
		keys, _ = plannedKeys(t, f.Open(nemoJob("valid", nemoBPE, "batch_size: 4, "+sources)), 0)
		if all := slices.Concat(keys...); !slices.Contains(all, "q@20") || len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) {
			t.Errorf("%s is evaluated on %v", sources, all)
		}
	}
}

func TestNemoBuckets(t *testing.T) {
	f := nemoFolder(t)
	writeNemoSegments(f, "p", [2]int{10, 2}, [2]int{9, 2}, [2]int{8, 3}, [2]int{7, 5}, [2]int{20, 5}, [2]int{21, 1})
	const pairs = "bucket_duration_bins: [[1, 2], [1, 4], [2, 8]], bucket_batch_size: [2, 1, 3]"
	for _, tt := range []struct{ keys, want, leftOut string }{
		{"bucket_duration_bins: [0.85, 2], bucket_batch_size: [2, 3]", "[[p@1 p@2 p@5] [p@3 p@4]]", "map[that none of batch.buckets takes:1]"},
		{pairs, "[[p@1 p@2] [p@3] [p@5]]", "map[that none of batch.buckets takes:2]"},
		{pairs + ", bucketing_2d_strict_mode: false", "[[p@1 p@2] [p@3] [p@4 p@5]]", "map[that none of batch.buckets takes:1]"},
		{pairs + ", max_tps: [2, .inf, 2]", "[[p@1] [p@3]]", "map[above their bucket's max_tokens_per_second:2 that none of batch.buckets takes:2]"},
		{"bucket_duration_bins: [1], batch_size: 2", "[[p@1 p@2] [p@3 p@4] [p@5 p@6]]", "map[]"},
		{"batch_size: 9, min_tps: 2, max_tps: 2.5, min_duration: -1", "[[p@1 p@2 p@5]]", "map[above filter.max_tokens_per_tick:2 below filter.min_tokens_per_tick:1]"},
		{"batch_size: 9, max_tps: -1, max_duration: -1", "[[p@1 p@2 p@3 p@4 p@5 p@6]]", "map[]"},
		{pairs + ", max_tps: [2, -1, 2]", "[[p@1] [p@3]]", "map[above their bucket's max_tokens_per_second:2 that none of batch.buckets takes:2]"},
		{"batch_duration: 2, batch_size: null", "[[p@1 p@2] [p@3 p@4] [p@5] [p@6]]", "map[]"},
	} {
		keys, leftOut := plannedKeys(t, f.Open(nemoJob("valid", nemoBPE, "manifest_filepath: p.json, "+tt.keys)), 0)
		for _, batch := range keys {
			slices.Sort(batch)
		}
		slices.SortFunc(keys, slices.Compare)
		if fmt.Sprint(keys) != tt.want || fmt.Sprint(leftOut) != tt.leftOut {
			t.Errorf("%s gives %v and leaves out %v", tt.keys, keys, leftOut)
		}
	}
}

func TestNemoDropsShortBatchesOnlyInTraining(t *testing.T) {
	f := nemoFolder(t)
	writeNemoSegments(f, "p", slices.Repeat([][2]int{{1, 1}, {9, 1}}, 7)...)
	for _, limits := range []string{"batch_size: 4", "batch_size: 4, use_bucketing: true, shuffle: true", "bucket_duration_bins: [0.5, 1], bucket_batch_size: [3, 3]"} {
		for mode, want := range map[string]int{"train": 12, "valid": 14} {
			keys, _ := plannedKeys(t, f.Open(nemoJob(mode, nemoBPE, "manifest_filepath: p.json, drop_last: true, "+limits)), 0)
			if got := len(slices.Concat(keys...)); got != want {
				t.Errorf("%s gives %d rows in the mode %s, want %d", limits, got, mode, want)
			}
		}
	}
}

func TestNemoBoundsTheSecondsAfterSpeed(t *testing.T) {
	f := nemoFolder(t)
	writeNemoSegments(f, "p", slices.Repeat([][2]int{{10, 1}, {11, 1}}, 30)...)
	lengths := map[int64]bool{}
	for _, b := range f.Open(nemoJob("train", nemoBPE, "manifest_filepath: p.json, batch_size: 60, sample_rate: 1000, perturb_speed: true, max_duration: 1")).Batches(0) {
		for _, length := range slices.Concat(jobtest.Rows[int64](t, b, "audio_lengths")...) {
			lengths[length] = true
		}
	}
	// A second at 1.1 times its speed is 909.09 samples.
	if got := slices.Sorted(maps.Keys(lengths)); !slices.Equal(got, []int64{909, 1000}) {
		t.Errorf("the lengths are %v", got)
	}
}

func TestNemoAddsNoiseOnlyInTraining(t *testing.T) {
	f := nemoFolder(t)
	writeNemoRows(f, "p", "")
	writeNemoSegments(f, "noise", [2]int{1, 0}, [2]int{2, 0})
	f.WriteLines("noise.yaml", "- {type: nemo, manifest_filepath: noise.json}")
	const plain = "manifest_filepath: p.json, batch_size: 1, noise_mix_prob: 1"
	clean := f.Open(nemoJob("train", nemoBPE, plain)).Batches(0)
	for _, noises := range []string{"noise.json", "[[noise.json, 1], [p.json, 2]]", "noise.yaml", "{manifest_filepath: noise.json}"} {
		for mode, wantClean := range map[string]bool{"train": false, "valid": true} {
			if jobtest.Same(f.Open(nemoJob(mode, nemoBPE, plain+", noise_path: "+noises)).Batches(0), clean) != wantClean {
				t.Errorf("with %s in the mode %s, the audio is clean: %t", noises, mode, !wantClean)
			}
		}
	}
}

func TestNemoReadsOnlyItsOwnFields(t *testing.T) {
	f := nemoFolder(t)
	writeNemoRows(f, "p", `, "start": 0.02, "end": 0.05, "channel": 3`, `, "duration": 7`, `, "offset": 0, "duration": 0.05`)
	b := f.Open(nemoJob("valid", nemoBPE, "manifest_filepath: p.json, batch_size: 3")).Batches(0)[0]
	if got := fmt.Sprint(jobtest.Rows[int64](t, b, "audio_lengths")); got != "[[1600] [1600] [800]]" {
		t.Errorf("the lengths are %s", got)
	}
	f.Refuses(nemoJob("valid", nemoBPE, "manifest_filepath: p.json, batch_size: 3, channel_selector: channel"), "the row names channel 3")
	f.Refuses(nemoJob("valid", nemoBPE, "input_cfg: [{type: nemo, manifest_filepath: p.json, tags: {mic: 2}}], batch_size: 3, channel_selector: mic"), "the row names channel 2")
}

func TestNemoTakesTheJobsOwnData(t *testing.T) {
	f := nemoFolder(t)
	writeNemoRows(f, "p", `, "answer": "b", "age": 7`)
	b := f.Open(nemoJob("valid", nemoBPE, "manifest_filepath: '???', batch_size: 1, text_field: answer") + "data: {path: p.json, keep: age}").Batches(0)[0]
	if got := fmt.Sprint(b.Strings); got != "map[age:[7] keys:[p0] text:[b]]" {
		t.Errorf("the strings are %s", got)
	}
}

func TestNemoKeepsTheOrderOfLanguagesThatAreSet(t *testing.T) {
	f := nemoFolder(t)
	f.WriteLines("model.yaml", "train_ds: {manifest_filepath: p.json, batch_size: 1}", "tokenizer: {type: agg, langs: '???'}")
	settings := []string{"config.tokenizer.langs={z: {dir: en}, m: {dir: en}}", "config.tokenizer.langs.b.dir=en", "config.tokenizer.langs.a.dir=en"}
	j, err := recipe.LoadWith(f.WriteLines("job.yaml", "{recipe: nemo-asr, config: model.yaml}"), recipe.Overrides{Set: settings}, os.ReadFile)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.ReplaceAll(fmt.Sprint(j.Text["tokenizers"]), ":en/tokenizer.model", ""); got != "[map[z] map[m] map[b] map[a]]" {
		t.Errorf("the tokenizers are %s", got)
	}
}

func TestNemoRefusesByName(t *testing.T) {
	f := nemoFolder(t)
	writeNemoRows(f, "p", "")
	f.WriteLines("loop.yaml", "- {type: group, input_cfg: loop.yaml}")
	const plain, entry = "manifest_filepath: p.json, batch_size: 1, ", "{type: nemo, manifest_filepath: p.json"
	f.Open(nemoJob("train", nemoBPE, plain+"augmentor: null, trim_silence: False, rir_enabled: no, num_workers: '${nproc:}'"))
	for section, want := range map[string]string{
		plain + "augmentor: {gain: {prob: 1}}":                                                          "job.yaml:6: config.model.train_ds.augmentor: augmentor is not supported",
		plain + "lowpass_enabled: true":                                                                 "lowpass_enabled is not supported",
		plain + "truncate_duration: 5":                                                                  "truncate_duration is not supported",
		plain + "prompt_format: canary":                                                                 `the prompt format "canary" is not supported`,
		plain + "prompt_format: canary2":                                                                "canary2 needs a tokenizer of the type agg",
		plain + "input_cfg: [{type: txt}]":                                                              `input_cfg.0.type: the type "txt" is not supported`,
		plain + "input_cfg: [{type: lhotse}]":                                                           "input_cfg.0.cuts_path: an entry of the type lhotse needs this key",
		plain + "input_cfg: [" + entry + ", extra_fields: [a]}]":                                        "extra_fields is not supported",
		plain + "input_cfg: [" + entry + ", tags: {tokens: a}}]":                                        `the tag or column "tokens"`,
		plain + "input_cfg: [" + entry + ", weight: 1}, " + entry + "}]":                                "give every entry of the list a weight, or none",
		plain + "input_cfg: [" + entry + "}], reweight_temperature: [1, 1]":                             "it lists 2, but input_cfg has 1",
		plain + "input_cfg: [" + entry + ", channel_selector: 0}]":                                      "channel_selector is not supported in an entry",
		plain + "input_cfg: [" + entry + ", prompt_format: canary2}]":                                   "prompt_format is not supported in an entry",
		plain + "input_cfg: [" + entry + ", max_duration: 5}]":                                          "input_cfg.0.max_duration: max_duration is not supported in an entry",
		plain + "input_cfg: [" + entry + ", batch_size: 2}]":                                            "remove it, or set it in the section",
		plain + "input_cfg: [" + entry + ", perturb_speed: false}], perturb_speed: true":                "perturb_speed is not supported in an entry",
		plain + "input_cfg: [" + entry + ", reweight_temperature: 0.5}]":                                "reweight_temperature is not supported in an entry",
		plain + "input_cfg: [" + entry + ", force_finite: true}]":                                       "force_finite is not supported in an entry",
		plain + "input_cfg: [" + entry + ", metadata_only: true}]":                                      "metadata_only is not supported",
		plain + "metadata_only: true":                                                                   "train_ds.metadata_only: metadata_only is not supported",
		plain + "input_cfg: [" + entry + ", weight: 1}, " + entry + ", weight: 2}], force_finite: true": "force_finite is not supported where sources are mixed",
		plain + "input_cfg: [" + entry + ", bucketing_2d_strict_mode: false}]":                          "bucketing_2d_strict_mode is not supported in an entry",
		plain + "input_cfg: [" + entry + ", cuts_path: c.jsonl}]":                                       "the type nemo does not read cuts_path",
		plain + "input_cfg: [{type: group, tarred_audio_filepaths: a.tar}]":                             "the type group does not read tarred_audio_filepaths",
		plain + "input_cfg: loop.yaml":                                                                  "groups hold themselves",
		plain + "input_cfg: none.yaml":                                                                  "train_ds.input_cfg: open ",
		plain + "tarred_audio_filepaths: [a.tar, b.tar]":                                                "it has 2 patterns, but manifest_filepath has 1",
		plain + "bucket_batch_size: [1]":                                                                "it has 1 sizes, but bucket_duration_bins has 0",
		plain + "max_tps: [1]":                                                                          "needs bucket_batch_size",
		plain + "min_duration: 2, max_duration: 1":                                                      "max_duration: must be from 2",
		"manifest_filepath: '???', batch_size: 1":                                                       "manifest_filepath: it is ???",
		"manifest_filepath: p.json":                                                                     "nothing limits a batch: set batch_size",
		"batch_size: 1":                                                                                 "it names no data",
	} {
		f.Refuses(nemoJob("train", nemoBPE, section), want)
	}
	for model, want := range map[string]string{
		"tokenizer: {type: wpe, dir: en}":                                  `the type "wpe" is not supported`,
		"tokenizer: {type: agg, langs: {en: {type: wpe, dir: en}}}":        `langs.en.type: the type "wpe"`,
		"tokenizer: {type: bpe}":                                           "name the folder",
		"tokenizer: {dir: en, custom_tokenizer: {_target_: my.Tokenizer}}": `the custom tokenizer "my.Tokenizer"`,
		nemoAggregate + "\n    prompt_format: canary2":                     "canary2 needs spl_tokens",
	} {
		f.Refuses(nemoJob("train", model, plain), want)
	}
	f.Refuses(nemoJob("train", "", plain+"bucket_duration_bins: [[1, 2]], bucket_batch_size: [1]"), "the model has no tokenizer: set tokenizer")
	f.Refuses(nemoJob("test", nemoBPE, plain), "test_ds: mode: test reads this section")
	f.Refuses("recipe: nemo-asr", "config: expected a config")
}
