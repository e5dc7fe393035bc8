package recipe

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// What WeNet's recognition script sets for testing.
const (
	wenetTestMaximum   = 102400
	wenetTestBatchSize = 16
)

// wenetMaxPasses is the most that a native job's cycle takes.
const wenetMaxPasses = 10_000

// wenet is [WeNet's loader](wenet.md), for supervised (`wenet-asr`) or self-supervised (`wenet-ssl`) training.
type wenet struct {
	wenetConfig
	asr bool
}

func defaultWenetASR() recipe { return &wenet{wenetConfig: wenetDefaults(), asr: true} }

func defaultWenetSSL() recipe { return &wenet{wenetConfig: wenetDefaults()} }

func (w *wenet) translate(j *job.Job, _ readFile) error {
	d := &w.Dataset
	if w.SaveInterval != nil && j.Training() {
		// WeNet then trains for one epoch, which holds all the passes.
		d.Cycle = w.MaxEpoch
		if err := within("max_epoch", w.MaxEpoch, 1, wenetMaxPasses); err != nil {
			return err
		}
	}
	d.applyMode(j)
	for i := range j.Data {
		j.Data[i].Format = cmp.Or(j.Data[i].Format, "wenet")
	}
	if d.Cycle != 1 {
		j.Cycle = d.Cycle
	}
	if d.Channel.Channel != 0 {
		j.Channel = job.Channel{Numbers: []int{int(d.Channel.Channel)}}
	}
	j.Filter = job.Filter{MinTicks: d.Filter.MinLength, MaxTicks: &d.Filter.MaxLength}
	j.Collate = withLengths("feats", job.FeaturesValue, 0)
	if err := cmp.Or(d.check(w.asr), d.addStages(j), strict.At(d.setBatch(j), "batch_conf")); err != nil {
		return strict.At(err, "dataset_conf")
	}
	if w.asr {
		return w.addLabels(j)
	}
	j.Collate = append(j.Collate, withLengths("target", job.FeaturesValue, 0)...)
	return nil
}

// withLengths returns a padded field, and the field of its lengths under WeNet's name for that.
func withLengths(name, value string, pad float64) []featurize.Field {
	return []featurize.Field{
		{Name: name, From: value, Pad: pad},
		{Name: name + "_lengths", From: value, Take: featurize.Length, Type: "int32"},
	}
}

// applyMode changes the config as WeNet's scripts do for validation and testing.
func (d *wenetDataset) applyMode(j *job.Job) {
	if j.Training() {
		return
	}
	d.Cycle, d.ListShuffle, d.Shuffle = 1, false, false
	d.SpeedPerturb, d.SpecAug, d.SpecSub, d.SpecTrim = false, false, false, false
	if j.Mode == job.Test {
		d.Sort, d.Fbank.Dither, d.MFCC.Dither = false, 0, 0
		d.Filter = wenetFilter{MaxLength: wenetTestMaximum, MaxTokens: wenetTestMaximum, MaxRatio: wenetTestMaximum}
		d.Batch.Type, d.Batch.Size = "static", cmp.Or(d.Batch.Size, wenetTestBatchSize)
	}
}

func (d *wenetDataset) addStages(j *job.Job) error {
	addStage(j, "resample", options{"rate": d.Resample.Rate})
	if d.SpeedPerturb {
		addStage(j, "speed", options{"factors": []float64{0.9, 1, 1.1}, "filter": "sox"})
	}
	if err := d.addFeatures(j); err != nil {
		return err
	}
	if c := d.SpecAugConf; d.SpecAug {
		addStage(j, "spec_aug", options{"time_masks": c.TimeMasks, "freq_masks": c.FreqMasks, "max_frames": c.MaxT, "max_bins": c.MaxF})
	}
	if d.SpecSub {
		addStage(j, "spec_sub", options{"count": d.SpecSubConf.Count, "max_frames": d.SpecSubConf.MaxT})
	}
	if d.SpecTrim {
		addStage(j, "spec_trim", options{"max_frames": d.SpecTrimConf.MaxT})
	}
	return nil
}

func (d *wenetDataset) addFeatures(j *job.Job) error {
	switch d.FeatsType {
	case "fbank":
		addStage(j, "fbank", d.Fbank.with(options{"window": d.Fbank.Window}))
	case "mfcc":
		c := d.MFCC
		if c.Cepstra > c.Bins {
			return strict.Errorf("mfcc_conf", "num_ceps is %d, but num_mel_bins is only %d: raise num_mel_bins, or lower num_ceps", c.Cepstra, c.Bins)
		}
		addStage(j, "mfcc", c.with(options{"ceps": c.Cepstra, "low_freq": c.LowFreq, "high_freq": c.HighFreq}))
	case "log_mel_spectrogram":
		c := d.LogMel
		addStage(j, "whisper", options{
			"bins": c.Bins, "n_fft": c.FFTSize, "hop_length": c.Hop, "padding": c.Padding, "pad_or_trim": c.PadOrTrim, "max_duration": c.MaxDuration,
			"any_rate": true, "keep_text": true,
		})
	}
	return nil
}

// with adds the options that fbank and mfcc share to more.
func (f wenetFrames) with(more options) options {
	more["bins"], more["frame_length"], more["frame_shift"] = f.Bins, f.FrameLength, f.FrameShift
	if f.Dither != 0 {
		more["dither"], more["dither_in_eval"] = f.Dither, true
	}
	return more
}

