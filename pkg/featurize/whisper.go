package featurize

import (
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/rng"
)

func init() {
	register("whisper", func() stage {
		return &whisper{From: audioValue, To: featuresValue, Bins: 80, FFTSize: 400, Hop: 160, MaxDuration: 30}
	})
}

// whisper makes Whisper's log-mel spectrogram, time first.
type whisper struct {
	From    string `yaml:"from"`
	To      string `yaml:"to"`
	Bins    int    `yaml:"bins"`
	FFTSize int    `yaml:"n_fft"`
	Hop     int    `yaml:"hop_length"`
	// Padding counts zeros to append.
	Padding int `yaml:"padding"`
	// PadOrTrim makes all audio MaxDuration seconds long.
	PadOrTrim   bool    `yaml:"pad_or_trim"`
	MaxDuration float64 `yaml:"max_duration"`

	analysis[*dsp.Whisper]
}

func (s *whisper) setup(b *binder) {
	const maxPadding, longestSeconds = 1 << 26, 3600
	s.bindValues(b, s.From, s.To)
	requireWithin(b, "bins", s.Bins, 1, dsp.MaxBins)
	requireWithin(b, "n_fft", s.FFTSize, 2, dsp.MaxFFT)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	requireWithin(b, "padding", s.Padding, 0, maxPadding)
	requireWithin(b, "max_duration", s.MaxDuration, 0.001, longestSeconds)
	s.bindTables(b, 0, func(rate int) (*dsp.Whisper, error) { return dsp.NewWhisper(rate, s.FFTSize, s.Hop, s.Bins), nil })
}

// samples is the audio's length after padding and trimming.
func (s *whisper) samples(r *Row) int {
	audio := s.audio.in(r)
	if s.PadOrTrim {
		return int(s.MaxDuration * float64(audio.Rate))
	}
	return audio.Length + s.Padding
}

func (s *whisper) predict(r *Row, _ rng.Stream) error {
	_, err := s.shapeFor(r, s.samples(r))
	return err
}

func (s *whisper) apply(r *Row, _ rng.Stream) error {
	tables, err := s.shapeFor(r, s.samples(r))
	if err == nil {
		tables.Compute(s.features.in(r).SizeFloats(), s.audio.in(r).Floats, s.samples(r))
	}
	return err
}
