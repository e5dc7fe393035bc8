package featurize

import (
	"math"
	"slices"
	"sync"
)

const (
	minChunkSeconds, maxChunkSeconds = 0.001, 86400.0
	// wastefulRatio is from how many chunks on a recording should not be decoded whole for one of them.
	wastefulRatio = 10
)

// chunk keeps a stretch of a long recording, from a start that is drawn anew in each
// epoch. Shorter recordings stay whole. Outside training it keeps the middle.
// As the first stage on its audio, it has only that stretch read and decoded.
type chunk struct {
	// Value names the audio to cut.
	Value string `yaml:"value"`
	// Seconds is the length of a chunk.
	Seconds float64 `yaml:"seconds" required:"true"`
	// WholeInEval leaves recordings whole outside training.
	WholeInEval bool `yaml:"whole_in_eval"`
	// KeepText says that an utterance's text holds for any part of it, as a label does.
	// Without it, a job that cuts chunks and delivers text or tokens is refused.
	KeepText bool `yaml:"keep_text"`

	audio Slot
	train bool
	// first says that the audio is an input, which no earlier stage reads.
	first       bool
	warnOfWaste func()
}

func defaultChunk() Stage { return &chunk{Value: audioValue} }

func (s *chunk) Setup(b *Binder) {
	s.audio, s.train = b.Edit(s.Value, Audio), b.train
	b.keepsSamples()
	b.cuts(s.KeepText, "list segments with their own transcripts")
	if s.WholeInEval {
		b.augments()
	}
	b.Require(s.Seconds != 0, "seconds", "give the length of a chunk")
	requireWithin(b, "seconds", s.Seconds, minChunkSeconds, maxChunkSeconds)
	s.first = !slices.ContainsFunc(b.pipeline.steps, func(earlier *step) bool {
		return slices.Contains(earlier.reads, s.audio) || slices.Contains(earlier.writes, s.audio)
	})
	s.warnOfWaste = sync.OnceFunc(func() {
		b.Warn("it follows other stages, so long recordings are decoded whole: put it first to read only the chunk")
	})
}

func (s *chunk) lengthIn(v *Value) int {
	return min(v.Length, max(1, int(math.Round(s.Seconds*float64(v.Rate)))))
}

func (s *chunk) spanIn(v *Value, draw Draws) Span {
	length := s.lengthIn(v)
	if s.train {
		return Span{draw.Between(0, v.Length-length), length}
	}
	return Span{(v.Length - length) / 2, length}
}

func (s *chunk) Predict(r *Row, _ Draws) error {
	v := s.audio.In(r)
	length := s.lengthIn(v)
	if !s.first && v.Length > wastefulRatio*length {
		s.warnOfWaste()
	}
	v.Length = length
	return nil
}

func (s *chunk) Apply(r *Row, draw Draws) error {
	v := s.audio.In(r)
	span := s.spanIn(v, draw)
	r.drewSpan("samples", span.Start, span.Start+span.Length)
	v.Length = span.Length
	// If the caller has read only the chunk, it is in place already. See Pipeline.Needs.
	if len(v.Floats) > span.Length {
		keepFrom(v, span.Start)
	}
	return nil
}

// Needs returns the part of an input that the stages use, given its shape as it is before
// [Pipeline.Predict]. For [Pipeline.Apply] the input keeps that shape, but its Floats may hold only this part.
func (p *Pipeline) Needs(r *Row, input int) Span {
	v := &r.Values[input]
	for _, s := range p.signalSteps {
		if c, cuts := s.Stage.(*chunk); cuts && c.first && c.audio == Slot(input) {
			return c.spanIn(v, r.draws().Fork(s.drawKey))
		}
	}
	return Span{Length: v.Length}
}
