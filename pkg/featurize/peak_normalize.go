package featurize

import "math"

// peakNormalize scales audio to a peak. Silence stays silent.
type peakNormalize struct {
	KeepsShape
	// Value names the audio.
	Value string `yaml:"value"`
	// Peak is the largest absolute sample afterwards.
	Peak float32 `yaml:"peak"`

	audio Slot
}

func defaultPeakNormalize() Stage { return &peakNormalize{Value: audioValue, Peak: 1} }

func (s *peakNormalize) Setup(b *Binder) {
	s.audio = b.Edit(s.Value, Audio)
	b.Require(0 < s.Peak && s.Peak <= 1, "peak", "must be above 0 and at most 1, not %g", s.Peak)
}

func (s *peakNormalize) Apply(r *Row, _ Draws) error {
	samples := s.audio.In(r).Floats
	// Without their signs, the bits of floats sort as the floats do.
	var bits uint32
	for _, sample := range samples {
		bits = max(bits, math.Float32bits(sample)<<1)
	}
	if bits == 0 {
		return nil
	}
	// Dividing first rounds as NumPy does, so the result equals audio that was prepared with it.
	largest, peak := math.Float32frombits(bits>>1), s.Peak
	for i, sample := range samples {
		samples[i] = sample / largest * peak
	}
	return nil
}
