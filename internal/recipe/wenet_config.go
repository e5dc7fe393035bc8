package recipe

import "github.com/speechfeed/speechfeed/internal/strict"

// wenetConfig is what the loader reads of WeNet's train.yaml.
type wenetConfig struct {
	strict.OpenEnded
	Dataset       wenetDataset   `yaml:"dataset_conf"`
	Tokenizer     string         `yaml:"tokenizer"`
	TokenizerConf wenetTokenizer `yaml:"tokenizer_conf"`
}

type wenetTokenizer struct {
	strict.OpenEnded
	SymbolTable    string `yaml:"symbol_table_path"`
	NonLangSymbols string `yaml:"non_lang_syms_path"`
	SplitWithSpace bool   `yaml:"split_with_space"`
	BPEModel       string `yaml:"bpe_path"`
}

type wenetDataset struct {
	strict.OpenEnded
	ListShuffle bool `yaml:"list_shuffle"`
	Cycle       int  `yaml:"cycle"`
	Channel     struct {
		Channel uint16 `yaml:"channel"`
	} `yaml:"singal_channel_conf"`
	Speaker struct {
		Table string `yaml:"speaker_table_path"`
	} `yaml:"speaker_conf"`
	Filter   wenetFilter `yaml:"filter_conf"`
	Resample struct {
		Rate int `yaml:"resample_rate"`
	} `yaml:"resample_conf"`
	SpeedPerturb bool `yaml:"speed_perturb"`

	FeatsType string `yaml:"feats_type"`
	Fbank     struct {
		wenetFrames
		Window string `yaml:"window_type"`
	} `yaml:"fbank_conf"`
	MFCC   wenetMFCC   `yaml:"mfcc_conf"`
	LogMel wenetLogMel `yaml:"log_mel_spectrogram_conf"`

	SpecAug      bool         `yaml:"spec_aug"`
	SpecAugConf  wenetSpecAug `yaml:"spec_aug_conf"`
	SpecSub      bool         `yaml:"spec_sub"`
	SpecSubConf  wenetSpecSub `yaml:"spec_sub_conf"`
	SpecTrim     bool         `yaml:"spec_trim"`
	SpecTrimConf struct {
		MaxT int `yaml:"max_t"`
	} `yaml:"spec_trim_conf"`
	Language struct {
		Limited []string `yaml:"limited_langs"`
	} `yaml:"language_conf"`

	Shuffle  bool `yaml:"shuffle"`
	Sort     bool `yaml:"sort"`
	SortConf struct {
		strict.OpenEnded
		Size int `yaml:"sort_size"`
	} `yaml:"sort_conf"`
	Batch wenetBatch `yaml:"batch_conf"`
}

type wenetFilter struct {
	MinLength float64 `yaml:"min_length"`
	MaxLength float64 `yaml:"max_length"`
	MinTokens float64 `yaml:"token_min_length"`
	MaxTokens float64 `yaml:"token_max_length"`
	MinRatio  float64 `yaml:"min_output_input_ratio"`
	MaxRatio  float64 `yaml:"max_output_input_ratio"`
}

type wenetFrames struct {
	Bins        int     `yaml:"num_mel_bins"`
	FrameLength float64 `yaml:"frame_length"`
	FrameShift  float64 `yaml:"frame_shift"`
	Dither      float64 `yaml:"dither"`
}

type wenetMFCC struct {
	wenetFrames
	Cepstra  int     `yaml:"num_ceps"`
	LowFreq  float64 `yaml:"low_freq"`
	HighFreq float64 `yaml:"high_freq"`
}

type wenetLogMel struct {
	FFTSize     int     `yaml:"n_fft"`
	Hop         int     `yaml:"hop_length"`
	Bins        int     `yaml:"num_mel_bins"`
	Padding     int     `yaml:"padding"`
	PadOrTrim   bool    `yaml:"pad_or_trim"`
	MaxDuration float64 `yaml:"max_duration"`
}

type wenetSpecAug struct {
	TimeMasks int `yaml:"num_t_mask"`
	FreqMasks int `yaml:"num_f_mask"`
	MaxT      int `yaml:"max_t"`
	MaxF      int `yaml:"max_f"`
	// MaxW is accepted, and unused, as in WeNet.
	MaxW int `yaml:"max_w"`
}

type wenetSpecSub struct {
	MaxT  int `yaml:"max_t"`
	Count int `yaml:"num_t_sub"`
}

type wenetBatch struct {
	strict.OpenEnded
	Type        string   `yaml:"batch_type"`
	Size        int      `yaml:"batch_size"`
	Boundaries  []uint32 `yaml:"bucket_boundaries"`
	BucketSizes []int    `yaml:"bucket_batch_sizes"`
	MaxFrames   uint64   `yaml:"max_frames_in_batch"`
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
	return wenetConfig{Dataset: d, Tokenizer: "char"}
}
