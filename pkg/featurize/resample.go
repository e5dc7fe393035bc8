package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// roundedLength is the value of the option `length` of the stages that change a number of samples.
const roundedLength = "round"

// resample changes the sample rate. Audio that is at that rate already is untouched.
type resample struct {
	// Value names the audios. The default is every audio on the timeline.
	Value []string `yaml:"value"`
	// Rate is the new rate, in Hz.
	Rate int `yaml:"rate"`
	// Filter is torchaudio's short filter, with its two float32 roundings, or the long one of SoX, which rounds the length to the nearest
	// sample, clips, and is several times dearer.
	Filter string `yaml:"filter" choices:"sinc,sox"`
	// Length rounds the number of samples to the nearest, and halves up, whatever the filter.
	Length string `yaml:"length" choices:"round"`

	audios []Slot
	filter dsp.Filter
}

func defaultResample() Stage { return &resample{Rate: 16000, Filter: "sinc"} }

func (s *resample) Setup(b *Binder) {
	const minRate = 1000
	s.audios = b.Audios(s.Value)
	b.keepsSamples() // Only audio that is converted loses its 16 bits.
	for _, audio := range s.audios {
		if b.step.parent == nil {
			b.info(audio).resampledBy = s
		}
	}
	if s.Filter == "sox" {
		s.filter = dsp.SoX
	}
	b.Require(minRate <= s.Rate && s.Rate <= maxSampleRate, "rate", "must be from %d to %d Hz, not %d", minRate, maxSampleRate, s.Rate)
}

func (s *resample) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *resample) Apply(r *Row, _ Draws) error {
	for _, audio := range s.audios {
		if err := s.convert(r, audio.In(r)); err != nil {
			return err
		}
	}
	return nil
}

// convert changes the rate of audio, of which a later cut may have had only a part loaded.
func (s *resample) convert(r *Row, v *Value) error {
	switch {
	case v.Rate == s.Rate:
		return nil
	case max(v.Rate, s.Rate) > dsp.MaxRateRatio*min(v.Rate, s.Rate):
		return &Unusable{Reason: fmt.Sprintf("sample rate is over %d times above or below %d Hz", dsp.MaxRateRatio, s.Rate)}
	}
	length := s.filter.ResampledLength(v.Length, v.Rate, s.Rate)
	if s.Length == roundedLength {
		length = dsp.SoX.ResampledLength(v.Length, v.Rate, s.Rate)
	}
	if r.applying {
		// A part starts where the samples of both rates coincide, so this division is exact.
		first, end := v.First*s.Rate/v.Rate, length
		if loadedEnd := v.First + len(v.Floats)/v.Width; loadedEnd < v.Length {
			end = min(length, loadedEnd*s.Rate/v.Rate)
		}
		before, _ := v.Rewrite(end - first)
		for c := range v.Width {
			s.filter.Resample(v.Channel(c), channelOf(before, c, v.Width), v.Rate, s.Rate)
		}
		v.First = first
	}
	v.Length, v.Rate, v.PCM16 = length, s.Rate, false
	return nil
}
