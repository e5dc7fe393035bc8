package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// add mixes two audios, both from sample 0, into one that is as long as the longer. The second is scaled to a drawn ratio and
// left so, which makes the mixture their sum. Both are then on the timeline with it. It runs outside training too, with the same
// draw in every epoch. `batch.max_seconds` measures the mixture.
type add struct {
	// From names the audio to scale and add.
	From string `yaml:"from" required:"true"`
	// Onto names the audio that stays as it is.
	Onto string `yaml:"onto"`
	// To names the mixture.
	To string `yaml:"to"`
	// SNR is the mean square of `onto` over that of `from`, each over its own samples, in decibels from -100 to 100:
	// one number, or the lowest and the highest of a uniform draw. If either is silent, nothing is scaled.
	SNR []float64 `yaml:"snr"`

	base, added, mixture Slot
}

func defaultAdd() Stage { return &add{Onto: audioValue, To: "mixture", SNR: []float64{-5, 5}} }

func (s *add) Setup(b *Binder) {
	b.Require(s.From != s.Onto, "from", "is the audio that it is added onto: name another")
	s.base = b.Read("onto", s.Onto, Audio)
	s.mixture = b.WriteAligned(s.To, Audio, s.base)
	// A mixture of a name that is taken must not hide what is added.
	b.Require(s.From != s.To, "to", "would hide what is added: give the mixture another name than %q", s.From)
	s.added = b.editAs("from", s.From, Audio)
	base, added := b.info(s.base), b.info(s.added)
	b.Require(!base.List && !added.List, "from", "adds one audio to another, and takes no list")
	added.aligned, added.shiftedBy = base.aligned, base.shiftedBy
	requireDecibels(b, "snr", s.SNR)
	b.Offer(s.mixture)
	b.TakesChannels()
}

func (s *add) Predict(r *Row, _ Draws) error {
	base, added := s.base.In(r), s.added.In(r)
	switch {
	case base.Rate != added.Rate:
		return fmt.Errorf("%s is at %d Hz, but %s at %d Hz: put resample before the stage that makes %[3]s, or name both in its value", s.Onto, base.Rate, s.From, added.Rate)
	case base.Width != added.Width:
		return fmt.Errorf("%s has %d channels, but %s has %d: choose a channel, or mix them", s.Onto, base.Width, s.From, added.Width)
	}
	s.mixture.In(r).Shape = Shape{Length: max(base.Length, added.Length), Width: base.Width, Rate: base.Rate}
	return nil
}

func (s *add) Apply(r *Row, draw Draws) error {
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	base, added, mixture := s.base.In(r), s.added.In(r), s.mixture.In(r)
	snr := drawDecibels(s.SNR, draw)
	r.Note("SNR", snr)
	if ofBase, ofAdded := meanSquare(base.Floats), meanSquare(added.Floats); ofBase > 0 && ofAdded > 0 {
		scale(added.Floats, math.Sqrt(ofBase/ofAdded)*dsp.Amplitude(-snr))
	}
	clear(mixture.SizeFloats())
	for c := range mixture.Width {
		copy(mixture.Channel(c), base.Channel(c))
		dsp.AddScaled(mixture.Channel(c)[:added.Length], added.Channel(c), 1)
	}
	return nil
}

func meanSquare(samples []float32) float64 {
	return dsp.LevelOf(samples).Energy / float64(max(len(samples), 1))
}

// Mixture returns the index of what the last `add` makes of the value at index, or of such a mixture. It is index itself if there is none.
func (p *Pipeline) Mixture(index int) int {
	for _, s := range p.steps {
		if added, adds := s.Stage.(*add); adds && added.base == Slot(index) {
			index = int(added.mixture)
		}
	}
	return index
}
