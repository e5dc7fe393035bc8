package featurize

import "fmt"

const (
	maxClipSamples = 1 << 28
	// clipSlack is how many hops the audio may differ from its frames by, as framings treat the ends differently.
	clipSlack = 8
)

// clip cuts a run of frames, and the samples that belong to them, from a random start. Shorter utterances are left out. The last
// possible start is never drawn, as in the loaders that vocoders were trained with. Outside training rows stay whole, and the
// start is 0.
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
	tooShort               error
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
	s.start = b.Write(s.Start, Integers)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	if b.err == nil {
		requireWithin(b, "frames", s.Frames, 1, maxClipSamples/s.Hop)
	}
	requireWithin(b, "margin", s.Margin, 0, maxHop)
	if b.train {
		b.cuts(s.KeepText, "list segments with their own transcripts")
	}
	s.train, s.tooShort = b.train, &Unusable{Reason: fmt.Sprintf("shorter than a clip of %d frames", s.Frames)}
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

func (s *clip) Predict(r *Row, _ Draws) error {
	s.start.In(r).Shape = Shape{Length: 1, Width: 1}
	frames, err := s.framesOf(r)
	if err != nil || !s.train {
		return err
	}
	if frames < s.Frames {
		return s.tooShort
	}
	if s.Audio != "" {
		s.audio.In(r).Length = s.Frames*s.Hop + 2*s.Margin
	}
	if s.Features != "" {
		s.features.In(r).Length = s.Frames
	}
	return nil
}

func (s *clip) Apply(r *Row, draw Draws) error {
	first := 0
	if frames, _ := s.framesOf(r); s.train && frames > s.Frames { // predict reports the error.
		first = draw.Below(frames - s.Frames)
		r.drewSpan("frames", first, first+s.Frames)
	}
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	s.start.In(r).SizeInts()[0] = int64(first)
	if s.train && s.Audio != "" {
		keepFrom(s.audio.In(r), first*s.Hop)
	}
	if s.train && s.Features != "" {
		keepFrom(s.features.In(r), first)
	}
	return nil
}

// keepFrom keeps as many steps as the value's shape has, from the given one on.
func keepFrom(v *Value, step int) {
	v.Floats = v.Floats[:copy(v.Floats, v.Floats[step*v.Width:][:v.Length*v.Width])]
}
