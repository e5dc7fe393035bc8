package featurize

import "math"

// peakNormalize scales audio to a peak. Silence stays silent.
type peakNormalize struct {
	KeepsShape
	// Value names the audios to change, all by the factor that the first one needs. The default is every audio on the timeline.
	Value []string `yaml:"value"`
	// Peak is the largest absolute sample afterwards.
	Peak float32 `yaml:"peak"`

	audios []Slot
}

func defaultPeakNormalize() Stage { return &peakNormalize{Peak: 1} }

func (s *peakNormalize) Setup(b *Binder) {
	s.audios = b.Audios(s.Value)
	b.Require(0 < s.Peak && s.Peak <= 1, "peak", "must be above 0 and at most 1, not %g", s.Peak)
}

func (s *peakNormalize) Apply(r *Row, _ Draws) error {
	// Without their signs, the bits of floats sort as the floats do.
	var bits uint32
	for _, sample := range s.audios[0].In(r).Floats {
		bits = max(bits, math.Float32bits(sample)<<1)
	}
	if bits == 0 {
		return nil
	}
	// Dividing first rounds as NumPy does, so the result equals audio that was prepared with it.
	largest, peak := math.Float32frombits(bits>>1), s.Peak
	samples := s.audios[0].In(r).Floats
	for i, sample := range samples {
		samples[i] = sample / largest * peak
	}
	scaleAll(r, s.audios[1:], min(float64(peak)/float64(largest), math.MaxFloat32))
	return nil
}
