package featurize

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/pkg/example"
)

const minSpeed, maxSpeed = 0.1, 10.0

// speed plays audio faster or slower, so that pitch and tempo change together.
// Without options it draws 0.9, 1 or 1.1. A factor of 1 changes nothing.
// The rest of the timeline follows: floats are interpolated linearly, and integers take the nearest label.
type speed struct {
	// Value names what to change. The default is everything on the timeline.
	Value []string `yaml:"value"`
	// Factors lists equally likely factors.
	Factors []float64 `yaml:"factors"`
	// Range is the lowest and the highest of a uniform factor.
	Range []float64 `yaml:"range"`
	// File has lines of `KEY FACTOR`. Other utterances draw from `factors` or `range`, if one is given.
	File string `yaml:"file"`
	// Filter is torchaudio's short filter, which makes ceil(n / factor) samples, or the long one of SoX, which rounds that, clips, and
	// is several times dearer.
	Filter string `yaml:"filter" choices:"sinc,sox"`
	// Length rounds the number of samples to the nearest, and halves up, whatever the filter.
	Length string `yaml:"length" choices:"round"`
	// KeepLength crops or zero-fills both ends to the old length.
	KeepLength bool `yaml:"keep_length"`
	// KeepText allows a transcript, or its tokens, beside audio that `keep_length` crops. Without it such a job is refused.
	KeepText bool `yaml:"keep_text" digest:"-"`
	// Index names a further field: the place in `factors` of the one that was drawn, from 0. Where the stage does not run
	// it is that of the factor 1, or -1 if that is not listed.
	Index string `yaml:"index"`
	Augments

	timeline *Timeline
	index    integerOutput
	listed   map[string]float64
}

func defaultSpeed() Stage { return &speed{Filter: "sinc"} }

func (s *speed) Setup(b *Binder) {
	s.bindTimeline(b)
	if s.Filter == "sox" {
		s.timeline.filter = dsp.SoX
	}
	s.timeline.roundsSamples = s.Filter == "sox" || s.Length == roundedLength
	if s.Factors == nil && s.Range == nil && s.File == "" {
		s.Factors = []float64{0.9, 1, 1.1}
	}
	b.Require(s.Factors == nil || s.Range == nil, "range", "give factors or range, not both")
	b.Require(s.Factors == nil || len(s.Factors) > 0, "factors", "needs at least one factor")
	b.Require(s.Range == nil || len(s.Range) == 2 && s.Range[0] <= s.Range[1], "range", "must be [lowest, highest]")
	for _, factor := range s.Factors {
		requireWithin(b, "factors", factor, minSpeed, maxSpeed)
	}
	for _, factor := range s.Range {
		requireWithin(b, "range", factor, minSpeed, maxSpeed)
	}
	if s.File != "" {
		s.listed = parseLines(b, "file", s.File, parseSpeeds)
	}
	possible := slices.Concat(s.Factors, s.Range, slices.Collect(maps.Values(s.listed)))
	b.step.changesTempo = slices.ContainsFunc(possible, func(factor float64) bool { return factor != 1 })
	if s.KeepLength && slices.ContainsFunc(possible, func(factor float64) bool { return factor < 1 }) {
		b.cuts(s.KeepText, "remove keep_length")
	}
	if (!s.KeepLength || len(s.timeline.members) > 1) && (len(s.Factors) > 1 || s.Range != nil) {
		b.DrawsLength()
	}
	b.Require(s.Index == "" || s.Factors != nil && s.File == "", "index", "is a place in factors: give those, and neither range nor file")
	s.index = b.writeInteger(s.Index, slices.Index(s.Factors, 1))
}

// bindTimeline leaves out the frames that a stage has made, which would not be those of the faster audio if they were stretched.
func (s *speed) bindTimeline(b *Binder) {
	s.timeline = b.timelineOf(b.orAligned(s.Value, func(value *slotInfo) bool { return !value.framedByStage }))
	b.step.hasFollowers = len(s.Value) == 0
	for slot, value := range b.pipeline.values {
		if len(s.Value) == 0 && value.aligned && value.framedByStage {
			b.step.leftBehind = append(b.step.leftBehind, Slot(slot))
		}
	}
}

func parseSpeeds(path string, data []byte) (map[string]float64, error) {
	speeds := map[string]float64{}
	err := textfile.Lines(path, bytes.NewReader(data), func(number int, line string) error {
		words := strings.Fields(line)
		if len(words) == 0 {
			return nil
		}
		factor, err := strconv.ParseFloat(words[len(words)-1], 64)
		inRange := minSpeed <= factor && factor <= maxSpeed
		if len(words) != 2 || err != nil || !inRange {
			return fmt.Errorf("%s:%d: expected a key and a factor from %g to %g, got %.80q", path, number, minSpeed, maxSpeed, strings.TrimSpace(line))
		}
		if earlier, repeated := speeds[words[0]]; repeated && earlier != factor {
			return fmt.Errorf("%s:%d: %q already has the factor %g: keep one line", path, number, words[0], earlier)
		}
		speeds[words[0]] = factor
		return nil
	})
	return speeds, err
}

// factor returns 0 for an utterance that has none.
func (s *speed) factor(r *Row, draw Draws) float64 {
	switch factor, isListed := s.listed[r.Key]; {
	case isListed:
		return factor
	case r.Longest && s.Factors != nil:
		return slices.Min(s.Factors)
	case r.Longest && s.Range != nil:
		return s.Range[0]
	case s.Factors != nil:
		return s.Factors[draw.Below(len(s.Factors))]
	case s.Range != nil:
		return s.Range[0] + float64((s.Range[1]-s.Range[0])*draw.Float())
	default:
		return 0
	}
}

func (s *speed) Skips(r *Row, draw Draws) bool { return s.factor(r, draw) == 1 }

func (s *speed) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *speed) Apply(r *Row, draw Draws) error {
	factor := s.factor(r, draw)
	if factor == 0 {
		return fmt.Errorf("%s has no line for %q: add one, or give factors or range for such utterances", s.File, r.Key)
	}
	if r.applying {
		r.Note("factor", factor)
		s.index.set(r, slices.Index(s.Factors, factor))
	}
	lead := s.timeline.Lead(r)
	old, seconds, rate := lead.Length, lead.Seconds(), lead.StepsPerSecond()
	s.timeline.Move(r, example.TimeMap{Speed: factor})
	switch margin := float64(max(lead.Length-old, old-lead.Length)/2) / rate; {
	case !s.KeepLength:
	case lead.Length < old:
		s.timeline.Move(r, example.TimeMap{Delay: margin, PadTo: seconds})
	default:
		s.timeline.Move(r, example.TimeMap{Start: margin, Duration: seconds})
	}
	return nil
}
