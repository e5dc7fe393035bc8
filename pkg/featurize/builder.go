package featurize

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/base/strict"
)

const maxStages = 64

// Options describe a pipeline.
type Options struct {
	// Inputs are the values that the caller puts in each row.
	Inputs []Column
	// AnyInputs takes every unknown value for an input, so that the stages' options
	// can be checked before the data is known. Such a pipeline is not for running.
	AnyInputs bool
	Stages    []StageSpec
	// Train turns on augmentation and dither.
	Train bool
	// Packing is how batches lay out the tokens.
	Packing Packing
	// Root is the folder at which ReadFile's relative paths start.
	Root string
	// ReadFile returns a file that a stage's options name, such as a tokenizer.
	ReadFile func(path string) ([]byte, error)
}

// New checks the stages against the inputs. An error starts with the stage's position and name.
func New(options Options) (*Pipeline, error) {
	if options.ReadFile == nil {
		options.ReadFile = func(string) ([]byte, error) { return nil, errors.New("this pipeline has no ReadFile") }
	}
	p := &Pipeline{inputs: len(options.Inputs), packing: options.Packing, presets: map[Slot]string{}}
	for _, input := range options.Inputs {
		p.values = append(p.values, inputInfo(input))
	}
	b := &builder{Options: options, pipeline: p, seen: map[string]uint64{}}
	for i, spec := range options.Stages {
		b.position = i
		steps, err := b.bind(spec, nil, true)
		if err != nil {
			return nil, strict.At(err, i)
		}
		for _, s := range steps {
			p.addOuter(s)
		}
	}
	if err := b.finishLaterParts(); err != nil {
		return nil, err
	}
	for slot, value := range p.values {
		if value.Kind == Segments {
			p.segments = append(p.segments, Slot(slot))
		}
	}
	return p, nil
}

// A builder turns the stages of a job into the steps of a pipeline.
type builder struct {
	Options
	pipeline *Pipeline
	// seen counts the stages of each name so far, and total those of any.
	seen  map[string]uint64
	total int
	// position is that of the stage that is being bound, in the job's list.
	position int
	later    []*laterPart
}

// bind returns the steps that a stage runs as: one for each value that it lists, or none in a mode in which it does not run.
// parent is the one_of that lists it, if any, and reached says that that runs in this mode.
func (b *builder) bind(spec StageSpec, parent *step, reached bool) (steps []*step, err error) {
	defaults, known := stageDefaults[spec.Name]
	if !known {
		return nil, strict.Unknown("stage", spec.Name, slices.Sorted(maps.Keys(stageDefaults)))
	}
	if !b.AnyInputs && b.pipeline.lacks(spec.When) {
		return nil, nil
	}
	drawKey := rng.Hash(spec.Name) + b.seen[spec.Name]
	b.seen[spec.Name]++
	for _, single := range spec.forEachValue(defaults(), b.pipeline.isList) {
		b.total++
		if b.total > maxStages {
			return nil, fmt.Errorf("the job is over the limit of %d stages", maxStages)
		}
		s := &step{Stage: defaults(), name: spec.Name, drawKey: drawKey, parent: parent, probability: 1}
		binder := &Binder{builder: b, pipeline: b.pipeline, step: s, runs: reached}
		if err := binder.setUp(single); err != nil {
			return nil, strict.At(err, spec.Name)
		}
		if binder.runs {
			b.pipeline.add(s)
			steps = append(steps, s)
		}
	}
	return steps, nil
}

// setUp gives the stage its options, has it bind its values, and finishes its step.
func (b *Binder) setUp(spec StageSpec) error {
	s := b.step
	if err := strict.Decode(spec.WithPreset().Options, s.Stage); err != nil {
		return err
	}
	if stage, augments := s.Stage.(augmenter); augments {
		options := stage.augments()
		s.augments = true
		b.chooseRows(options.Probability, options.InEval, false)
	}
	s.Setup(b)
	if b.err != nil {
		return b.err
	}
	s.skipper, _ = s.Stage.(Skipper)
	s.drawsLength = s.drawsLength || s.probability < 1 && s.changesShapes()
	return b.finishValues()
}

// chooseRows applies the options probability and in_eval. With always, the stage runs outside training unasked.
func (b *Binder) chooseRows(probability *float64, inEval, always bool) {
	s := b.step
	// Within a one_of, the outermost decides the mode for all of its stages.
	if outermost := s.parent; outermost != nil {
		for outermost.parent != nil {
			outermost = outermost.parent
		}
		b.Require(!inEval || outermost.Stage.(*oneOf).InEval, "in_eval", "does not count within one_of: put it on that")
	} else {
		b.runs = b.runs && (b.Training() || inEval || always)
	}
	if probability != nil && requireWithin(b, "probability", *probability, 0, 1) {
		s.probability = *probability
	}
}

// finishValues refuses what the step's values rule out, and passes on to the new ones what follows from those that it reads.
func (b *Binder) finishValues() error {
	s, values := b.step, b.pipeline.values
	for _, read := range s.reads {
		if values[read].Channels && !s.takesChannels {
			return fmt.Errorf("it takes one channel, but channel: all keeps those of %s apart: choose a channel, or mix them", values[read].Name)
		}
		if values[read].List && !s.takesLists {
			s.lists = append(s.lists, read)
		}
		s.readsSignal = s.readsSignal || !values[read].fromText
	}
	_, isOneOf := s.Stage.(*oneOf)
	switch {
	case len(s.writes) == 0 && !isOneOf:
		return errors.New("it neither changes nor makes a value: its Setup must call Edit or Write")
	case (s.augments || s.parent != nil) && !s.readsSignal && !b.builder.AnyInputs:
		return errors.New("what is made from text is the same in every epoch, so it cannot be drawn: make this stage run always")
	case s.lists != nil && b.wroteNumber:
		return fmt.Errorf("%s is a list, which has no one number for a row: remove the option that asks for it", values[s.lists[0]].Name)
	}
	for _, written := range s.writes {
		isNew := !slices.Contains(s.reads, written)
		if isNew && (s.probability < 1 || s.parent != nil) {
			return fmt.Errorf("it makes %s, which every row needs: make this stage run always", values[written].Name)
		}
		if !isNew && s.lists != nil && !values[written].List {
			return fmt.Errorf("it would change %s once for each item of %s: give each a stage of its own", values[written].Name, values[s.lists[0]].Name)
		}
		if isNew && s.lists != nil {
			values[written].List, values[written].aligned = true, false
			s.lists = append(s.lists, written)
		}
		values[written].fromText = !s.readsSignal
	}
	return nil
}
