package featurize

import (
	"fmt"
	"math"
	"sync"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// All Whisper models have this sample rate, and these frames.
const whisperRate, whisperFFTSize, whisperHop = 16000, 400, 160

// whisper makes Whisper's log-mel spectrogram, as `[T, D]`.
type whisper struct {
	// From names the audio.
	From string `yaml:"from"`
	// To names the features.
	To string `yaml:"to"`
	// Bins counts the mel filters: 128 for large-v3 and turbo.
	Bins int `yaml:"bins"`
	// FFTSize is a frame's length in samples.
	FFTSize int `yaml:"n_fft"`
	// Hop counts the samples from one frame to the next.
	Hop int `yaml:"hop_length"`
	// PadToSeconds fills all audio with zeros to this length. A longer utterance is left out, with a warning.
	PadToSeconds float64 `yaml:"pad_to_seconds"`
	// Mask names a further value to make, with 1 for each frame whose middle lies in the audio and 0 for the others.
	Mask string `yaml:"mask"`
	// Padding counts zeros to append.
	Padding int `yaml:"padding"`
	// PadOrTrim makes all audio `max_duration` long. It cuts longer audio, with a warning.
	PadOrTrim bool `yaml:"pad_or_trim"`
	// MaxDuration is the seconds that `pad_or_trim` gives.
	MaxDuration float64 `yaml:"max_duration"`
	// KeepText allows a transcript, or its tokens, beside audio that `pad_or_trim` cuts. Without it such a job is refused.
	KeepText bool `yaml:"keep_text" digest:"-"`
	// AnyRate allows the default `n_fft` and `hop_length` on audio that is not at 16 kHz. Without it such a job is refused.
	AnyRate bool `yaml:"any_rate" digest:"-"`

	analysis[*dsp.Whisper]
	mask    Slot
	tooLong *Unusable
	cut     *cut
	warnCut func()
}

func defaultWhisper() Stage {
	return &whisper{From: audioValue, To: featuresValue, Bins: 80, FFTSize: whisperFFTSize, Hop: whisperHop, MaxDuration: 30}
}

func (s *whisper) Setup(b *Binder) {
	const maxPadding, longestSeconds = 1 << 26, 3600
	s.bindValues(b, s.From, s.To)
	if s.Mask != "" {
		b.Require(s.Mask != s.To, "mask", "would hide the features: give it another name than %q", s.To)
		s.mask = b.WriteAligned(s.Mask, Integers, s.audio)
	}
	requireWithin(b, "bins", s.Bins, 1, dsp.MaxBins)
	requireWithin(b, "n_fft", s.FFTSize, 2, dsp.MaxFFT)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	requireWithin(b, "padding", s.Padding, 0, maxPadding)
	requireWithin(b, "max_duration", s.MaxDuration, 0.001, longestSeconds)
	requireWithin(b, "pad_to_seconds", s.PadToSeconds, 0, longestSeconds)
	b.Require(s.PadToSeconds == 0 || s.Padding == 0 && !s.PadOrTrim, "pad_to_seconds", "decides the length alone: remove padding and pad_or_trim")
	s.tooLong = &Unusable{Reason: fmt.Sprintf("longer than whisper's pad_to_seconds, %g s", s.PadToSeconds)}
	s.warnCut = sync.OnceFunc(func() {
		b.Warn("pad_or_trim cuts audio that is over %g s, but not its text: pad_to_seconds leaves such utterances out", s.MaxDuration)
	})
	if s.PadOrTrim {
		s.cut = b.cuts(s.KeepText, "write pad_to_seconds in place of pad_or_trim, which leaves longer utterances out")
		s.cut.onlyLongRows = true
	}
	s.bindTables(b, 0, func(rate int) (*dsp.Whisper, error) {
		if rate != whisperRate && s.PadToSeconds > 0 {
			b.Warn("the audio is at %d Hz, but Whisper takes %d Hz: put the stage resample first", rate, whisperRate)
		}
		return dsp.NewWhisper(rate, s.FFTSize, s.Hop, s.Bins), nil
	})
}

// shape gives the values their shapes, and returns the audio's length after padding and trimming.
func (s *whisper) shape(r *Row) (tables *dsp.Whisper, samples int, err error) {
	audio := s.audio.In(r)
	switch {
	case audio.Rate != whisperRate && s.FFTSize == whisperFFTSize && s.Hop == whisperHop && !s.AnyRate:
		return nil, 0, fmt.Errorf("the audio is at %d Hz, but Whisper's frames are those of %d Hz: put the stage resample: {rate: %[2]d} first", audio.Rate, whisperRate)
	case s.PadToSeconds > 0:
		samples = int(math.Round(s.PadToSeconds * float64(audio.Rate)))
		if audio.Length > samples {
			return nil, 0, s.tooLong
		}
	case s.PadOrTrim:
		samples = int(s.MaxDuration * float64(audio.Rate))
		if audio.Length > samples {
			if s.cut.refusal != nil {
				return nil, 0, fmt.Errorf("it is over %g s, and %w", s.MaxDuration, s.cut.refusal)
			}
			s.warnCut()
		}
	default:
		samples = audio.Length + s.Padding
	}
	tables, err = s.shapeFor(r, samples)
	if s.Mask != "" {
		features := s.features.In(r)
		s.mask.In(r).Shape = Shape{Length: features.Length, Width: 1, FrameRate: features.FrameRate}
	}
	return tables, samples, err
}

func (s *whisper) Predict(r *Row, _ Draws) error {
	_, _, err := s.shape(r)
	return err
}

func (s *whisper) Apply(r *Row, _ Draws) error {
	tables, samples, err := s.shape(r)
	if err != nil {
		return err
	}
	audio := s.audio.In(r)
	tables.Compute(s.features.In(r).SizeFloats(), audio.Floats, samples)
	if s.Mask != "" {
		mask := s.mask.In(r).SizeInts()
		clear(mask)
		for frame := range min(len(mask), (audio.Length+s.Hop-1)/s.Hop) {
			mask[frame] = 1
		}
	}
	return nil
}
