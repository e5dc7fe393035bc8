package recipe_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func wenetFolder(t *testing.T) *jobtest.Folder {
	t.Helper()
	f := jobtest.NewFolder(t)
	var lines []string
	for i, text := range []string{"ab [noise] a", " 你 b", "", "ba", "a"} {
		f.WriteSpeech(fmt.Sprint(i, ".wav"), 16000, []int{8000, 17599, 9000, 17600, 1599}[i])
		lines = append(lines, fmt.Sprintf(`{"key": "u%d", "wav": "%[1]d.wav", "txt": %q, "speaker": "s%[1]d"}`, i, text))
	}
	f.WriteLines("data.list", lines...)
	f.WriteLines("units.txt", "<blank> 0", "<unk> 1", "▁ 2", "A 3", "B 4", "[NOISE] 5")
	f.WriteLines("symbols.txt", "[NOISE]")
	f.WriteLines("speakers.txt", "s1 9")
	return f
}

func wenetJob(recipe, mode string, datasetKeys ...string) string {
	return fmt.Sprintf(`
recipe: %s
mode: %s
data: data.list
config:
  encoder: conformer
  tokenizer_conf: {symbol_table_path: units.txt, non_lang_syms_path: symbols.txt, special_tokens: {}}
  dataset_conf:
    %s`, recipe, mode, strings.Join(datasetKeys, "\n    "))
}

func TestWenetASRDeliversItsFields(t *testing.T) {
	run := wenetFolder(t).Open(wenetJob("wenet-asr", "valid",
		"filter_conf: {max_length: 110}", "speaker_conf: {speaker_table_path: speakers.txt}", "batch_conf: {batch_size: 8}"))
	b := run.Batches(0)[0]
	if !slices.Equal(b.Keys(), []string{"u1", "u0"}) || !slices.Equal(b.Strings["langs"], []string{"zh", "en"}) || b.Strings["tasks"][0] != "transcribe" {
		t.Fatalf("strings %v", b.Strings)
	}
	got := fmt.Sprint(jobtest.Rows[int64](t, b, "target"), jobtest.Rows[int32](t, b, "target_lengths"),
		jobtest.Rows[int32](t, b, "speaker"), jobtest.Rows[int32](t, b, "pcm_length"), b.Tensor("feats").Shape)
	if want := "[[1 2 4 -1] [3 4 5 3]] [[3] [4]] [[9] [0]] [[17599] [8000]] [2 108 23]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if summary := run.Summary(); summary.FeatDim != 23 || summary.VocabSize != 6 {
		t.Errorf("%+v", summary)
	}
}

func TestWenetModes(t *testing.T) {
	f := wenetFolder(t)
	open := func(mode string, dither float64) *jobtest.Run {
		return f.Open(wenetJob("wenet-ssl", mode, "cycle: 3", "speed_perturb: true", "spec_trim: true",
			fmt.Sprintf("fbank_conf: {dither: %g}", dither), "batch_conf: {batch_type: dynamic, max_frames_in_batch: 100}"))
	}
	for mode, want := range map[string]int{"train": 12, "valid": 4, "test": 5} {
		batches := open(mode, 1).Batches(0)
		if got := len(jobtest.ValidKeys(t, batches)); got != want {
			t.Errorf("%s delivers %d utterances, want %d", mode, got, want)
		}
		if dithered := !jobtest.Same(batches, open(mode, 0).Batches(0)); dithered != (mode != "test") {
			t.Errorf("%s dithers: %v", mode, dithered)
		}
	}
	if warnings := open("valid", 0).Summary().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "2 utterances are over a batch's budget") {
		t.Errorf("warnings %q", warnings)
	}
}

func TestWenetOptionsThatWeLackAreRefusedByName(t *testing.T) {
	f, sized := wenetFolder(t), "batch_conf: {batch_size: 2}"
	for keys, want := range map[string]string{
		"fbank_conf: {num_mel_bin: 80}": `job.yaml:10: config.dataset_conf.fbank_conf.num_mel_bin: unknown key`,
		"feats_type: w2vbert_fbank":     `dataset_conf.feats_type: unknown value "w2vbert_fbank"`,
		"feats_type: mfcc":              "num_ceps is 40, but num_mel_bins is only 23",
		"fbank_conf: {window_type: x}":  `fbank_conf.window_type: unknown value "x"`,
		"fbank_conf: {num_mel_bins: 2}": "job.yaml:10: config.dataset_conf.fbank_conf.num_mel_bins: must be from 4",
		"filter_conf: {max_length: 2}":  "filter_conf.max_length: must be at least 10",
		"spec_aug_conf: {max_t: 0}":     "spec_aug_conf.max_t: must be at least 1",
	} {
		f.Refuses(wenetJob("wenet-ssl", "train", sized, keys), want)
	}
	f.Refuses(wenetJob("wenet-ssl", "train", "sort: false"), "need a batch_size")
	f.Refuses(wenetJob("wenet-ssl", "train", "batch_conf: {batch_type: bucket, bucket_boundaries: [5], bucket_batch_sizes: [2]}"), "need 2 bucket_batch_sizes")
	f.Refuses(wenetJob("wenet-asr", "train", sized)+"\n  tokenizer: hf", `config.tokenizer: unknown value "hf"`)
	f.Refuses(wenetJob("wenet-asr", "train", sized)+"\n  tokenizer: bpe", "bpe_path is missing")
}

func TestWenetTokenizers(t *testing.T) {
	f := wenetFolder(t)
	f.WriteLines("one.list", `{"key": "u", "wav": "0.wav", "txt": " ab你B c"}`)
	f.WriteLines("seg_dict", "ab\tA B", "你\tA")
	f.WriteLines("tokenizer.json", `{"added_tokens": [{"content": "<s>"}], "pre_tokenizer": {"type": "Whitespace"},
		"post_processor": {"type": "BertProcessing", "cls": ["<s>", 51865], "sep": ["<s>", 51865]},
		"model": {"vocab": {"ab你B": 5, "c": 6, "<s>": 51865}}}`)
	job := func(tokenizer, conf string) string {
		return fmt.Sprintf("recipe: wenet-asr\nmode: test\ndata: one.list\nconfig: {tokenizer: %s, tokenizer_conf: {%s}}", tokenizer, conf)
	}
	const whisper = "is_multilingual: true, num_languages: 100, symbol_table_path: null, bpe_path: "
	for text, want := range map[string]string{
		job("paraformer", "symbol_table_path: units.txt, seg_dict_path: seg_dict"): "[[3 4 1 4 1]]",
		job("whisper", whisper+"tokenizer.json"):                                   "[[5 6]]",
	} {
		if got := fmt.Sprint(jobtest.Rows[int64](t, f.Open(text).Batches(0)[0], "target")); got != want {
			t.Errorf("%s\ngives %s, want %s", text, got, want)
		}
	}
	f.Refuses(job("paraformer", "symbol_table_path: units.txt"), "seg_dict_path is missing")
	f.Refuses(job("sentencepiece", ""), "model_path is missing")
	f.Refuses(job("whisper", whisper+"null"), "set bpe_path")
	f.Refuses(job("whisper", "is_multilingual: false, num_languages: 99, bpe_path: tokenizer.json"), "has 51866 ids, not 51864")
}
