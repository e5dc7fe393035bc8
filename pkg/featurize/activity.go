package featurize

import (
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/example"
)

// activity turns segments into frames that say who speaks: 1 from round(start × rate) up to round(end × rate), and else 0.
// There is a frame for every 1 / `rate` seconds of the audio. Speakers are numbered by their first turn in the row as it is cut so far.
type activity struct {
	// From names the segments.
	From string `yaml:"from" required:"true"`
	// To names the frames, which are delivered as `[B, T, S]`.
	To string `yaml:"to"`
	// Rate is the frames a second.
	Rate float64 `yaml:"rate"`
	// MaxSpeakers is the width of a frame. A row with more speakers is left out and counted.
	MaxSpeakers int `yaml:"max_speakers"`
	// DropLaterSpeakers keeps such a row, without the speakers who come last.
	DropLaterSpeakers bool `yaml:"drop_later_speakers"`

	segments, frames, lead Slot
	tooMany                *Unusable
}

func defaultActivity() Stage { return &activity{To: "speakers", Rate: 100, MaxSpeakers: 4} }

func (s *activity) Setup(b *Binder) {
	const maxSpeakers = 1024
	s.segments = b.Read("from", s.From, Segments)
	lead := b.orAligned(nil, func(value *slotInfo) bool { return value.Kind != Segments })[0]
	s.lead = b.find("from", lead, Audio, Frames, Integers)
	s.frames = b.WriteAligned(s.To, Frames, s.segments)
	b.Offer(s.frames)
	requireWithin(b, "rate", s.Rate, minExcerptSeconds, maxSampleRate)
	requireWithin(b, "max_speakers", s.MaxSpeakers, 1, maxSpeakers)
	movesLead := func(earlier *step) bool { return earlier.movesTime && slices.Contains(earlier.writes, s.lead) }
	switch segments, audio := b.info(s.segments), b.info(s.lead); {
	case b.builder.AnyInputs:
	case !segments.aligned:
		b.Require(!slices.ContainsFunc(b.pipeline.steps, movesLead), "from",
			"%s is off the timeline, so it has not followed the %s through a cut or a change of speed: put activity first, or align it", segments.Name, audio.Name)
	case segments.shiftedBy != audio.shiftedBy:
		b.Check("from", outOfStep(segments, audio))
	}
	s.tooMany = &Unusable{Reason: fmt.Sprintf("with more speakers than activity's max_speakers, %d", s.MaxSpeakers)}
	// Who speaks depends on where a drawn cut falls.
	isDrawn := func(earlier *step) bool {
		_, isWindows := earlier.Stage.(*windows)
		return !isWindows && slices.Contains(earlier.writes, s.segments)
	}
	if !s.DropLaterSpeakers && slices.ContainsFunc(b.pipeline.steps, isDrawn) {
		b.DrawsLength()
	}
}

// speakerNames lists a row's speakers by their first turn.
type speakerNames []string

// eachTurn gives the frames their shape. It visits the turns within the row, until one has a speaker too many and that is an error.
func (s *activity) eachTurn(r *Row, visit func(turn example.Segment, speaker int)) error {
	seconds := s.lead.In(r).Seconds()
	s.frames.In(r).Shape = Shape{Length: example.Steps(seconds+instant, s.Rate), Width: s.MaxSpeakers, FrameRate: s.Rate}
	if r.applying {
		clear(s.frames.In(r).SizeFloats())
	}
	names := ScratchOf[speakerNames](r)
	*names = (*names)[:0]
	for _, turn := range s.segments.In(r).Segments() {
		if turn.End <= max(turn.Start, 0) || turn.Start >= seconds {
			continue
		}
		speaker := slices.Index(*names, turn.Speaker)
		if speaker < 0 && len(*names) < s.MaxSpeakers {
			speaker, *names = len(*names), append(*names, turn.Speaker)
		}
		switch {
		case speaker >= 0:
			visit(turn, speaker)
		case !s.DropLaterSpeakers:
			return s.tooMany
		}
	}
	return nil
}

func (s *activity) Predict(r *Row, _ Draws) error {
	return s.eachTurn(r, func(example.Segment, int) {})
}

func (s *activity) Apply(r *Row, _ Draws) error {
	v := s.frames.In(r)
	// Halves go to even, as in Python. Rounding twice takes off what the cut's subtraction has added.
	frameAt := func(seconds float64) int {
		return int(min(max(math.RoundToEven(math.Round(seconds*s.Rate*1e6)/1e6), 0), float64(v.Length)))
	}
	err := s.eachTurn(r, func(turn example.Segment, speaker int) {
		for frame, end := frameAt(turn.Start), frameAt(turn.End); frame < end; frame++ {
			v.Floats[frame*v.Width+speaker] = 1
		}
	})
	for number, name := range *ScratchOf[speakerNames](r) {
		r.NoteCount(name+" is speaker", number)
	}
	return err
}
