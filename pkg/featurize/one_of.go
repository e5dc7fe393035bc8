package featurize

import "github.com/speechfeed/speechfeed/internal/base/strict"

const oneOfName, oneOfStages = "one_of", "stages"

// oneOf runs one of its stages, which it draws for each utterance. They may change audio or features, but make no new value.
type oneOf struct {
	Augments
	// Stages lists the stages to draw from.
	Stages []StageSpec `yaml:"stages" required:"true"`
	// Weights gives each its share of the draws. By default they are equally likely.
	Weights []float64 `yaml:"weights"`

	// choices has the steps of each of Stages.
	choices [][]*step
	total   float64
}

func defaultOneOf() Stage { return &oneOf{} }

func (s *oneOf) Setup(b *Binder) {
	const maxWeight = 1e12
	b.Require(len(s.Stages) > 0, oneOfStages, "list at least one")
	b.Require(s.Weights == nil || len(s.Weights) == len(s.Stages), "weights", "give one for each of the %d stages", len(s.Stages))
	b.step.readsSignal = true
	for i := 0; i < len(s.Stages) && b.err == nil; i++ {
		if len(s.Weights) == i {
			s.Weights = append(s.Weights, 1)
		}
		requireWithin(b, "weights", s.Weights[i], 0, maxWeight)
		steps, err := b.builder.bind(s.Stages[i], b.step, b.runs)
		b.Check(oneOfStages, strict.At(err, i))
		s.choices, s.total = append(s.choices, steps), s.total+s.Weights[i]
	}
	if s.changesShapes() {
		b.DrawsLength()
	}
	b.Require(s.total > 0, "weights", "are all 0: raise one")
}

// changesShapes reports whether any of the stages does.
func (s *oneOf) changesShapes() bool {
	for _, steps := range s.choices {
		for _, inner := range steps {
			if inner.changesShapes() {
				return true
			}
		}
	}
	return false
}

func (s *oneOf) choose(draw Draws) (chosen []*step) {
	left := float64(draw.Float() * s.total) // The conversion forbids a fused operation, which some CPUs lack.
	for i, weight := range s.Weights {
		if weight > 0 && left >= 0 {
			chosen = s.choices[i]
		}
		left -= weight
	}
	return chosen
}

func (s *oneOf) Predict(r *Row, draw Draws) error {
	if !r.Longest || !s.changesShapes() {
		return s.Apply(r, draw)
	}
	var ways []func() error
	for i, steps := range s.choices {
		if s.Weights[i] > 0 {
			ways = append(ways, func() error { return runSteps(r, steps) })
		}
	}
	return predictLongest(r, ways...)
}

func (s *oneOf) Apply(r *Row, draw Draws) error {
	chosen := s.choose(draw)
	if len(chosen) > 0 && r.applying {
		r.NoteName("runs", chosen[0].name)
	}
	return runSteps(r, chosen)
}
