package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// chunkDraws is how many excerpts are tried under min_lufs. If all are too quiet, the first is kept.
const chunkDraws = 8

// chunk keeps a stretch of everything on the timeline, from a start that is drawn anew in each epoch. Outside training
// it keeps the middle. A shorter row stays as long as its shortest value. Only that stretch is read and decoded,
// unless another stage than `resample` comes first.
type chunk struct {
	excerpt
	// WholeInEval leaves recordings whole outside training.
	WholeInEval bool `yaml:"whole_in_eval"`
	// MinLUFS draws again, up to 8 times, while the audio of the chunk is no louder than this. It applies in training.
	MinLUFS *float64 `yaml:"min_lufs"`
	// PerSeconds gives a training epoch a chunk for every so many stored seconds of a recording, rounded, and at least one.
	PerSeconds float64 `yaml:"per_seconds"`

	train  bool
	meters dsp.Cache[int, *dsp.LoudnessMeter]
}

func defaultChunk() Stage { return &chunk{} }

func (s *chunk) Setup(b *Binder) {
	s.train = b.Training()
	if s.WholeInEval {
		b.step.augments, b.runs = true, b.runs && s.train
	}
	s.bind(b)
	lead := b.info(s.timeline.members[0].Slot)
	if s.MinLUFS != nil {
		requireWithin(b, "min_lufs", *s.MinLUFS, minLUFS, maxLUFS)
		b.Require(lead.Kind == Audio && !lead.List || b.builder.AnyInputs, "min_lufs", "measures one audio, but %q is none", lead.Name)
		b.pipeline.redraws = b.pipeline.redraws || s.train
	}
	if s.PerSeconds != 0 {
		requireWithin(b, "per_seconds", s.PerSeconds, minExcerptSeconds, maxExcerptSeconds)
		isStored := int(s.timeline.members[0].Slot) < b.pipeline.inputs && !lead.List
		b.Require(isStored || b.builder.AnyInputs, "per_seconds", "counts the stored seconds of one column, but %q is none", lead.Name)
		if s.train {
			b.splits("per_seconds")
		}
	}
}

func (s *chunk) pieces(r *Row, _ []*step) int {
	return int(math.Round(s.timeline.Lead(r).Seconds() / s.PerSeconds))
}

func (s *chunk) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *chunk) Apply(r *Row, draw Draws) error {
	edges := s.timeline.Edges(r)
	if s.train {
		edges = s.timeline.DrawnEdges(r)
	}
	last := s.timeline.LastStart(r, s.duration(r), edges)
	edge := last / 2
	if s.train {
		if s.MinLUFS != nil && r.Redraws%chunkDraws > 0 {
			draw = draw.Fork(uint64(r.Redraws))
		}
		edge = draw.Between(0, last)
	}
	if err := s.cut(r, float64(edge)/edges); err != nil {
		return err
	}
	if r.applying && s.train && s.MinLUFS != nil && last > 0 && r.Redraws < chunkDraws && s.isQuiet(r) {
		return ErrRedraw
	}
	return nil
}

func (s *chunk) isQuiet(r *Row) bool {
	audio := s.timeline.Lead(r)
	lufs, _ := loudnessOf(r, audio, s.meters.Get(audio.Rate, dsp.NewLoudnessMeter))
	return lufs <= *s.MinLUFS
}
