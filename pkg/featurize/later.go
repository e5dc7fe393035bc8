package featurize

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// A laterPart is the rest of a stage that needs other values' lengths after all stages. It becomes
// a step of its own, as late as it can: behind all others, or before the first that reads what it makes.
type laterPart struct {
	step *step
	// position is that of its stage in the job, and makes names its new values.
	position int
	makes    []string
	bound    bool
}

// finishLater adds such a part to the stage that is being set up.
func (b *Binder) finishLater(part Stage, makes ...string) {
	if b.runs && b.err == nil {
		s := &step{Stage: part, name: b.step.name, probability: 1}
		b.builder.later = append(b.builder.later, &laterPart{step: s, position: b.builder.position, makes: makes})
	}
}

// bindLater binds the waiting parts that make a value of that name or, for "", all of them.
func (b *builder) bindLater(name string) error {
	for _, part := range b.later {
		if part.bound || name != "" && !slices.Contains(part.makes, name) {
			continue
		}
		part.bound = true
		binder := &Binder{builder: b, pipeline: b.pipeline, step: part.step, runs: true}
		part.step.Setup(binder)
		if binder.err == nil {
			binder.err = binder.finishValues()
		}
		if binder.err != nil {
			return strict.At(binder.err, part.position, part.step.name)
		}
		b.pipeline.add(part.step)
		b.pipeline.addOuter(part.step)
	}
	return nil
}

// finishLaterParts binds those that still wait, and refuses a stage that changes a length on which one has relied.
func (b *builder) finishLaterParts() error {
	if err := b.bindLater(""); err != nil {
		return err
	}
	p := b.pipeline
	for _, part := range b.later {
		for _, s := range p.steps[slices.Index(p.steps, part.step)+1:] {
			if changed := slices.IndexFunc(s.writes, part.step.touches); changed >= 0 && s.changesShapes() {
				return strict.At(fmt.Errorf("the later stage %s changes the length of %s, so that what this one has made no longer fits: put it first, or give it a copy",
					s.name, p.values[s.writes[changed]].Name), part.position, part.step.name)
			}
		}
	}
	return nil
}
