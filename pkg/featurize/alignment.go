package featurize

import "fmt"

// Aligned inputs may differ by so many of the coarser one's frames, or two audios by so many seconds, as framings and codecs treat the ends differently.
const (
	slackFrames  = 2
	slackSeconds = 0.02
)

// An AlignmentCheck compares the durations of the inputs on the timeline that a batch needs. It is safe for concurrent use.
type AlignmentCheck struct {
	pipeline *Pipeline
	inputs   []Slot
}

// AlignmentCheck returns that of the collator's batches.
func (c *Collator) AlignmentCheck() AlignmentCheck {
	check := AlignmentCheck{pipeline: c.pipeline}
	for i, input := range c.pipeline.values[:c.pipeline.inputs] {
		if inputInfo(input.Column).aligned && input.Kind.HasSteps() && c.Uses(i) {
			check.inputs = append(check.inputs, Slot(i))
		}
	}
	return check
}

// Fault says why a row's inputs, in their stored shapes, cannot belong together. It returns "" if they can.
func (c AlignmentCheck) Fault(r *Row) string {
	for i, one := range c.inputs {
		for _, other := range c.inputs[:i] {
			a, b := other.In(r), one.In(r)
			slack := slackSeconds
			if a.Rate == 0 || b.Rate == 0 {
				slack = slackFrames / min(a.StepsPerSecond(), b.StepsPerSecond())
			}
			if max(a.Seconds()-b.Seconds(), b.Seconds()-a.Seconds()) > slack+instant {
				return fmt.Sprintf("its %s lasts %.6g s, but its %s %.6g s: check that they belong together and any rate is right, or give one of them aligned: false",
					c.pipeline.values[other].Name, a.Seconds(), c.pipeline.values[one].Name, b.Seconds())
			}
		}
	}
	return ""
}
