package featurize

import (
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// noise adds a recording from a corpus at a drawn signal-to-noise ratio. By default a longer recording is cut at a drawn
// offset, and a shorter one is looped from a drawn offset. With `fill: next` and `offset: start` it is Lhotse's CutMix.
type noise struct {
	KeepsShape
	// Value names the audio to change. The default is `audio`, and the guard then scales every audio on the timeline. It may
	// name a filter bank's natural logarithms instead, such as `features`: the energies of the noises' stored features are then added.
	Value string `yaml:"value"`
	// Data names the noises as a job names its data: a folder, a manifest, or a list of them.
	// Each recording is equally likely, unless weights give the entries' shares of the draws.
	Data []any `yaml:"data" required:"true"`
	// SNR is the audio's energy over that of the added noise, in decibels from -100 to 100:
	// one number, or the lowest and the highest of a uniform draw.
	SNR []float64 `yaml:"snr"`
	// Fill says what follows a recording that is too short: itself again, or the `next` drawn one, until at
	// most 0.05 s is left. Each of those is scaled to the same ratio by itself.
	Fill string `yaml:"fill" choices:"loop,next"`
	// Offset says where in a recording the noise begins.
	Offset string `yaml:"offset" choices:"random,start"`
	// PreventClipping scales a mixture of audio down if its peak is over 1, which keeps the ratio.
	PreventClipping bool `yaml:"prevent_clipping"`
	Augments

	// values starts with the one that is changed. Any others are audio that the guard scales with it.
	values     []Slot
	inFeatures bool
	corpusBinding
}

func defaultNoise() Stage {
	return &noise{SNR: []float64{10, 20}, Fill: "loop", Offset: "random", PreventClipping: true}
}

func (s *noise) Setup(b *Binder) {
	s.inFeatures = s.Value != "" && b.info(b.find("value", s.Value, Audio, Frames)).Kind == Frames
	if s.inFeatures {
		s.values, b.step.forksDraws = []Slot{b.Edit(s.Value, Frames)}, true
	} else {
		s.values = b.guardedAudios(s.Value, s.PreventClipping)
	}
	s.bindCorpus(b, s.Data, 0)
	s.corpus.OfFeatures, s.corpus.EndToEnd = s.inFeatures, s.Fill == "next"
	requireDecibels(b, "snr", s.SNR)
}

func (s *noise) Predict(r *Row, draw Draws) error {
	first, v := &r.Recordings[s.index], s.values[0].In(r)
	if s.inFeatures && v.FrameRate == 0 {
		return fmt.Errorf("%s has no frame rate, so noise cannot be laid over it: read Lhotse's cuts, or give its column a rate", s.Value)
	}
	first.ToCover = max(first.ToCover, v.Seconds())
	for p := range s.placements(r, v, draw) {
		if err := p.rec.checkFits(v); err != nil {
			return err
		}
		p.rec.Needed = s.needed(p)
	}
	return nil
}

func (s *noise) Apply(r *Row, draw Draws) error {
	if s.inFeatures {
		s.addToFeatures(r, draw)
	} else {
		s.addToAudio(r, draw)
	}
	return nil
}

func (s *noise) addToAudio(r *Row, draw Draws) {
	v, snr := s.values[0].In(r), drawDecibels(s.SNR, draw)
	ofAudio := dsp.LevelOf(v.Floats)
	var addedPeak float32
	for p := range s.placements(r, v, draw) {
		if !p.rec.isThere(r) {
			continue
		}
		added := s.numbersOf(r, p, v, draw)
		r.Note("SNR", snr)
		ofNoise := dsp.LevelOf(added)
		if ofAudio.Energy == 0 || ofNoise.Energy == 0 {
			r.Recordings[s.index].skipForSilence(r)
			continue
		}
		// The ratio is that of the mean squares, each over its own samples.
		share := float64(p.covered.Length) / float64(v.Length)
		factor := float32(math.Sqrt(ofAudio.Energy/float64(v.Width)/ofNoise.Energy*share) * dsp.Amplitude(-snr))
		for c := range v.Width {
			dsp.AddScaled(v.Channel(c)[p.covered.Start:], added, factor)
		}
		addedPeak = max(addedPeak, factor*ofNoise.Peak)
	}
	if s.PreventClipping && addedPeak > 0 && ofAudio.Peak+addedPeak > 1 {
		scaleAll(r, s.values[1:], amplify(r, v.Floats, dsp.LevelOf(v.Floats).Peak, 1, true))
	}
}

// addToFeatures adds energies as Lhotse does. Its ratio is that of their sums, so a short noise is added the louder.
func (s *noise) addToFeatures(r *Row, draw Draws) {
	v, snr, scratch := s.values[0].In(r), drawDecibels(s.SNR, draw), ScratchOf[recordingScratch](r)
	var ofFeatures float64
	holdsEnergies := false
	for p := range s.placements(r, v, draw) {
		if !p.rec.isThere(r) {
			continue
		}
		if !holdsEnergies {
			dsp.Exp(v.Floats, v.Floats)
			ofFeatures, holdsEnergies = dsp.Sum(v.Floats), true
		}
		added := s.numbersOf(r, p, v, draw)
		r.Note("SNR", snr)
		scratch.energies = resize(scratch.energies, len(added))
		dsp.Exp(scratch.energies, added)
		factor := min(dsp.EnergyGain(dsp.Sum(scratch.energies), ofFeatures, snr), math.MaxFloat32)
		dsp.AddScaled(v.Floats[p.covered.Start*v.Width:], scratch.energies, float32(factor))
	}
	if holdsEnergies {
		dsp.Log(v.Floats, dsp.LeastEnergy)
	}
}
