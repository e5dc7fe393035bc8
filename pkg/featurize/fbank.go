package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// fbank makes Kaldi's filter bank features, and equals `torchaudio.compliance.kaldi.fbank`.
type fbank struct {
	// Preset sets the defaults of the other options to those of Lhotse's `Fbank`: `{scale: 1, snip_edges: false, high_freq: -400}`.
	Preset string `yaml:"preset" choices:"lhotse"`
	kaldiFrames
	// UsePower filters the power spectrum, and not the magnitudes.
	UsePower bool `yaml:"use_power"`
	// UseLog takes the filters' logarithm.
	UseLog bool `yaml:"use_log"`
}

func defaultFbank() Stage { return &fbank{kaldiFrames: kaldiDefaults(), UsePower: true, UseLog: true} }

func (*fbank) presets() map[string]preset {
	return map[string]preset{"lhotse": {"scale": 1, "snip_edges": false, "high_freq": -400}}
}

func (s *fbank) Setup(b *Binder) {
	options := s.bind(b)
	options.UsePower, options.UseLog = s.UsePower, s.UseLog
	// At an ordinary level of speech, the loudest filter sums to some ten times the samples' full scale.
	loudest := 10 * s.Scale
	if s.UsePower {
		loudest *= loudest
	}
	if !s.UseLog && overflowsFloat16(loudest) {
		b.step.pastFloat16 = "use_log: false"
	}
	s.buildOnDemand(b, options)
}

// kaldiFrames is what fbank and mfcc share.
type kaldiFrames struct {
	// From names the audio.
	From string `yaml:"from"`
	// To names the features.
	To string `yaml:"to"`
	// Rate, if set, leaves out audio at any other rate.
	Rate int `yaml:"rate"`

	// FrameLength is a frame's length in milliseconds.
	FrameLength float64 `yaml:"frame_length"`
	// FrameShift is the milliseconds from one frame to the next.
	FrameShift float64 `yaml:"frame_shift"`
	// FrameLengthSamples, if set, replaces `frame_length`.
	FrameLengthSamples int `yaml:"frame_length_samples"`
	// FrameShiftSamples, if set, replaces `frame_shift`.
	FrameShiftSamples int `yaml:"frame_shift_samples"`
	// SnipEdges makes only the frames that lie wholly in the audio. Otherwise the ends are mirrored.
	SnipEdges bool `yaml:"snip_edges"`
	// RoundToPowerOfTwo fills each frame with zeros to a power of two for the FFT.
	RoundToPowerOfTwo bool `yaml:"round_to_power_of_two"`
	// MinDuration leaves out audio of fewer seconds.
	MinDuration float64 `yaml:"min_duration"`

	// Scale multiplies the samples first. 1 gives Lhotse's values, which are 20.79 lower.
	Scale float64 `yaml:"scale"`
	// Dither is the deviation of normal noise, drawn afresh for each frame, in training only.
	Dither float64 `yaml:"dither"`
	// DitherInEval dithers in validation and testing too.
	DitherInEval bool `yaml:"dither_in_eval"`
	// RemoveDC subtracts each frame's mean.
	RemoveDC bool `yaml:"remove_dc_offset"`
	// Preemphasis is the share of the sample before that is subtracted from each.
	Preemphasis float64 `yaml:"preemphasis"`
	// Window shapes each frame.
	Window string `yaml:"window"`
	// BlackmanCoeff is the constant of the window `blackman`.
	BlackmanCoeff float64 `yaml:"blackman_coeff"`

	// Bins counts the mel filters.
	Bins int `yaml:"bins"`
	// LowFreq is where the filters start, in Hz.
	LowFreq float64 `yaml:"low_freq"`
	// HighFreq is where they end. 0 or less counts from the Nyquist frequency.
	HighFreq float64 `yaml:"high_freq"`
	// VTLNWarp is the factor of vocal tract length normalisation.
	VTLNWarp float64 `yaml:"vtln_warp"`
	// VTLNLow is the lower bend of its warping function, in Hz.
	VTLNLow float64 `yaml:"vtln_low"`
	// VTLNHigh is the upper bend. Below 0 it counts from the Nyquist frequency.
	VTLNHigh float64 `yaml:"vtln_high"`
	// LogFloor is the least value whose logarithm is taken.
	LogFloor float64 `yaml:"log_floor"`

	// UseEnergy adds each frame's log energy. In `mfcc` it replaces the first coefficient.
	UseEnergy bool `yaml:"use_energy"`
	// RawEnergy measures the energy before the preemphasis and the window.
	RawEnergy bool `yaml:"raw_energy"`
	// EnergyFloor is the least energy.
	EnergyFloor float64 `yaml:"energy_floor"`
	// HTKCompat puts the energy, or the first cepstral coefficient, last.
	HTKCompat bool `yaml:"htk_compat"`
	// SubtractMean subtracts the utterance's mean from each feature.
	SubtractMean bool `yaml:"subtract_mean"`

	analysis[*dsp.Fbank]
	dithers bool
}

func kaldiDefaults() kaldiFrames {
	return kaldiFrames{
		From: audioValue, To: featuresValue,
		FrameLength: 25, FrameShift: 10, SnipEdges: true, RoundToPowerOfTwo: true,
		Scale: 32768, RemoveDC: true, Preemphasis: 0.97, Window: "povey", BlackmanCoeff: 0.42,
		Bins: 80, LowFreq: 20, VTLNWarp: 1, VTLNLow: 100, VTLNHigh: -500, LogFloor: dsp.Epsilon,
		RawEnergy: true, EnergyFloor: 1,
	}
}

