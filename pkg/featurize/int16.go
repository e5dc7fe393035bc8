package featurize

import "math"

// toInt16 keeps the top 16 bits of each sample, as reading a deeper file into
// 16-bit integers does. The samples stay in [-1, 1].
type toInt16 struct {
	KeepsShape
	// Value names the audio.
	Value string `yaml:"value"`

	audio Slot
}

func defaultInt16() Stage { return &toInt16{Value: audioValue} }

func (s *toInt16) Setup(b *Binder) {
	s.audio = b.Edit(s.Value, Audio)
	b.TakesChannels()
}

func (s *toInt16) Skips(r *Row, _ Draws) bool { return s.audio.In(r).PCM16 }

func (s *toInt16) Apply(r *Row, _ Draws) error {
	const fullScale = 1 << 15
	samples := s.audio.In(r).Floats
	for i, x := range samples {
		samples[i] = float32(min(max(math.Floor(float64(x)*fullScale), math.MinInt16), math.MaxInt16) / fullScale)
	}
	return nil
}
