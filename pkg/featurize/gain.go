package featurize

import "github.com/speechfeed/speechfeed/internal/dsp"

// gain makes audio louder or softer by a drawn number of decibels.
type gain struct {
	KeepsShape
	// Value names the audios to change, all by one factor. The default is every audio on the timeline.
	Value []string `yaml:"value"`
	// DB is the gain in decibels, from -100 to 100: one number, or the lowest and the highest of a uniform draw.
	DB []float64 `yaml:"db"`
	// PreventClipping holds the gain to what brings the first audio's peak to 1.
	PreventClipping bool `yaml:"prevent_clipping"`
	Augments

	audios []Slot
}

func defaultGain() Stage { return &gain{DB: []float64{-6, 6}, PreventClipping: true} }

func (s *gain) Setup(b *Binder) {
	s.audios, b.step.forksDraws = b.Audios(s.Value), true
	requireDecibels(b, "db", s.DB)
}

func (s *gain) Apply(r *Row, draw Draws) error {
	samples, decibels := s.audios[0].In(r).Floats, drawDecibels(s.DB, draw)
	r.Note("dB", decibels)
	scaleAll(r, s.audios[1:], amplify(r, samples, dsp.LevelOf(samples).Peak, dsp.Amplitude(decibels), s.PreventClipping))
	return nil
}
