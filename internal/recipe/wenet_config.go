package recipe

import "github.com/speechfeed/speechfeed/internal/base/strict"

// wenetConfig is what the loader reads of WeNet's train.yaml.
type wenetConfig struct {
	strict.OpenEnded
	// Dataset holds the loader's keys.
	Dataset wenetDataset `yaml:"dataset_conf"`
	// Tokenizer is `char`, `bpe`, `paraformer`, `sentencepiece` or `whisper`. Only `wenet-asr` reads it.
	Tokenizer string `yaml:"tokenizer"`
	// TokenizerConf holds its options.
	TokenizerConf wenetTokenizer `yaml:"tokenizer_conf"`
	// SaveInterval, if set, makes the one epoch that WeNet then trains for hold `max_epoch` passes, in place of `cycle`.
	SaveInterval *int `yaml:"save_interval"`
	// MaxEpoch counts those passes. Without `save_interval` it is for the trainer alone.
	MaxEpoch int `yaml:"max_epoch"`
}

type wenetDataset struct {
	strict.OpenEnded
	// ListShuffle shuffles the whole list in training, as `shuffle` does.
	ListShuffle bool `yaml:"list_shuffle"`
	// Cycle counts the passes over the data in a training epoch.
	Cycle int `yaml:"cycle"`
	// Channel chooses a channel. The spelling is WeNet's.
	Channel struct {
		// Channel is its number, from 0.
		Channel uint16 `yaml:"channel"`
	} `yaml:"singal_channel_conf"`
	// Speaker has `wenet-asr` deliver `speaker`.
	Speaker struct {
		// Table is the file of speakers and their ids.
		Table string `yaml:"speaker_table_path"`
	} `yaml:"speaker_conf"`
	// Filter bounds the utterances, except in `test`.
	Filter wenetFilter `yaml:"filter_conf"`
	// Resample sets the sample rate.
	Resample struct {
		// Rate is the rate in Hz.
		Rate int `yaml:"resample_rate"`
	} `yaml:"resample_conf"`
	// SpeedPerturb draws a speed of 0.9, 1 or 1.1 in training.
	SpeedPerturb bool `yaml:"speed_perturb"`

	// FeatsType chooses the features.
	FeatsType string `yaml:"feats_type" choices:"fbank,mfcc,log_mel_spectrogram"`
	// Fbank holds the options of `fbank`.
	Fbank struct {
		wenetFrames
		// Window shapes each frame.
		Window string `yaml:"window_type"`
	} `yaml:"fbank_conf"`
	// MFCC holds the options of `mfcc`.
	MFCC wenetMFCC `yaml:"mfcc_conf"`
	// LogMel holds the options of Whisper's features.
	LogMel wenetLogMel `yaml:"log_mel_spectrogram_conf"`

	// SpecAug zeroes runs of frames and of bins in training.
	SpecAug bool `yaml:"spec_aug"`
	// SpecAugConf holds its options.
	SpecAugConf wenetSpecAug `yaml:"spec_aug_conf"`
	// SpecSub replaces runs of frames by earlier ones in training.
	SpecSub bool `yaml:"spec_sub"`
	// SpecSubConf holds its options.
	SpecSubConf wenetSpecSub `yaml:"spec_sub_conf"`
	// SpecTrim drops some last frames in training.
	SpecTrim bool `yaml:"spec_trim"`
	// SpecTrimConf holds its options.
	SpecTrimConf struct {
		// MaxT is the most frames to drop.
		MaxT int `yaml:"max_t"`
	} `yaml:"spec_trim_conf"`
	// Language says what `langs` may hold.
	Language struct {
		// Limited lists the languages.
		Limited []string `yaml:"limited_langs"`
	} `yaml:"language_conf"`

	// Shuffle shuffles the whole list in training.
	Shuffle bool `yaml:"shuffle"`
	// Sort sorts runs of utterances by length, except in `test`.
	Sort bool `yaml:"sort"`
	// SortConf holds its options.
	SortConf struct {
		strict.OpenEnded
		// Size is the utterances in a run.
		Size int `yaml:"sort_size"`
	} `yaml:"sort_conf"`
	// Batch says how batches are cut.
	Batch wenetBatch `yaml:"batch_conf"`
}

type wenetFilter struct {
	// MinLength is the shortest audio, in hundredths of a second.
	MinLength float64 `yaml:"min_length"`
	// MaxLength is the longest.
	MaxLength float64 `yaml:"max_length"`
	// MinTokens is the fewest tokens.
	MinTokens float64 `yaml:"token_min_length"`
	// MaxTokens is the most tokens.
	MaxTokens float64 `yaml:"token_max_length"`
	// MinRatio is the fewest tokens in a hundredth of a second.
	MinRatio float64 `yaml:"min_output_input_ratio"`
	// MaxRatio is the most.
	MaxRatio float64 `yaml:"max_output_input_ratio"`
}

