package featurize

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// maxFloat16 is the largest finite number of that type.
const maxFloat16 = 65504

// overflowsFloat16 reports whether a finite number is too large for that type.
func overflowsFloat16(x float64) bool { return math.Abs(x) > maxFloat16 && !math.IsInf(x, 0) }

// CheckStages refuses stages and fields that are each sound, but together can only deliver
// something wrong. Call it before any row is predicted: where only some rows would be wrong,
// it has [Pipeline.Predict] refuse those.
func (c *Collator) CheckStages() error {
	return cmp.Or(c.checkIdleStages(), c.checkCuts(), c.checkCrops(), c.checkTimestamps(), c.checkDecoderInputs(), c.checkFloat16())
}

// reached returns the values that hold something of what a step wrote, once all stages have run.
// stops, unless nil, picks later steps that wipe out its effect.
// A value that was made from one of them before that step is not among them.
func (p *Pipeline) reached(from *step, stops func(*step) bool) []Slot {
	return spread(from.writes, p.steps[slices.Index(p.steps, from)+1:], stops)
}

// spread follows values through steps. What a step that stops has written no longer counts.
func spread(values []Slot, steps []*step, stops func(*step) bool) []Slot {
	values = slices.Clone(values)
	held := func(value Slot) bool { return slices.Contains(values, value) }
	for _, s := range steps {
		switch {
		case stops != nil && stops(s):
			values = slices.DeleteFunc(values, func(value Slot) bool { return slices.Contains(s.writes, value) })
		case slices.ContainsFunc(s.reads, func(read Slot) bool { return held(read) && !slices.Contains(s.measures, read) }):
			for _, written := range s.writes {
				if !slices.Contains(s.reads, written) {
					values = append(values, written)
				}
			}
		}
	}
	return values
}

// fieldOf returns the first field that is made from one of the values, or nil.
func (c *Collator) fieldOf(values []Slot) *field {
	for _, f := range slices.Concat(c.strings, c.tensors) {
		if slices.Contains(values, f.value) {
			return &f
		}
	}
	return nil
}

// checkIdleStages finds a stage whose work is lost. That no field delivers its result is not enough:
// a filter or a budget may measure it, and Only may leave its field out on purpose.
func (c *Collator) checkIdleStages() error {
	p := c.pipeline
	for i, s := range p.steps {
		if err := c.checkTooLate(s, p.steps[:i]); err != nil {
			return err
		}
		reached, written := p.reached(s, nil), p.values[s.writes[0]]
		switch {
		case c.fieldOf(reached) != nil:
		case !slices.ContainsFunc(reached, p.visible):
			return fmt.Errorf("the stage %s changes no field, as a later stage replaces the %s: remove one of them, or give one another name with to",
				s.name, written.Name)
		case s.augments && !c.listsAny(reached):
			return fmt.Errorf("the stage %s changes no field, as none is made from the %s: deliver that, or remove the stage", s.name, written.Name)
		}
	}
	return nil
}

func (c *Collator) listsAny(values []Slot) bool {
	return slices.ContainsFunc(values, func(value Slot) bool { return slices.Contains(c.listed, value) })
}

const tooLate = "the stage %s comes too late to change any field, as "

// checkTooLate refuses a stage that changes audio only after what is delivered has been made from it.
func (c *Collator) checkTooLate(s *step, earlier []*step) error {
	p := c.pipeline
	own, later := s.writes, p.steps[len(earlier)+1:]
	if s.hasFollowers {
		own = own[:1]
	}
	reached, written := spread(own, later, nil), p.values[s.writes[0]]
	// Audio under a name of its own, which a field lists, is a branch that Only has left out.
	isBranch := c.listsAny(reached) && written.Name != audioValue
	makesFrames := slices.ContainsFunc(reached, func(value Slot) bool { return p.values[value].Kind == Frames })
	if written.Kind == Audio && s.reads != nil && c.fieldOf(reached) == nil && !isBranch && !makesFrames {
		if err := c.checkMadeBefore(s, earlier); err != nil {
			return err
		}
	}
	if f := c.fieldOf(spread(s.leftBehind, later, nil)); f != nil && s.changesTempo {
		return fmt.Errorf("the stage %s changes the tempo, but not that of the field %s, whose frames are made before it: put it first", s.name, f.Name)
	}
	return nil
}

// checkMadeBefore refuses an idle audio stage if what is delivered was made before it, by an earlier stage or when the data was stored.
func (c *Collator) checkMadeBefore(idle *step, earlier []*step) error {
	p := c.pipeline
	for _, s := range earlier {
		if s.derivesFrom(idle.reads[0]) && c.fieldOf(p.reached(s, nil)) != nil {
			return fmt.Errorf(tooLate+"%s has already read the %s: put it before %[2]s, or remove it", idle.name, s.name, p.values[idle.reads[0]].Name)
		}
	}
	for i, input := range p.values[:p.inputs] {
		if input.Kind == Frames && input.Axes == 0 && c.Delivers(i) {
			return fmt.Errorf(tooLate+"the data has stored %s: make them anew after it, with a stage such as fbank, or remove it", idle.name, input.Name)
		}
	}
	return nil
}

// checkTimestamps refuses times in a text that the audio no longer keeps.
func (c *Collator) checkTimestamps() error {
	delivered := func(s *step) bool { return c.fieldOf(c.pipeline.reached(s, nil)) != nil }
	if !slices.ContainsFunc(c.pipeline.steps, func(s *step) bool { return s.holdsTimes && delivered(s) }) {
		return nil
	}
	for _, s := range c.pipeline.steps {
		if s.changesTempo && delivered(s) {
			return fmt.Errorf("the stage %s moves the speech away from the times in its text, which whisper's timestamps: true delivers: "+
				"remove the stage, or train on texts without times", s.name)
		}
	}
	return nil
}

// checkFloat16 refuses a field that would be full of infinities.
func (c *Collator) checkFloat16() error {
	for _, s := range c.pipeline.steps {
		if s.pastFloat16 == "" {
			continue
		}
		large := c.pipeline.reached(s, func(later *step) bool { return later.normalizes })
		for _, f := range c.tensors {
			if f.Type == "float16" && slices.Contains(large, f.value) {
				return fmt.Errorf("the field %s is float16, which ends at %d, but the stage %s makes larger numbers with %s: deliver bfloat16 or float32",
					f.Name, maxFloat16, s.name, s.pastFloat16)
			}
		}
	}
	return nil
}
