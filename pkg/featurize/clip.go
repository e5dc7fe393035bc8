package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/pkg/example"
)

const (
	maxClipSamples = 1 << 28
	// clipSlack is how many hops the audio may differ from its frames by, as framings treat the ends differently.
	clipSlack = 8
)

// clip cuts a run of frames, and the samples that belong to them, from a random start. Shorter utterances are left out. The last
// possible start is never drawn, as in the loaders that vocoders were trained with. Outside training rows stay whole, and the
// start is 0. The rest of the timeline follows the cut.
type clip struct {
	// Frames is the clip's length.
	Frames int `yaml:"frames" required:"true"`
	// Hop is the samples that belong to a frame.
	Hop int `yaml:"hop_length"`
	// Audio names the audio to cut. If it is empty, only the features are cut.
	Audio string `yaml:"audio"`
	// Features names the features to cut. If it is empty, only the audio is cut.
	Features string `yaml:"features"`
	// Margin is the samples that the audio has, and keeps, on each side of its hops.
	// It lets features be computed after the cut, for the clip alone.
	Margin int `yaml:"margin"`
	// Start names a new value: the first frame's number.
	Start string `yaml:"start"`
	// KeepText allows a transcript, or its tokens, beside what is left. Without it such a job is refused.
	KeepText bool `yaml:"keep_text" digest:"-"`

	train                  bool
	audio, features, start Slot
	// followers is the rest of the timeline.
	followers Timeline
	tooShort  error
}

func defaultClip() Stage {
	return &clip{Audio: audioValue, Features: featuresValue, Start: "clip_start", Hop: 256}
}

func (s *clip) Setup(b *Binder) {
	b.Require(s.Audio != "" || s.Features != "", "audio", "name the audio, the features or both")
	if s.Audio != "" {
		s.audio = b.editAs("audio", s.Audio, Audio)
	}
	if s.Features != "" {
		s.features = b.editAs("features", s.Features, Frames)
	}
	if b.Training() && b.err == nil && !b.builder.AnyInputs {
		s.bindFollowers(b)
	}
	s.start = b.Write(s.Start, Integers)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	if b.err == nil {
		requireWithin(b, "frames", s.Frames, 1, maxClipSamples/s.Hop)
	}
	requireWithin(b, "margin", s.Margin, 0, maxHop)
	if b.Training() {
		b.LosesSpeech(s.KeepText)
	}
	s.train, s.tooShort = b.Training(), &Unusable{Reason: fmt.Sprintf("shorter than a clip of %d frames", s.Frames)}
}

// bindFollowers takes all on the timeline but the audio and the features, which only the options decide on.
func (s *clip) bindFollowers(b *Binder) {
	p, lead := b.pipeline, b.info(b.step.writes[0])
	for slot := range Slot(len(p.values)) {
		value := &p.values[slot]
		if !lead.aligned || !value.aligned || !p.visible(slot) || b.step.touches(slot) || value.Name == audioValue || value.Name == featuresValue {
			continue
		}
		if s.Margin > 0 || value.shiftedBy != lead.shiftedBy {
			b.Require(!value.supplied && !value.offered, "audio", "%s is on the timeline, but is not padded as the clip is: cut with chunk, or give it aligned: false", value.Name)
			continue
		}
		s.followers.members = append(s.followers.members, member{Slot: b.Edit(value.Name, value.Kind), kind: value.Kind})
	}
	b.shiftsUnlessAll()
}

// frameRate returns the frames a second, if the clip is on the timeline.
func (s *clip) frameRate(r *Row) float64 {
	if s.Audio == "" {
		return s.features.In(r).FrameRate
	}
	return float64(s.audio.In(r).Rate) / float64(s.Hop)
}

// framesOf counts the frames that a clip can be cut from.
func (s *clip) framesOf(r *Row) (int, error) {
	if s.Audio == "" {
		return s.features.In(r).Length, nil
	}
	hops := (s.audio.In(r).Length - 2*s.Margin) / s.Hop
	if s.Features == "" {
		return hops, nil
	}
	frames := s.features.In(r).Length
	if max(frames-hops, hops-frames) > clipSlack {
		return 0, fmt.Errorf("%s has %d frames, but %s has %d hops of %d samples: set hop_length to that of the frames",
			s.Features, frames, s.Audio, hops, s.Hop)
	}
	return min(frames, hops), nil
}

func (s *clip) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *clip) Apply(r *Row, draw Draws) error {
	start := s.start.In(r)
	start.Shape = Shape{Length: 1, Width: 1}
	start.SizeInts()[0] = 0
	frames, err := s.framesOf(r)
	if err != nil || !s.train {
		return err
	}
	rate := s.frameRate(r)
	if s.followers.members != nil {
		frames = int(min(float64(frames), (s.followers.Seconds(r)+instant)*rate))
	}
	if frames < s.Frames {
		return s.tooShort
	}
	first := draw.Below(frames - s.Frames)
	if r.applying && frames > s.Frames {
		r.NoteSpan("frames", first, first+s.Frames)
	}
	start.Ints[0] = int64(first)
	if s.Audio != "" {
		member{Slot: s.audio, kind: Audio}.keep(r, Span{Start: first * s.Hop, Length: s.Frames*s.Hop + 2*s.Margin})
	}
	if s.Features != "" {
		member{Slot: s.features, kind: Frames}.keep(r, Span{Start: first, Length: s.Frames})
	}
	s.followers.Move(r, example.TimeMap{Start: float64(first) / rate, Duration: float64(s.Frames) / rate})
	return nil
}
