package strict

import (
	"fmt"
	"slices"
	"strings"
)

// synonyms has, for one of our names, those that other loaders give the same thing.
var synonyms = map[string]string{
	"bins":                 "n_mels num_mel_bins num_mels num_filters nfilt feature_size",
	"ceps":                 "n_mfcc num_ceps",
	"data":                 "manifest manifest_filepath manifest_path cuts cuts_path dataset",
	"factors":              "speeds rates",
	"frame_length_samples": "win_length",
	"frame_shift_samples":  "hop_length",
	"high_freq":            "fmax f_max highfreq",
	"low_freq":             "fmin f_min lowfreq",
	"max_seconds":          "max_duration batch_duration",
	"min_seconds":          "min_duration",
	"noise":                "musan add_noise cut_mix",
	"path":                 "manifest manifest_filepath manifest_path cuts_path",
	"probability":          "p prob",
	"quadratic_seconds":    "quadratic_duration",
	"rate":                 "sample_rate sampling_rate resample_rate new_freq sr",
	"reverb":               "rir reverb_rir impulse",
	"size":                 "batch_size max_cuts",
	"spec_aug":             "specaug specaugment",
	"speed":                "speed_perturb perturb_speed speed_perturbation",
	"stages":               "transforms augmentor augmentations pipeline",
	"valid":                "val validation eval dev",
}

// A hint answers a guess that no one name replaces.
type hint struct {
	// what is the kind of name, as [Unknown] gets it.
	what string
	// whereKnown limits the hint to the places where this name is among the known ones.
	whereKnown string
	// guesses lists the names that get the advice, in lower case and with spaces between them.
	guesses string
	advice  string
}

// Each of these is a key that only one level of a job has, and so tells that level.
const (
	inJob   = "collate"
	inBatch = "shard_window"
)

var hints = []hint{
	{"key", inJob, "batch_size max_cuts size", "write batch: {size: N}"},
	{"key", inJob, "batch_duration", "write batch: {max_seconds: N}"},
	{"key", inJob, "max_duration max_seconds", "write batch: {max_seconds: N} to bound a batch, or filter: {max_seconds: N} to bound an utterance"},
	{"key", inJob, "min_duration min_seconds", "write filter: {min_seconds: N}"},
	{"key", inJob, "shuffle", "training shuffles by itself; to keep it from that, write batch: {shuffle: false}"},
	{"key", inJob, "drop_last", "write batch: {drop_short: true} for a short batch, or batch: {last: drop} for an uneven last step"},
	{"key", inJob, "sample_rate sampling_rate", "add the stage resample: {rate: N}"},
	{"key", inJob, "tokenizer", "write text: {tokenizer: FILE}"},
	{"key", inJob, "num_workers workers prefetch_factor", "remove it: the loader uses all cores, and works ahead by itself"},
	{"key", inJob, "pin_memory", "it is an argument of speechfeed.Loader"},
	{"key", inBatch, "drop_last", "write drop_short: true for a short batch, or last: drop for an uneven last step"},
	{"key", inBatch, "num_buckets use_bucketing bucketing", "remove it: a batch holds similar lengths by default"},
	{"stage", "fbank", "log_mel logmel melspectrogram mel_spectrogram", "use fbank (as Kaldi), mel (as librosa) or whisper"},
	{"stage", "fbank", "normalize", "use cmvn, standardize or peak_normalize, or normalize_text"},
	{"stage", "fbank", "volume perturb_volume", "use gain"},
	{"stage", "fbank", "mono to_mono downmix", "write channel: mix at the top of the job"},
	{"value", "audio", "features", "put a stage that makes features first, such as fbank"},
	{"value", "audio", "text", "name a manifest that has transcripts, or for LibriSpeech the folder that holds LibriSpeech/"},
}

// advise returns the mend for a name that is no misspelling but another loader's word, or "".
func advise(what, name string, known []string) string {
	if key, _, found := strings.Cut(name, ":"); found && slices.Contains(known, key) {
		return "put a space after the colon"
	}
	among := func(guesses string) bool { return slices.Contains(strings.Fields(guesses), strings.ToLower(name)) }
	for _, h := range hints {
		if h.what == what && among(h.guesses) && slices.Contains(known, h.whereKnown) {
			return h.advice
		}
	}
	for _, candidate := range known {
		if among(synonyms[candidate]) {
			return fmt.Sprintf("did you mean %q?", candidate)
		}
	}
	return ""
}

// mainKeys are those that a lone value, as in "batch: 16", is most likely meant for.
var mainKeys = []string{"size", "max_seconds", "temperature", "subsampling", "language"}

// exampleOf shows how a lone value is written under one of the known keys, or returns "".
func exampleOf(known []string) string {
	for _, key := range mainKeys {
		if slices.Contains(known, key) {
			return fmt.Sprintf(": write, for example, {%s: ...}", key)
		}
	}
	return ""
}
