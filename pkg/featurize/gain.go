package featurize

import "github.com/speechfeed/speechfeed/internal/dsp"

// gain makes audio louder or softer by a drawn number of decibels.
type gain struct {
	KeepsShape
	// Value names the audio to change.
	Value string `yaml:"value"`
	// DB is the gain in decibels, from -100 to 100: one number, or the lowest and the highest of a uniform draw.
	DB []float64 `yaml:"db"`
	// Probability is the chance that an utterance is changed.
	Probability float64 `yaml:"probability"`
	// PreventClipping holds the gain to what brings the peak to 1.
	PreventClipping bool `yaml:"prevent_clipping"`

	audio Slot
}

func defaultGain() Stage {
	return &gain{Value: audioValue, DB: []float64{-6, 6}, Probability: 1, PreventClipping: true}
}

func (s *gain) Setup(b *Binder) {
	b.augments()
	s.audio = b.Edit(s.Value, Audio)
	requireDecibels(b, "db", s.DB)
	requireWithin(b, "probability", s.Probability, 0, 1)
}

func (s *gain) Skips(_ *Row, draw Draws) bool { return isLeftAlone(s.Probability, draw) }

func (s *gain) Apply(r *Row, draw Draws) error {
	samples, decibels := s.audio.In(r).Floats, drawDecibels(s.DB, draw)
	r.drew("dB", decibels)
	amplify(r, samples, dsp.LevelOf(samples).Peak, dsp.Amplitude(decibels), s.PreventClipping)
	return nil
}