// bind checks the options, and returns all that do not depend on the rate.
func (s *kaldiFrames) bind(b *Binder) dsp.FbankOptions {
	const maxMilliseconds, maxScale = 60_000, 1 << 31
	s.bindValues(b, s.From, s.To)
	requireWithin(b, "rate", s.Rate, 0, maxSampleRate)
	const inSeconds = "is in milliseconds, and %g looks like seconds: write %g"
	b.Require(s.FrameLength <= 0 || s.FrameLength > 0.1, "frame_length", inSeconds, s.FrameLength, 1000*s.FrameLength)
	b.Require(s.FrameShift <= 0 || s.FrameShift > 0.05, "frame_shift", inSeconds, s.FrameShift, 1000*s.FrameShift)
	requireWithin(b, "frame_length", s.FrameLength, 0.001, maxMilliseconds)
	requireWithin(b, "frame_shift", s.FrameShift, 0.001, maxMilliseconds)
	requireWithin(b, "frame_length_samples", s.FrameLengthSamples, 0, dsp.MaxFFT)
	requireWithin(b, "frame_shift_samples", s.FrameShiftSamples, 0, maxHop)
	b.Require(s.MinDuration >= 0, "min_duration", "must not be negative")
	requireWithin(b, "scale", s.Scale, 1.0/maxScale, maxScale)
	requireWithin(b, "dither", s.Dither, 0, maxScale)
	requireWithin(b, "preemphasis", s.Preemphasis, 0, 1)
	b.OneOf("window", s.Window, dsp.KaldiWindows...)
	requireWithin(b, "blackman_coeff", s.BlackmanCoeff, 0, 1)
	requireWithin(b, "bins", s.Bins, 4, dsp.MaxBins)
	requireBand(b, s.LowFreq, s.HighFreq)
	requireWithin(b, "vtln_warp", s.VTLNWarp, 0.1, 10)
	requireWithin(b, "log_floor", s.LogFloor, minLogFloor, maxLogFloor)
	requireWithin(b, "energy_floor", s.EnergyFloor, 0, maxLogFloor)

	dither := s.Dither
	if !b.Training() && !s.DitherInEval {
		dither = 0
	}
	s.dithers = dither > 0
	if dither >= s.Scale/100 {
		b.Warn("dither %g drowns samples at scale %g: use scale: 32768, or dither: %.3g", dither, s.Scale, dither*s.Scale/32768)
	}
	return dsp.FbankOptions{
		SnipEdges: s.SnipEdges, RoundToPowerOfTwo: s.RoundToPowerOfTwo,
		Scale: s.Scale, Dither: dither, Preemphasis: s.Preemphasis, RemoveDC: s.RemoveDC,
		Window: s.Window, BlackmanCoefficient: s.BlackmanCoeff,
		Bins: s.Bins, LowFreq: s.LowFreq, HighFreq: s.HighFreq,
		VTLNWarp: s.VTLNWarp, VTLNLow: s.VTLNLow, VTLNHigh: s.VTLNHigh,
		UsePower: true, UseLog: true, LogFloor: s.LogFloor,
		UseEnergy: s.UseEnergy, RawEnergy: s.RawEnergy, EnergyFloor: s.EnergyFloor,
		HTKCompat: s.HTKCompat, SubtractMean: s.SubtractMean,
	}
}

func (s *kaldiFrames) buildOnDemand(b *Binder, options dsp.FbankOptions) {
	s.bindTables(b, s.Rate, func(rate int) (*dsp.Fbank, error) {
		atRate := options
		atRate.Rate = rate
		atRate.FrameLength = kaldiSamples(s.FrameLengthSamples, s.FrameLength, rate)
		atRate.FrameShift = kaldiSamples(s.FrameShiftSamples, s.FrameShift, rate)
		return dsp.NewFbank(atRate)
	})
}

func kaldiSamples(samples int, milliseconds float64, rate int) int {
	if samples > 0 {
		return samples
	}
	return int(math.Trunc(float64(rate) * milliseconds * 0.001))
}

func (s *kaldiFrames) Predict(r *Row, _ Draws) error {
	_, err := s.shape(r)
	return err
}

func (s *kaldiFrames) shape(r *Row) (*dsp.Fbank, error) {
	audio := s.audio.In(r)
	if s.Rate != 0 && audio.Rate != s.Rate {
		return nil, &Unusable{Reason: fmt.Sprintf("sample rate is not %d Hz", s.Rate)}
	}
	if float64(audio.Length) < s.MinDuration*float64(audio.Rate) {
		return nil, &Unusable{Reason: "shorter than min_duration"}
	}
	return s.shapeFor(r, audio.Length)
}

func (s *kaldiFrames) Apply(r *Row, draw Draws) error {
	tables, err := s.shape(r)
	if err != nil {
		return err
	}
	key := draw.Uint64()
	if s.dithers {
		r.Note("dither", s.Dither)
		r.NoteKey("from the stream", key)
	}
	tables.Compute(s.features.In(r).SizeFloats(), s.audio.In(r).Floats, key)
	return nil
}
