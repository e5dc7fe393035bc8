package featurize

import (
	"cmp"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// mel makes the log-mel spectrogram of speech synthesis: Slaney filters over magnitudes, as librosa has them.
type mel struct {
	// From names the audio.
	From string `yaml:"from"`
	// To names the features.
	To string `yaml:"to"`
	// Rate, if set, makes audio at any other rate an error.
	Rate int `yaml:"rate"`
	// Bins counts the mel filters.
	Bins int `yaml:"bins"`
	// FFTSize is the FFT's length in samples.
	FFTSize int `yaml:"n_fft"`
	// WindowLength is the window's length in samples. The default is `n_fft`.
	WindowLength int `yaml:"win_length"`
	// Hop counts the samples from one frame to the next.
	Hop int `yaml:"hop_length"`
	// Center mirrors half an FFT of samples at each end.
	Center bool `yaml:"center"`
	// LowFreq is where the filters start, in Hz.
	LowFreq float64 `yaml:"low_freq"`
	// HighFreq is where they end. 0 or less counts from the Nyquist frequency.
	HighFreq float64 `yaml:"high_freq"`
	// LogFloor is the least value whose logarithm is taken.
	LogFloor float64 `yaml:"log_floor"`
	// Scale is the natural logarithm, or (20 log10 v + 80) / 100 clipped to [0, 1].
	Scale string `yaml:"scale" choices:"ln,decibel"`

	analysis[*dsp.Mel]
}

func defaultMel() Stage {
	return &mel{From: audioValue, To: featuresValue, Bins: 80, FFTSize: 1024, Hop: 256, Center: true, LogFloor: 1e-5, Scale: "ln"}
}

func (s *mel) Setup(b *Binder) {
	s.bindValues(b, s.From, s.To)
	requireWithin(b, "rate", s.Rate, 0, maxSampleRate)
	requireWithin(b, "bins", s.Bins, 1, dsp.MaxBins)
	requireWithin(b, "n_fft", s.FFTSize, 2, dsp.MaxFFT)
	window := cmp.Or(s.WindowLength, s.FFTSize)
	b.Require(2 <= window && window <= s.FFTSize, "win_length", "must be from 2 to n_fft (%d), not %d", s.FFTSize, window)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	requireBand(b, s.LowFreq, s.HighFreq)
	requireWithin(b, "log_floor", s.LogFloor, minLogFloor, maxLogFloor)
	s.bindTables(b, s.Rate, func(rate int) (*dsp.Mel, error) {
		return dsp.NewMel(dsp.MelOptions{
			Rate: rate, FFTSize: s.FFTSize, WindowLength: window, Hop: s.Hop, Bins: s.Bins, Center: s.Center,
			LowFreq: s.LowFreq, HighFreq: s.HighFreq, LogFloor: s.LogFloor, Decibels: s.Scale == "decibel",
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

func (s *mel) Apply(r *Row, _ Draws) error {
	audio := s.audio.In(r)
	tables, err := s.shapeFor(r, audio.Length)
	if err == nil {
		tables.Compute(s.features.In(r).SizeFloats(), audio.Floats)
	}
	return err
}
