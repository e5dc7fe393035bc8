package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// resample changes the sample rate. Audio that is at that rate already is untouched.
type resample struct {
	// Value names the audio.
	Value string `yaml:"value"`
	// Rate is the new rate, in Hz.
	Rate int `yaml:"rate"`
	// Filter is torchaudio's short filter, with its two float32 roundings, or the long one of SoX, which rounds the length to the nearest
	// sample, clips, and is several times dearer.
	Filter string `yaml:"filter" choices:"sinc,sox"`

	audio  Slot
	filter dsp.Filter
}

func defaultResample() Stage { return &resample{Value: audioValue, Rate: 16000, Filter: "sinc"} }

func (s *resample) Setup(b *Binder) {
	const minRate = 1000
	s.audio = b.Edit(s.Value, Audio)
	if s.Filter == "sox" {
		s.filter = dsp.SoX
	}
	b.Require(minRate <= s.Rate && s.Rate <= maxSampleRate, "rate", "must be from %d to %d Hz, not %d", minRate, maxSampleRate, s.Rate)
}

func (s *resample) Skips(r *Row, _ Draws) bool { return s.audio.In(r).Rate == s.Rate }

func (s *resample) Predict(r *Row, _ Draws) error {
	v := s.audio.In(r)
	if max(v.Rate, s.Rate) > dsp.MaxRateRatio*min(v.Rate, s.Rate) {
		return &Unusable{Reason: fmt.Sprintf("sample rate is over %d times above or below %d Hz", dsp.MaxRateRatio, s.Rate)}
	}
	v.Length, v.Rate = s.filter.ResampledLength(v.Length, v.Rate, s.Rate), s.Rate
	return nil
}

func (s *resample) Apply(r *Row, _ Draws) error {
	v := s.audio.In(r)
	before, after := v.Rewrite(s.filter.ResampledLength(v.Length, v.Rate, s.Rate))
	s.filter.Resample(after, before, v.Rate, s.Rate)
	v.Rate = s.Rate
	return nil
}
