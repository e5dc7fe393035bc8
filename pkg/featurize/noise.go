package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// noise adds a recording from a corpus at a drawn signal-to-noise ratio. A longer
// recording is cut at a drawn offset, and a shorter one is looped from a drawn offset.
type noise struct {
	// Value names the audio to change.
	Value string `yaml:"value"`
	// Data names the noises as a job names its data: a folder, a manifest, or a list of them.
	// Each recording is equally likely, unless weights give the entries' shares of the draws.
	Data []any `yaml:"data" required:"true"`
	// SNR is the audio's energy over that of the added noise, in decibels from -100 to 100:
	// one number, or the lowest and the highest of a uniform draw.
	SNR []float64 `yaml:"snr"`
	// Probability is the chance that an utterance gets noise.
	Probability float64 `yaml:"probability"`
	// PreventClipping scales the mixture down if its peak is over 1, which keeps the ratio.
	PreventClipping bool `yaml:"prevent_clipping"`

	audio Slot
	corpusBinding
}

func defaultNoise() Stage {
	return &noise{Value: audioValue, SNR: []float64{10, 20}, Probability: 1, PreventClipping: true}
}

func (s *noise) Setup(b *Binder) {
	b.augments()
	s.audio = b.Edit(s.Value, Audio)
	s.bindCorpus(b, s.Data, 0)
	requireDecibels(b, "snr", s.SNR)
	requireWithin(b, "probability", s.Probability, 0, 1)
}

func (s *noise) Skips(_ *Row, draw Draws) bool { return isLeftAlone(s.Probability, draw) }

// samplesCovering returns how many of the recording's samples last as long as the audio.
func samplesCovering(rec *Recording, v *Value) int { return (v.Length*rec.Rate + v.Rate - 1) / v.Rate }

func (s *noise) Predict(r *Row, draw Draws) error {
	rec, v := &r.Recordings[s.index], s.audio.In(r)
	rec.Needed = Span{Length: rec.Length}
	if length := samplesCovering(rec, v); rec.Length > length {
		draw = draw.Fork(offsetDraw)
		rec.Needed = Span{draw.Between(0, rec.Length-length), length}
	}
	return rec.checkRate(v.Rate)
}

func (s *noise) Apply(r *Row, draw Draws) error {
	rec, v := s.recordingIn(r), s.audio.In(r)
	if rec == nil {
		return nil
	}
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	added, snr := fitNoise(r, rec, v, draw.Fork(offsetDraw)), drawDecibels(s.SNR, draw)
	r.drew("SNR", snr)
	ofAudio, ofNoise := dsp.LevelOf(v.Floats), dsp.LevelOf(added)
	if ofAudio.Energy == 0 || ofNoise.Energy == 0 {
		rec.skipForSilence(r)
		return nil
	}
	factor := float32(math.Sqrt(ofAudio.Energy/ofNoise.Energy) * dsp.Amplitude(-snr))
	dsp.AddScaled(v.Floats, added, factor)
	if s.PreventClipping && ofAudio.Peak+float32(factor*ofNoise.Peak) > 1 {
		amplify(r, v.Floats, dsp.LevelOf(v.Floats).Peak, 1, true)
	}
	return nil
}

// fitNoise returns as much noise as there is audio, at the audio's rate.
func fitNoise(r *Row, rec *Recording, v *Value, draw Draws) []float32 {
	if rec.Length >= samplesCovering(rec, v) {
		r.drewSpan("its samples", rec.Needed.Start, rec.Needed.Start+rec.Needed.Length)
		return rec.samplesAt(r, v.Rate, v.Length)[:v.Length]
	}
	once, s := rec.samplesAt(r, v.Rate, 0), ScratchOf[recordingScratch](r)
	offset := draw.Below(len(once))
	r.drewCount("looped from sample", offset)
	s.looped = resize(s.looped, v.Length)
	done := copy(s.looped, once[offset:])
	done += copy(s.looped[done:], once[:offset])
	for done < v.Length {
		done += copy(s.looped[done:], s.looped[:done])
	}
	return s.looped
}
