package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

const minLUFS, maxLUFS = -70.0, 0.0

// loudness scales audio to an integrated loudness by ITU-R BS.1770, as pyloudnorm measures it. Nothing is clipped or limited.
// Audio that is silent by the standard's gate stays as it is, and audio under 0.4 s is left out.
type loudness struct {
	// Value names the audios to change, all by the factor that the first one needs. The default is every audio on the timeline.
	Value []string `yaml:"value"`
	// LUFS is the loudness afterwards.
	LUFS float64 `yaml:"lufs"`

	audios []Slot
	meters dsp.Cache[int, *dsp.LoudnessMeter]
}

var errTooShortForLoudness = &Unusable{Reason: "shorter than the 0.4 s that loudness is measured over"}

func defaultLoudness() Stage { return &loudness{LUFS: -23} }

func (s *loudness) Setup(b *Binder) {
	s.audios = b.Audios(s.Value)
	requireWithin(b, "lufs", s.LUFS, minLUFS, maxLUFS)
}

func (s *loudness) Predict(r *Row, _ Draws) error {
	if audio := s.audios[0].In(r); s.meters.Get(audio.Rate, dsp.NewLoudnessMeter).TooShort(audio.Length) {
		return errTooShortForLoudness
	}
	return nil
}

func (s *loudness) Apply(r *Row, _ Draws) error {
	audio := s.audios[0].In(r)
	lufs, heard := loudnessOf(r, audio, s.meters.Get(audio.Rate, dsp.NewLoudnessMeter))
	if !heard {
		r.NoteName("leaves", "it as it is: it is silent")
		return nil
	}
	r.Note("LUFS before", lufs)
	scaleAll(r, s.audios, dsp.Amplitude(s.LUFS-lufs))
	return nil
}

// meterScratch holds the channels that a meter is given.
type meterScratch struct {
	channels [][]float32
	repeated []float32
}

// loudnessOf returns minus infinity and false for silence. Audio that is too short for the meter is measured as if it repeated.
func loudnessOf(r *Row, audio *Value, meter *dsp.LoudnessMeter) (lufs float64, heard bool) {
	s := ScratchOf[meterScratch](r)
	samples := audio.Floats
	if meter.TooShort(audio.Length) {
		s.repeated = resize(s.repeated, (audio.Rate/2+1)*audio.Width)
		samples = s.repeated
		for c := range audio.Width {
			loop(channelOf(samples, c, audio.Width), audio.Channel(c), 0)
		}
	}
	s.channels = s.channels[:0]
	for c := range audio.Width {
		s.channels = append(s.channels, channelOf(samples, c, audio.Width))
	}
	lufs, heard = meter.Measure(s.channels...)
	if !heard {
		lufs = math.Inf(-1)
	}
	return lufs, heard
}
