package recipe

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const (
	nemoSampleRate = 16000
	// nemoNoBound stands for no bound, as infinity does.
	nemoNoBound = -1
)

const nemoNoiseChance = 0.5

var nemoNoiseSNR = []float64{10, 20}

var nemoSections = map[job.Mode]string{"": "train_ds", job.Train: "train_ds", job.Valid: "validation_ds", job.Test: "test_ds"}

// nemoRefused lists what NeMo's loader can do and we cannot, beside all keys that end in _enabled.
var nemoRefused = []string{
	"augmentor", "trim_silence", "use_start_end_token", "is_concat", "concatenate_samples", "truncate_duration",
	"cut_into_windows_duration", "pad_min_duration", "multi_config", "use_multimodal_sampling", "extra_fields", "metadata_only",
}

// nemoASR is NeMo's loader for speech recognition. Its config is the model's YAML, of which
// [NeMo's page](nemo.md#the-config) lists the keys that are read. The job needs no `data`.
type nemoASR struct {
	strict.OpenEnded
	top *omegaconf.Node
}

func defaultNemoASR() recipe { return new(nemoASR) }

func (r *nemoASR) setConfig(top *omegaconf.Node) { r.top = top }

func (r *nemoASR) translate(j *job.Job, read readFile) error {
	if err := strict.OneOf("mode", j.Mode, "", job.Train, job.Valid, job.Test); err != nil {
		return inJobFile(err)
	}
	model := r.top.Get("model")
	if !model.IsSet() {
		model = r.top
	}
	t := nemoTranslation{Job: j, read: read, model: model, section: model.Get(nemoSections[j.Mode])}
	if !t.section.IsSet() {
		t.section.Failf("mode: %s reads this section, but the config lacks it", cmp.Or(j.Mode, job.Train))
	}
	refuseNemoKeys(t.section)
	j.Collate = paddedWithLengths(job.AudioValue, "audio_lengths", 0)
	// NeMo's rows have no names, and several may be of one file.
	j.AllowRepeatedKeys = j.AllowRepeatedKeys || !j.Training()
	t.addAudioStages()
	t.addTokens()
	j.Collate = append(j.Collate, featurize.Field{Name: job.TextValue})
	t.setData()
	t.setFilter()
	t.setBatch()
	j.SetMends(job.Mends{
		LongRow:    "raise batch_duration, or set max_duration to leave it out",
		LargeBatch: "lower batch_size, batch_duration or bucket_batch_size, or set max_duration to leave it out",
	})
	return r.top.Err()
}

// A nemoTranslation fills in a job from one section of a model's config. The config keeps the first fault.
type nemoTranslation struct {
	*job.Job
	read           readFile
	model, section *omegaconf.Node
	// hasLanguages says that each row chooses its tokenizer, and hasPrompts that it gets Canary 2's prompt too.
	hasLanguages, hasPrompts bool
	// channelField names the field with each row's channel, or is empty.
	channelField string
}

// refuseNemoKeys looks at a section, or at an entry of its sources.
func refuseNemoKeys(keys *omegaconf.Node) {
	for _, key := range keys.UnorderedKeys() {
		if !slices.Contains(nemoRefused, key) && !strings.HasSuffix(key, "_enabled") {
			continue
		}
		if value := keys.Get(key); !value.IsEmpty() && !isFalse(value) {
			value.Failf("%s is not supported: remove it, or set it to null in a further item of the job's config", key)
		}
	}
}

func isFalse(value *omegaconf.Node) bool {
	if value.IsMap() || value.IsList() {
		return false
	}
	truth, isBoolean := strict.Booleans[strings.ToLower(value.Text())]
	return isBoolean && !truth
}

// valueOf returns what a key holds, or the default if it is unset.
func valueOf[T any](keys *omegaconf.Node, key string, value T) T {
	keys.Get(key).Decode(&value)
	return value
}

// numberWithin is valueOf for a number whose bounds are checked if it is set.
func numberWithin[N int | float64](keys *omegaconf.Node, key string, value, least, most N) N {
	value = valueOf(keys, key, value)
	if node := keys.Get(key); node.IsSet() && (value < least || value > most) {
		node.Failf("must be from %v to %v, not %v", least, most, value)
	}
	return value
}

// inTraining reads a switch that other modes ignore.
func (t *nemoTranslation) inTraining(key string) bool {
	return t.Training() && valueOf(t.section, key, false)
}

func paddedWithLengths(name, lengths string, pad int64) []featurize.Field {
	return []featurize.Field{{Name: name, Pad: float64(pad)}, {Name: lengths, From: name, Take: featurize.Length}}
}

func (t *nemoTranslation) addAudioStages() {
	t.Channel = job.Channel{Mix: true}
	selector := t.section.Get("channel_selector")
	switch name := selector.Text(); {
	case name == "" || name == "average":
	case strict.Decode(name, new(int)) == nil:
		selector.Decode(&t.Channel)
	default:
		t.channelField = name
	}
	addStage(t.Job, "resample", options{"rate": numberWithin(t.section, "sample_rate", nemoSampleRate, 1000, job.MaxDeclaredRate), "length": "round"})
	if t.Training() && !t.section.Get("noise_path").IsEmpty() {
		addStage(t.Job, "noise", options{
			"data":        t.noises(t.section.Get("noise_path")),
			"snr":         valueOf(t.section, "noise_snr", slices.Clone(nemoNoiseSNR)),
			"probability": numberWithin(t.section, "noise_mix_prob", nemoNoiseChance, 0, 1),
			"fill":        "next", "prevent_clipping": false,
		})
	}
	if t.inTraining("perturb_speed") {
		addStage(t.Job, "speed", options{"factors": []float64{0.9, 1, 1.1}, "length": "round"})
	}
}

func (t *nemoTranslation) setFilter() {
	filter := &t.Filter
	filter.MinSeconds, filter.MaxSeconds = t.bounds("min_duration", "max_duration")
	if t.Text != nil {
		filter.MinTokensPerTick, filter.MaxTokensPerTick = t.bounds("min_tps", "max_tps")
	}
	if filter.MinTokensPerTick > 0 || filter.MaxTokensPerTick != nil {
		filter.TicksPerSecond = 1
	}
	// Without a change of speed, the stored seconds are NeMo's, and rows are left out once for all epochs.
	isBounded := filter.MinSeconds > 0 || filter.MaxSeconds != nil || filter.TicksPerSecond > 0
	filter.AfterStages = isBounded && t.inTraining("perturb_speed")
}

// bounds reads a pair of keys. NeMo writes -1 and infinity for none, and a list belongs to the buckets.
func (t *nemoTranslation) bounds(lowKey, highKey string) (least float64, most *float64) {
	least = max(0, valueOf(t.section, lowKey, 0.0))
	if highKey == "max_tps" && t.section.Get(highKey).IsList() || valueOf(t.section, highKey, 0.0) == nemoNoBound {
		return least, nil
	}
	if high := numberWithin(t.section, highKey, math.Inf(1), least, math.Inf(1)); !math.IsInf(high, 1) {
		most = &high
	}
	return least, most
}