type wenetFrames struct {
	// Bins counts the mel filters.
	Bins int `yaml:"num_mel_bins"`
	// FrameLength is a frame's length in milliseconds.
	FrameLength float64 `yaml:"frame_length"`
	// FrameShift is the milliseconds from one frame to the next.
	FrameShift float64 `yaml:"frame_shift"`
	// Dither is the deviation of noise on the 16-bit scale, except in `test`.
	Dither float64 `yaml:"dither"`
}

type wenetMFCC struct {
	wenetFrames
	// Cepstra counts the coefficients, at most `num_mel_bins`.
	Cepstra int `yaml:"num_ceps"`
	// LowFreq is where the filters start, in Hz.
	LowFreq float64 `yaml:"low_freq"`
	// HighFreq is where they end. 0 or less counts from the Nyquist frequency.
	HighFreq float64 `yaml:"high_freq"`
}

type wenetLogMel struct {
	// FFTSize is a frame's length in samples.
	FFTSize int `yaml:"n_fft"`
	// Hop counts the samples from one frame to the next.
	Hop int `yaml:"hop_length"`
	// Bins counts the mel filters.
	Bins int `yaml:"num_mel_bins"`
	// Padding counts zeros to append.
	Padding int `yaml:"padding"`
	// PadOrTrim makes all audio `max_duration` long.
	PadOrTrim bool `yaml:"pad_or_trim"`
	// MaxDuration is that length in seconds.
	MaxDuration float64 `yaml:"max_duration"`
}

type wenetSpecAug struct {
	// TimeMasks counts the runs of frames.
	TimeMasks int `yaml:"num_t_mask"`
	// FreqMasks counts the runs of bins.
	FreqMasks int `yaml:"num_f_mask"`
	// MaxT is the longest run of frames.
	MaxT int `yaml:"max_t"`
	// MaxF is the longest run of bins.
	MaxF int `yaml:"max_f"`
	// MaxW has no effect, as in WeNet.
	MaxW int `yaml:"max_w"`
}

type wenetSpecSub struct {
	// MaxT is the longest run.
	MaxT int `yaml:"max_t"`
	// Count counts the runs.
	Count int `yaml:"num_t_sub"`
}

type wenetBatch struct {
	strict.OpenEnded
	// Type says which of the keys below apply.
	Type string `yaml:"batch_type" choices:"static,bucket,dynamic"`
	// Size is the rows of a `static` batch, and of those in `test`, where the default is 16.
	Size int `yaml:"batch_size"`
	// Boundaries lists the frames at which one `bucket` ends and the next begins.
	Boundaries []uint32 `yaml:"bucket_boundaries"`
	// BucketSizes lists the rows for each bucket: one more than there are boundaries.
	BucketSizes []int `yaml:"bucket_batch_sizes"`
	// MaxFrames bounds rows × the longest features of a `dynamic` batch.
	MaxFrames uint64 `yaml:"max_frames_in_batch"`
}

func wenetDefaults() wenetConfig {
	frames := wenetFrames{Bins: 23, FrameLength: 25, FrameShift: 10}
	d := wenetDataset{
		ListShuffle: true, Cycle: 1, FeatsType: "fbank", SpecAug: true, Shuffle: true, Sort: true,
		Filter:      wenetFilter{MinLength: 10, MaxLength: 10240, MinTokens: 1, MaxTokens: 200, MinRatio: 0.0005, MaxRatio: 1},
		MFCC:        wenetMFCC{wenetFrames: frames, Cepstra: 40, LowFreq: 20},
		LogMel:      wenetLogMel{FFTSize: 400, Hop: 160, Bins: 80, MaxDuration: 30},
		SpecAugConf: wenetSpecAug{TimeMasks: 2, FreqMasks: 2, MaxT: 50, MaxF: 10},
		SpecSubConf: wenetSpecSub{MaxT: 20, Count: 3},
		Batch:       wenetBatch{Type: "static", MaxFrames: 12000},
	}
	d.Resample.Rate = 16000
	d.Fbank.wenetFrames, d.Fbank.Window = frames, "povey"
	d.SpecTrimConf.MaxT = 20
	d.Language.Limited = []string{"zh", "en"}
	// WeNet has no default, and crashes without one.
	d.SortConf.Size = 1000
	return wenetConfig{Dataset: d, Tokenizer: "char", MaxEpoch: 100}
}
