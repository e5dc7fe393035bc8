package featurize

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/python"
)

// A ComputedInput is a text that a stage needs among the inputs, and that a Python function makes of each row's stored columns.
type ComputedInput struct {
	// Name is that of the input, and is the same for the same function and columns.
	Name     string
	Function python.Function
	From     []string
	// TakesTexts says that the function puts its columns into a text, so it gets a number as that is stored, and no array.
	TakesTexts bool
}

// ComputedInputs lists those that the stages ask for. A pipeline with [Options.AnyInputs] tells them before they are there.
func (p *Pipeline) ComputedInputs() []ComputedInput { return p.computedInputs }

// Computes reports whether the input of that name is one that a stage has asked for, and so means nothing to others.
func (p *Pipeline) Computes(name string) bool { return slices.Contains(p.computedNames, name) }

// computedText binds, for reading, the text that a function makes of some columns when the data is indexed. It names the input.
func (b *Binder) computedText(option string, input ComputedInput) Slot {
	p := b.pipeline
	for _, name := range input.From {
		for _, earlier := range p.steps {
			changes := slices.ContainsFunc(earlier.writes, func(written Slot) bool { return p.values[written].Name == name })
			b.Require(!changes, option, "this stage reads %s as it is stored, but the stage %s makes or changes it first: do that under compute instead",
				name, earlier.name)
		}
	}
	name := fmt.Sprintf("%s.%.6x", b.step.name, sha256.Sum256(fmt.Appendf(nil, "%s %q", input.Function.Identity(), input.From)))
	p.computedNames = append(p.computedNames, name)
	if p.lacks(name) {
		input.Name = name
		p.computedInputs = append(p.computedInputs, input)
	}
	return b.Read(option, name, Text)
}