func (d *wenetDataset) setBatch(j *job.Job) error {
	j.Batch = job.Batch{Shuffle: new(d.ListShuffle || d.Shuffle), Sort: job.SortNone, SortRows: job.FeaturesValue}
	if d.Sort {
		j.Batch.Sort, j.Batch.SortRun = plan.SortAscending, d.SortConf.Size
	}
	switch c := d.Batch; c.Type {
	case "static":
		if c.Size < 1 {
			return errors.New("static batches need a batch_size of at least 1")
		}
		j.Batch.Size = c.Size
	case "bucket":
		if len(c.BucketSizes) != len(c.Boundaries)+1 {
			return fmt.Errorf("%d bucket_boundaries need %d bucket_batch_sizes, not %d", len(c.Boundaries), len(c.Boundaries)+1, len(c.BucketSizes))
		}
		j.Batch.Boundaries, j.Batch.BucketSizes = c.Boundaries, c.BucketSizes
	case "dynamic":
		if c.MaxFrames < 1 {
			return strict.Errorf("max_frames_in_batch", "must be at least 1")
		}
		j.Batch.MaxFrames, j.Batch.AllowOversize = c.MaxFrames, true
	}
	return nil
}

// addLabels adds what wenet-asr has beyond wenet-ssl.
func (w *wenet) addLabels(j *job.Job) (err error) {
	if err := strict.OneOf("tokenizer", w.Tokenizer, "char", "bpe", "paraformer", "sentencepiece", "whisper"); err != nil {
		return err
	}
	if j.Text, err = w.TokenizerConf.options(w.Tokenizer); err != nil {
		return strict.At(err, "tokenizer_conf")
	}
	d := &w.Dataset
	j.Filter.MinTokens, j.Filter.MaxTokens = d.Filter.MinTokens, &d.Filter.MaxTokens
	j.Filter.MinTokensPerTick, j.Filter.MaxTokensPerTick = d.Filter.MinRatio, &d.Filter.MaxRatio

	addStage(j, "constant", options{"to": "tasks", "text": "transcribe"})
	addStage(j, "language", options{"to": "langs", "choices": d.Language.Limited})
	j.Collate = append(j.Collate, withLengths("target", job.TokensValue, -1)...)
	j.Collate = append(j.Collate,
		featurize.Field{Name: "pcm", From: job.AudioValue},
		featurize.Field{Name: "pcm_length", From: job.AudioValue, Take: featurize.Length, Type: "int32"},
		featurize.Field{Name: "tasks"},
		featurize.Field{Name: "langs"})
	if d.Speaker.Table != "" {
		addStage(j, "tokenize", options{"from": "speaker", "to": "speaker_id", "units": "whole", "table": d.Speaker.Table, "unknown": 0})
		j.Collate = append(j.Collate, featurize.Field{Name: "speaker", From: "speaker_id", Take: featurize.First, Type: "int32"})
	}
	return nil
}

// check refuses the likely mistakes by WeNet's names for them. The native stages would use their own.
func (d *wenetDataset) check(asr bool) error {
	under := func(key string, used bool, errs ...error) error {
		if !used {
			return nil
		}
		return strict.At(cmp.Or(errs...), key)
	}
	filter, masks := &d.Filter, &d.SpecAugConf
	return cmp.Or(
		atLeast("cycle", d.Cycle, 1),
		under("filter_conf", true, atLeast("max_length", filter.MaxLength, filter.MinLength)),
		under("filter_conf", asr,
			atLeast("token_max_length", filter.MaxTokens, filter.MinTokens), atLeast("max_output_input_ratio", filter.MaxRatio, filter.MinRatio)),
		under("fbank_conf", d.FeatsType == "fbank", d.Fbank.check(), strict.OneOf("window_type", d.Fbank.Window, dsp.KaldiWindows...)),
		under("mfcc_conf", d.FeatsType == "mfcc", d.MFCC.check(), atLeast("num_ceps", d.MFCC.Cepstra, 1)),
		under("log_mel_spectrogram_conf", d.FeatsType == "log_mel_spectrogram", within("num_mel_bins", d.LogMel.Bins, 1, dsp.MaxBins)),
		under("spec_aug_conf", d.SpecAug,
			atLeast("num_t_mask", masks.TimeMasks, 0), atLeast("num_f_mask", masks.FreqMasks, 0),
			atLeast("max_t", masks.MaxT, min(masks.TimeMasks, 1)), atLeast("max_f", masks.MaxF, min(masks.FreqMasks, 1))),
		under("spec_sub_conf", d.SpecSub, atLeast("num_t_sub", d.SpecSubConf.Count, 0), atLeast("max_t", d.SpecSubConf.MaxT, 1)),
		under("spec_trim_conf", d.SpecTrim, atLeast("max_t", d.SpecTrimConf.MaxT, 1)),
		under("sort_conf", d.Sort, atLeast("sort_size", d.SortConf.Size, 0)))
}

func (f wenetFrames) check() error {
	return cmp.Or(within("num_mel_bins", f.Bins, 4, dsp.MaxBins), atLeast("dither", f.Dither, 0))
}
