package featurize

import (
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

const maxResponseSeconds = 10

// reverb convolves audio with a room's impulse response from a corpus. The response's
// largest sample is taken for the direct path, so length, onset and energy stay as they were.
type reverb struct {
	KeepsShape
	// Value names the audio to change. The default is `audio`, and the guard then scales every audio on the timeline.
	Value string `yaml:"value"`
	// Data names the impulse responses, of at most 10 s each, as a job names its data: a folder, a manifest, or a list of them.
	// Each response is equally likely, unless weights give the entries' shares of the draws.
	Data []any `yaml:"data" required:"true"`
	// PreventClipping scales the result down if its peak is over 1.
	PreventClipping bool `yaml:"prevent_clipping"`
	Augments

	audios []Slot
	corpusBinding
}

func defaultReverb() Stage { return &reverb{PreventClipping: true} }

func (s *reverb) Setup(b *Binder) {
	s.audios = b.guardedAudios(s.Value, s.PreventClipping)
	s.bindCorpus(b, s.Data, maxResponseSeconds)
}

func (s *reverb) Predict(r *Row, _ Draws) error {
	rec, rate := &r.Recordings[s.index], s.audios[0].In(r).Rate
	rec.Needed = Span{Length: rec.Length}
	if rec.Length*rate > dsp.MaxTaps*rec.Rate {
		return fmt.Errorf("at %d Hz, %s is over the limit of %d samples in a response: cut it", rate, rec.Name, dsp.MaxTaps)
	}
	return rec.checkFits(s.audios[0].In(r))
}

func (s *reverb) Apply(r *Row, _ Draws) error {
	rec, v := &r.Recordings[s.index], s.audios[0].In(r)
	if !rec.isThere(r) {
		return nil
	}
	taps := rec.samplesAt(r, rec.Samples, v.Rate, 0)
	ofTaps, before := dsp.LevelOf(taps), dsp.LevelOf(v.Floats)
	if ofTaps.Energy == 0 || before.Energy == 0 {
		rec.skipForSilence(r)
		return nil
	}
	direct := slices.IndexFunc(taps, func(tap float32) bool { return tap == ofTaps.Peak || tap == -ofTaps.Peak })
	r.NoteCount("direct path at sample", direct)
	dry, wet := v.Rewrite(v.Length)
	for c := range v.Width {
		dsp.Convolve(v.Channel(c), channelOf(dry, c, v.Width), taps, direct)
	}
	after := dsp.LevelOf(wet)
	if after.Energy == 0 {
		copy(wet, dry)
		rec.skipForSilence(r)
		return nil
	}
	restoring := math.Sqrt(before.Energy / after.Energy)
	scaleAll(r, s.audios[1:], amplify(r, wet, after.Peak, restoring, s.PreventClipping)/restoring)
	return nil
}
