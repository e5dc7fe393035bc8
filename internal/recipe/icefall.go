package recipe

import (
	"cmp"
	"errors"
	"math"
	"path"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const (
	icefallStrategy = "PrecomputedFeatures"
	icefallNoises   = "musan_cuts.jsonl.gz"
	// icefallPad is ln 1e-10, with which Lhotse pads features.
	icefallPad = -10 * math.Ln10
	// icefallTicks a second measure stored cuts. Samples at 8, 16, 24 and 48 kHz are whole numbers of them.
	icefallTicks = 48000
	// With these, filter.ctc is icefall's (T - 13) / 4 frames of a Zipformer's output.
	icefallSubsampling, icefallWindow = 4, 17
)

// icefall is the data module of [icefall's recipes for speech recognition](lhotse.md#icefall). Its keys are that
// module's arguments with `_` for `-`.
type icefall struct {
	strict.OpenEnded
	// MaxDuration bounds rows × the longest cut, in seconds.
	MaxDuration float64 `yaml:"max_duration"`
	// OnTheFly makes Lhotse's 80-bin fbank of the audio, in place of reading stored features.
	OnTheFly bool `yaml:"on_the_fly_feats"`
	// EnableMUSAN mixes noise into half of the training cuts: into the features if those are stored, and else into the audio.
	EnableMUSAN bool `yaml:"enable_musan"`
	// ManifestDir is the folder of the noises, `musan_cuts.jsonl.gz`.
	ManifestDir string `yaml:"manifest_dir"`
	// EnableSpecAug applies Lhotse's SpecAugment in training, after the noise.
	EnableSpecAug bool `yaml:"enable_spec_aug"`
	// TimeWarp is the most frames by which SpecAugment moves one. Below 1 there is no warp.
	TimeWarp int `yaml:"spec_aug_time_warp_factor"`
	// Shuffle shuffles in training.
	Shuffle bool `yaml:"shuffle"`
	// Bucketing puts cuts of similar lengths together in training.
	Bucketing bool `yaml:"bucketing_sampler"`
	// DropLast leaves out the training batches that do not fill a last step.
	DropLast bool `yaml:"drop_last"`
	// BPEModel names a SentencePiece model, and adds `tokens` and `token_lengths`. Training then leaves out cuts with too few frames for their tokens.
	BPEModel string `yaml:"bpe_model"`
	// MinDuration is the shortest cut to train on, in seconds. icefall has it in `train.py`.
	MinDuration float64 `yaml:"min_utt_duration"`
	// MaxCutDuration is the longest.
	MaxCutDuration float64 `yaml:"max_utt_duration"`
	// Concatenate must be false.
	Concatenate bool `yaml:"concatenate_cuts"`
	// InputStrategy must be `PrecomputedFeatures`.
	InputStrategy string `yaml:"input_strategy"`
}

func defaultIcefall() recipe {
	return &icefall{
		MaxDuration: 200, EnableMUSAN: true, ManifestDir: "data/fbank", EnableSpecAug: true, TimeWarp: 80,
		Shuffle: true, Bucketing: true, DropLast: true, MinDuration: 1, MaxCutDuration: 20, InputStrategy: icefallStrategy,
	}
}

func (c *icefall) translate(j *job.Job, _ readFile) error {
	if err := cmp.Or(c.check(), c.readCuts(j)); err != nil {
		return err
	}
	// A MultiCut gives the channel that its supervision names.
	j.Channel = job.Channel{}
	j.Batch = job.Batch{Length: job.SecondsValue, LengthScale: icefallTicks, MaxPadded: uint64(math.Round(c.MaxDuration * icefallTicks))}
	if c.OnTheFly {
		j.Batch = job.Batch{MaxSeconds: c.MaxDuration}
	}
	j.Batch.SortRows, j.Batch.Sort = job.FeaturesValue, plan.SortDescending
	j.SetMends(job.Mends{LongRow: "raise max_duration, or remove it from the data", LargeBatch: "lower max_duration"})
	if j.Training() {
		j.SetMends(job.Mends{LongRow: "raise max_duration, or lower max_utt_duration to leave it out"})
		c.train(j)
	} else if c.OnTheFly {
		addStage(j, "fbank", options{"preset": "lhotse"})
	}
	j.Collate = []featurize.Field{
		{Name: "inputs", From: job.FeaturesValue, Pad: icefallPad},
		{Name: "num_frames", From: job.FeaturesValue, Take: featurize.Length, Type: "int32"},
		{Name: job.TextValue},
	}
	if c.BPEModel != "" {
		j.Text = options{"tokenizer": c.BPEModel, "allow_unknown": true}
		j.Collate = append(j.Collate, featurize.Field{Name: job.TokensValue}, featurize.Field{Name: "token_lengths", From: job.TokensValue, Take: featurize.Length})
	}
	return nil
}

// readCuts takes a path that does not end as a file of cuts does for a Shar's folder.
func (c *icefall) readCuts(j *job.Job) error {
	use := format.UseFeatures
	if c.OnTheFly {
		use = format.UseAudio
	}
	for i := range j.Data {
		data, usual := &j.Data[i], "shar"
		if strings.Contains(path.Base(data.Path), ".json") {
			usual = "lhotse"
		}
		data.Format = cmp.Or(data.Format, usual)
		if data.Format != "lhotse" && data.Format != "shar" || len(data.Options) > 0 {
			return inJobFile(j.Data.At(errors.New("this recipe reads the formats lhotse and shar, with options from its config: give only the path"), i))
		}
		data.Options = options{"use": use, "supervisions": format.OneSupervision}
	}
	return nil
}

// train adds what only training has: the filter, the order and the augmentation.
func (c *icefall) train(j *job.Job) {
	j.Filter = job.Filter{MinSeconds: c.MinDuration, MaxSeconds: &c.MaxCutDuration}
	if !c.OnTheFly {
		j.Filter.SecondsFrom = job.SecondsValue
	}
	if c.BPEModel != "" {
		j.Filter.CTC = &job.CTC{Subsampling: icefallSubsampling, Window: icefallWindow, Repeats: new(false)}
	}
	j.Batch.Shuffle, j.Batch.Sort = &c.Shuffle, plan.SortAuto
	if !c.Bucketing {
		j.Batch.Sort = job.SortNone
	}
	if c.DropLast {
		j.Batch.Last = plan.LastDrop
	}
	if c.EnableMUSAN {
		noise := options{"data": pathname.Resolve(c.ManifestDir, icefallNoises), "probability": 0.5, "snr": []any{10, 20}, "fill": "next", "offset": "start"}
		if c.OnTheFly {
			noise["prevent_clipping"] = false
		} else {
			noise["value"] = job.FeaturesValue
		}
		addStage(j, "noise", noise)
	}
	if c.OnTheFly {
		addStage(j, "fbank", options{"preset": "lhotse"})
	}
	if c.EnableSpecAug {
		addStage(j, "spec_aug", options{"preset": "lhotse", "time_warp": max(0, c.TimeWarp)})
	}
}

func (c *icefall) check() error {
	const mostSeconds = 1e6
	switch {
	case c.Concatenate:
		return strict.Errorf("concatenate_cuts", "joining cuts is not supported: set it to false, as it is by default")
	case c.InputStrategy != icefallStrategy:
		return strict.Errorf("input_strategy", "%s is not supported: use %s, or for samples a native job", c.InputStrategy, icefallStrategy)
	}
	return cmp.Or(
		within("max_duration", c.MaxDuration, 0.001, mostSeconds),
		atLeast("min_utt_duration", c.MinDuration, 0),
		atLeast("max_utt_duration", c.MaxCutDuration, c.MinDuration))
}
