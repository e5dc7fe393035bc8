package featurize

import (
	"cmp"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// mel makes a log-mel spectrogram. By default it is that of speech synthesis, with Slaney's filters over magnitudes as librosa has
// them. A `preset` gives the features of Vocos, of HiFi-GAN and BigVGAN, or of NeMo.
type mel struct {
	// Preset sets the defaults of the other options to a model's, and `speechfeed explain` prints them. It does not resample.
	Preset string `yaml:"preset" choices:"vocos,hifigan,nemo"`
	// From names the audio.
	From string `yaml:"from"`
	// To names the features.
	To string `yaml:"to"`
	// Rate, if set, makes audio at any other rate an error.
	Rate int `yaml:"rate"`

	// Dither is the deviation of normal noise that is first added to the samples, in training only.
	Dither float64 `yaml:"dither"`
	// Preemphasis is the share of the sample before that is subtracted from each.
	Preemphasis float64 `yaml:"preemphasis"`

	// FFTSize is the FFT's length in samples.
	FFTSize int `yaml:"n_fft"`
	// WindowLength is the window's length in samples. The default is `n_fft`.
	WindowLength int `yaml:"win_length"`
	// Hop counts the samples from one frame to the next.
	Hop int `yaml:"hop_length"`
	// Center adds half an FFT of samples at each end.
	Center bool `yaml:"center"`
	// PadOverlap adds (`n_fft` − `hop_length`) / 2 samples at each end if `center` is false, so that each whole hop has one frame.
	PadOverlap bool `yaml:"pad_overlap"`
	// PadMode is what is added at the ends: the mirrored audio, or zeros.
	PadMode string `yaml:"pad_mode" choices:"reflect,zeros"`
	// DropLastFrame makes one frame fewer.
	DropLastFrame bool `yaml:"drop_last_frame"`
	// Periodic gives the Hann window a period of `win_length`. Otherwise it is one less, and the window is symmetric.
	Periodic bool `yaml:"periodic"`

	// UsePower filters the power spectrum, and not the magnitudes.
	UsePower bool `yaml:"use_power"`
	// MagnitudeOffset is added to each power before its root is taken for a magnitude.
	MagnitudeOffset float64 `yaml:"magnitude_offset"`
	// Bins counts the mel filters.
	Bins int `yaml:"bins"`
	// LowFreq is where the filters start, in Hz.
	LowFreq float64 `yaml:"low_freq"`
	// HighFreq is where they end. 0 or less counts from the Nyquist frequency.
	HighFreq float64 `yaml:"high_freq"`
	// MelScale is the scale on which the filters are evenly spaced.
	MelScale string `yaml:"mel_scale" choices:"slaney,htk"`
	// FilterNorm is what all filters have alike: an area, as Slaney's do, or a peak of 1.
	FilterNorm string `yaml:"filter_norm" choices:"area,peak"`

	// LogOffset is added to each value before its logarithm is taken.
	LogOffset float64 `yaml:"log_offset"`
	// LogFloor is the least value whose logarithm is taken. With a `log_offset` it may be 0.
	LogFloor float64 `yaml:"log_floor"`
	// Scale is the natural logarithm, or (20 log10 v + 80) / 100 clipped to [0, 1].
	Scale string `yaml:"scale" choices:"ln,decibel"`
	// Normalize turns each bin into (v − mean) / (deviation + 1e-5) over the utterance's frames, with n − 1 in the variance.
	Normalize bool `yaml:"normalize"`

	analysis[*dsp.Mel]
	dithers bool
}

func defaultMel() Stage {
	return &mel{
		From: audioValue, To: featuresValue, FFTSize: 1024, Hop: 256, Center: true, PadMode: "reflect", Periodic: true,
		Bins: 80, MelScale: "slaney", FilterNorm: "area", LogFloor: 1e-5, Scale: "ln",
	}
}

func (*mel) presets() map[string]preset {
	return map[string]preset{
		"vocos": {
			"bins": 100, "n_fft": 1024, "hop_length": 256, "low_freq": 0, "high_freq": 0,
			"mel_scale": "htk", "filter_norm": "peak", "log_floor": 1e-7,
		},
		"hifigan": {
			"bins": 80, "n_fft": 1024, "hop_length": 256, "low_freq": 0, "high_freq": 8000,
			"center": false, "pad_overlap": true, "magnitude_offset": 1e-9, "log_floor": 1e-5,
		},
		"nemo": {
			"bins": 80, "n_fft": 512, "win_length": 400, "hop_length": 160, "low_freq": 0, "high_freq": 0,
			"dither": 1e-5, "preemphasis": 0.97, "pad_mode": "zeros", "drop_last_frame": true, "periodic": false,
			"use_power": true, "log_offset": 0x1p-24, "log_floor": 0, "normalize": true,
		},
	}
}

func (s *mel) Setup(b *Binder) {
	s.bindValues(b, s.From, s.To)
	requireWithin(b, "rate", s.Rate, 0, maxSampleRate)
	requireWithin(b, "dither", s.Dither, 0, 1)
	requireWithin(b, "preemphasis", s.Preemphasis, 0, 1)
	requireWithin(b, "bins", s.Bins, 1, dsp.MaxBins)
	requireWithin(b, "n_fft", s.FFTSize, 2, dsp.MaxFFT)
	window := cmp.Or(s.WindowLength, s.FFTSize)
	b.Require(2 <= window && window <= s.FFTSize, "win_length", "must be from 2 to n_fft (%d), not %d", s.FFTSize, window)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	requireWithin(b, "magnitude_offset", s.MagnitudeOffset, 0, 1)
	requireBand(b, s.LowFreq, s.HighFreq)
	requireWithin(b, "log_offset", s.LogOffset, 0, maxLogFloor)
	if s.LogFloor != 0 || s.LogOffset < minLogFloor {
		requireWithin(b, "log_floor", s.LogFloor, minLogFloor, maxLogFloor)
	}
	s.dithers = b.Training() && s.Dither > 0
	s.bindTables(b, s.Rate, func(rate int) (*dsp.Mel, error) {
		return dsp.NewMel(dsp.MelOptions{
			Rate: rate, Preemphasis: s.Preemphasis, FFTSize: s.FFTSize, WindowLength: window, Hop: s.Hop,
			Center: s.Center, PadOverlap: s.PadOverlap, PadWithZeros: s.PadMode == "zeros", DropLastFrame: s.DropLastFrame,
			SymmetricWindow: !s.Periodic, UsePower: s.UsePower, MagnitudeOffset: s.MagnitudeOffset,
			Bins: s.Bins, LowFreq: s.LowFreq, HighFreq: s.HighFreq, HTKScale: s.MelScale == "htk", UnitPeaks: s.FilterNorm == "peak",
			LogOffset: s.LogOffset, LogFloor: s.LogFloor, Decibels: s.Scale == "decibel",
		})
	})
}

func (s *mel) Predict(r *Row, _ Draws) error {
	audio := s.audio.In(r)
	if s.Rate != 0 && audio.Rate != s.Rate {
		return fmt.Errorf("the audio is at %d Hz, but must be at %d Hz: resample it, or change the rate", audio.Rate, s.Rate)
	}
	_, err := s.shapeFor(r, audio.Length)
	return err
}

// ditheredSamples is a noisy copy of the audio, which itself stays as it is for other stages and fields.
type ditheredSamples []float32

func (s *mel) Apply(r *Row, draw Draws) error {
	audio := s.audio.In(r)
	tables, err := s.shapeFor(r, audio.Length)
	if err != nil {
		return err
	}
	samples := audio.Floats
	if s.dithers {
		key, dithered := draw.Uint64(), ScratchOf[ditheredSamples](r)
		r.Note("dither", s.Dither)
		r.NoteKey("from the stream", key)
		*dithered = resize(*dithered, len(samples))
		dsp.Dither(*dithered, samples, float32(s.Dither), key)
		samples = *dithered
	}
	features := s.features.In(r).SizeFloats()
	tables.Compute(features, samples)
	if s.Normalize {
		dsp.Standardizer{Unbiased: true, DeviationEpsilon: 1e-5}.Apply(features, s.Bins)
	}
	return nil
}
