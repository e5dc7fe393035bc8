package featurize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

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
	// ReadFile returns a file that a stage's options name, such as a tokenizer.
	ReadFile func(path string) ([]byte, error)
}

// Column names a value and its kind.
type Column struct {
	Name string
	Kind Kind
}

// StageSpec is a stage's name and options, as a job file gives them.
type StageSpec struct {
	Name    string
	Options map[string]any
	// When, if set, leaves the stage out unless there is a value of this name.
	When string
}

// Pipeline is a checked list of stages. It is safe for concurrent use.
type Pipeline struct {
	// values describes each slot of a row. The first inputs of them are the caller's, and stages
	// add the rest. If several have one name, the last hides the others.
	values []Column
	inputs int
	// used marks the values that some stage reads.
	used map[Slot]bool
	// steps are the stages that run in this mode, in order. Each is also in textSteps,
	// if it reads nothing but text, or else in signalSteps.
	steps, textSteps, signalSteps []*step
	// corpora is in the order of [Row.Recordings].
	corpora      []*corpusBinding
	vocabularies map[Slot]int

	// mu guards warnings. Nothing else changes once rows are predicted.
	mu       sync.Mutex
	warnings []string
}

// A step is a stage in a pipeline, with what its setup has told the binder.
type step struct {
	Stage
	name string
	// drawKey comes from the name and from how many stages of that name came before. It does not
	// depend on the position, so adding another stage leaves this one's draws alone.
	drawKey uint64
	// A value that the stage changes in place is in both reads and writes. writes is never empty.
	reads, writes []Slot
	// readsSignal says that the stage reads something other than text.
	readsSignal bool
	// These are set by the binder's methods of the same names.
	keepsSamples, augments, drawsLength bool
	// skipper is the stage itself if that is one, and else nil.
	skipper skipper
	traits
}

// derivesFrom reports whether the step makes another value from this one.
func (s *step) derivesFrom(value Slot) bool {
	return slices.Contains(s.reads, value) && !slices.Contains(s.writes, value)
}

// New checks the stages against the inputs. An error starts with the stage's position and name.
func New(options Options) (*Pipeline, error) {
	if len(options.Stages) > maxStages {
		return nil, fmt.Errorf("%d stages are over the limit of %d", len(options.Stages), maxStages)
	}
	if options.ReadFile == nil {
		options.ReadFile = func(string) ([]byte, error) { return nil, errors.New("this pipeline has no ReadFile") }
	}
	p := &Pipeline{values: slices.Clone(options.Inputs), inputs: len(options.Inputs), used: map[Slot]bool{}, vocabularies: map[Slot]int{}}
	seen := map[string]uint64{}
	for i, config := range options.Stages {
		defaults, known := stageDefaults[config.Name]
		if !known {
			return nil, strict.At(strict.Unknown("stage", config.Name, slices.Sorted(maps.Keys(stageDefaults))), i)
		}
		if !options.AnyInputs && p.lacks(config.When) {
			continue
		}
		s := &step{Stage: defaults(), name: config.Name, drawKey: rng.Hash(config.Name) + seen[config.Name]}
		seen[config.Name]++
		b := &Binder{train: options.Train, pipeline: p, step: s, readFile: options.ReadFile, anyInputs: options.AnyInputs}
		b.err = strict.Decode(config.WithPreset().Options, s.Stage)
		if b.err == nil {
			s.Setup(b)
		}
		if b.err != nil {
			return nil, strict.At(b.err, i, config.Name)
		}
		if options.Train || !s.augments {
			p.add(s)
		}
	}
	return p, nil
}

func (p *Pipeline) add(s *step) {
	s.skipper, _ = s.Stage.(skipper)
	p.steps = append(p.steps, s)
	if s.readsSignal {
		p.signalSteps = append(p.signalSteps, s)
	} else {
		p.textSteps = append(p.textSteps, s)
	}
}

// Values lists a row's values: the inputs, then what the stages add.
func (p *Pipeline) Values() []Column { return slices.Clone(p.values) }

// Index returns the place in [Row.Values] of the last value with that name.
func (p *Pipeline) Index(name string) (int, error) {
	var names []string
	for i, value := range slices.Backward(p.values) {
		if value.Name == name {
			return i, nil
		}
		names = append(names, value.Name)
	}
	slices.Sort(names)
	return 0, strict.Unknown("value", name, slices.Compact(names))
}

// lacks reports whether a name is given and no value has it.
func (p *Pipeline) lacks(name string) bool {
	return name != "" && !slices.ContainsFunc(p.values, func(value Column) bool { return value.Name == name })
}

