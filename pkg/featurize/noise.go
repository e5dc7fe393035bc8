package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// noise adds a recording from a corpus at a drawn signal-to-noise ratio. A longer
// recording is cut at a drawn offset, and a shorter one is looped from a drawn offset.
type noise struct {
	KeepsShape
	// Value names the audio to change. The default is `audio`, and the guard then scales every audio on the timeline.
	Value string `yaml:"value"`
	// Data names the noises as a job names its data: a folder, a manifest, or a list of them.
	// Each recording is equally likely, unless weights give the entries' shares of the draws.
	Data []any `yaml:"data" required:"true"`
	// SNR is the audio's energy over that of the added noise, in decibels from -100 to 100:
	// one number, or the lowest and the highest of a uniform draw.
	SNR []float64 `yaml:"snr"`
	// PreventClipping scales the mixture down if its peak is over 1, which keeps the ratio.
	PreventClipping bool `yaml:"prevent_clipping"`
	Augments

	audios []Slot
	corpusBinding
}

func defaultNoise() Stage { return &noise{SNR: []float64{10, 20}, PreventClipping: true} }

func (s *noise) Setup(b *Binder) {
	s.audios = b.guardedAudios(s.Value, s.PreventClipping)
	s.bindCorpus(b, s.Data, 0)
	requireDecibels(b, "snr", s.SNR)
}

// samplesCovering returns how many of the recording's samples last as long as the audio.
func samplesCovering(rec *Recording, v *Value) int { return (v.Length*rec.Rate + v.Rate - 1) / v.Rate }

// noiseSpan returns the part of the recording that is added to the audio.
func noiseSpan(rec *Recording, v *Value, draw Draws) Span {
	if length := samplesCovering(rec, v); rec.Length > length {
		draw = draw.Fork(offsetDraw)
		return Span{draw.Between(0, rec.Length-length), length}
	}
	return Span{Length: rec.Length}
}

func (s *noise) Predict(r *Row, draw Draws) error {
	rec, v := &r.Recordings[s.index], s.audios[0].In(r)
	rec.Needed = s.needed(rec, noiseSpan(rec, v, draw))
	return rec.checkRate(v.Rate)
}

// needed returns what is read of the recording for a span. Each item of a list has a span of its own, so for those it is all.
func (s *noise) needed(rec *Recording, span Span) Span {
	if s.step.lists != nil {
		return Span{Length: rec.Length}
	}
	return span
}

func (s *noise) Apply(r *Row, draw Draws) error {
	rec, v := s.recordingIn(r), s.audios[0].In(r)
	if rec == nil {
		return nil
	}
	added, snr := s.fit(r, rec, v, draw), drawDecibels(s.SNR, draw)
	r.Note("SNR", snr)
	ofAudio, ofNoise := dsp.LevelOf(v.Floats), dsp.LevelOf(added)
	if ofAudio.Energy == 0 || ofNoise.Energy == 0 {
		rec.skipForSilence(r)
		return nil
	}
	factor := float32(math.Sqrt(ofAudio.Energy/float64(v.Width)/ofNoise.Energy) * dsp.Amplitude(-snr))
	for c := range v.Width {
		dsp.AddScaled(v.Channel(c), added, factor)
	}
	if s.PreventClipping && ofAudio.Peak+float32(factor*ofNoise.Peak) > 1 {
		scaleAll(r, s.audios[1:], amplify(r, v.Floats, dsp.LevelOf(v.Floats).Peak, 1, true))
	}
	return nil
}

// fit returns as much noise as one channel has audio, at the audio's rate.
func (s *noise) fit(r *Row, rec *Recording, v *Value, draw Draws) []float32 {
	span := noiseSpan(rec, v, draw)
	samples := rec.Samples[span.Start-s.needed(rec, span).Start:][:span.Length]
	if rec.Length >= samplesCovering(rec, v) {
		r.NoteSpan("its samples", span.Start, span.Start+span.Length)
		return rec.samplesAt(r, samples, v.Rate, v.Length)[:v.Length]
	}
	once, scratch := rec.samplesAt(r, samples, v.Rate, 0), ScratchOf[recordingScratch](r)
	draw = draw.Fork(offsetDraw)
	offset := draw.Below(len(once))
	r.NoteCount("looped from sample", offset)
	scratch.looped = resize(scratch.looped, v.Length)
	loop(scratch.looped, once, offset)
	return scratch.looped
}

// loop fills out with samples over and over, from an offset into them on.
func loop(out, samples []float32, offset int) {
	done := copy(out, samples[offset:])
	done += copy(out[done:], samples[:offset])
	for 0 < done && done < len(out) {
		done += copy(out[done:], out[:done])
	}
}