// Vocabulary returns how many different ids the value at index can hold, or 0 if that is unknown.
func (p *Pipeline) Vocabulary(index int) int { return p.vocabularies[Slot(index)] }

// tokenizerOf returns the stage that made the value at index from a text, or nil.
func (p *Pipeline) tokenizerOf(index int) *tokenize {
	for _, s := range p.textSteps {
		if t, tokenizes := s.Stage.(*tokenize); tokenizes && t.to == Slot(index) {
			return t
		}
	}
	return nil
}

// LimitsUnknown reports whether the value at index holds ids of a text, and a corpus in which
// [Value.Unknown] is over half of [Value.Counted] can only be a mistake.
func (p *Pipeline) LimitsUnknown(index int) bool {
	t := p.tokenizerOf(index)
	return t != nil && t.limitsUnknown()
}

// Revised reports whether a row that PredictText has seen got other ids than the same options gave
// before their rules were mended. If any row did, a digest must differ from that of the options alone.
func (p *Pipeline) Revised(r *Row) bool {
	for i := p.inputs; i < len(r.Values); i++ {
		if r.Values[i].revised {
			return true
		}
	}
	return false
}

// DrawsLengths reports whether a row's shapes can differ from epoch to epoch.
func (p *Pipeline) DrawsLengths() bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool { return s.drawsLength })
}

// Warnings lists the doubtful options found so far. Some show only once a row has been predicted.
func (p *Pipeline) Warnings() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.warnings)
}

func (p *Pipeline) warn(warning string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
}

// NewRow returns an empty row for this pipeline.
func (p *Pipeline) NewRow() *Row {
	return &Row{Values: make([]Value, len(p.values)), Recordings: make([]Recording, len(p.corpora))}
}

// Predict turns the inputs' shapes into the shapes that [Pipeline.Apply] will
// make. The error is an [*Unusable] if the row should be left out.
func (p *Pipeline) Predict(r *Row) error {
	return p.run(r, Stage.Predict, p.steps)
}

// PredictText is the part of Predict that reads only text. Its results are the same in every epoch.
func (p *Pipeline) PredictText(r *Row) error {
	return p.run(r, Stage.Predict, p.textSteps)
}

// PredictSignals is the rest of Predict.
func (p *Pipeline) PredictSignals(r *Row) error {
	// Planning calls this for every row, and addressing the draws costs more than most predictions.
	var draws Draws
	for _, s := range p.signalSteps {
		var draw Draws
		if s.drawsLength || s.augments && s.skipper != nil {
			if draws == (Draws{}) {
				draws = r.draws()
			}
			draw = draws.Fork(s.drawKey)
		}
		if err := s.run(r, Stage.Predict, draw); err != nil {
			return err
		}
	}
	return nil
}

// FromText reports whether PredictText, rather than PredictSignals, gives the value at index its shape.
func (p *Pipeline) FromText(index int) bool {
	return slices.ContainsFunc(p.textSteps, func(s *step) bool { return slices.Contains(s.writes, Slot(index)) })
}

// Apply runs the stages on a row that Predict accepts. The caller sets the
// inputs' shapes and data first: Predict has changed the shapes.
func (p *Pipeline) Apply(r *Row) error {
	for i := range r.Values {
		r.Values[i].padding = nil
	}
	for i := range r.Recordings {
		r.Recordings[i].Silent = false
	}
	return p.run(r, Stage.Apply, p.steps)
}

func (p *Pipeline) run(r *Row, do func(Stage, *Row, Draws) error, steps []*step) error {
	draws := r.draws()
	for _, s := range steps {
		r.stage = s.name
		if err := s.run(r, do, draws.Fork(s.drawKey)); err != nil {
			return err
		}
	}
	return nil
}

// run calls do, which is predict or apply, unless the stage skips this row.
func (s *step) run(r *Row, do func(Stage, *Row, Draws) error, draw Draws) error {
	if s.skipper != nil && s.skipper.Skips(r, draw) {
		if s.augments {
			r.drewName("leaves", "it as it is")
		}
		return nil
	}
	if err := do(s.Stage, r, draw); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	for _, written := range s.writes {
		v := written.In(r)
		v.PCM16 = v.PCM16 && s.keepsSamples
	}
	return nil
}

// draws returns the stream from which each stage forks its own.
func (r *Row) draws() Draws {
	return rng.New(r.Seed, uint64(r.Epoch), rng.Hash(r.Key), uint64(r.Occurrence))
}
