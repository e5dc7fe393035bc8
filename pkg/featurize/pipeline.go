package featurize

import (
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// Pipeline is a checked list of stages. It is safe for concurrent use.
type Pipeline struct {
	// values describes each slot of a row. The first inputs of them are the caller's, and stages
	// add the rest. If several have one name, the last hides the others.
	values []slotInfo
	inputs int
	// presets has the text of each integer that a stage may leave as it is.
	presets map[Slot]string
	// segments lists the values of that kind, and narrowed those of which a cut needs only a part.
	segments, narrowed []Slot

	// steps are the stages that may run in this mode, in order, with those of a one_of in its place.
	steps []*step
	// outerSteps have the one_of instead. Each is also in textSteps, if it reads nothing but text, or else in signalSteps.
	outerSteps, textSteps, signalSteps []*step
	drawsLengths, redraws              bool
	// splitter is the step that makes several rows of one, or nil.
	splitter *step
	// corpora is in the order of [Row.Recordings].
	corpora    []*corpusBinding
	partners   []*partner
	autoTables []*AutoTable
	chats      []*chatExpander
	packing    Packing

	computedInputs []ComputedInput
	computedNames  []string

	// mu guards warnings. Nothing else changes once rows are predicted.
	mu       sync.Mutex
	warnings []string
}

func (p *Pipeline) add(s *step) {
	p.drawsLengths = p.drawsLengths || s.drawsLength
	if _, isOneOf := s.Stage.(*oneOf); !isOneOf {
		p.steps = append(p.steps, s)
	}
}

// addOuter puts a step that no one_of lists among those that run.
func (p *Pipeline) addOuter(s *step) {
	if s.readsSignal {
		p.signalSteps = append(p.signalSteps, s)
	} else {
		p.textSteps = append(p.textSteps, s)
	}
	p.outerSteps = append(p.outerSteps, s)
}

// Values lists a row's values: the inputs, then what the stages add.
func (p *Pipeline) Values() []Column {
	columns := make([]Column, len(p.values))
	for i, value := range p.values {
		columns[i] = value.Column
	}
	return columns
}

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
	return name != "" && !slices.ContainsFunc(p.values, func(value slotInfo) bool { return value.Name == name })
}

func (p *Pipeline) isList(name string) bool {
	index, err := p.Index(name)
	return err == nil && p.values[index].List
}

// visible reports whether no later value has this one's name.
func (p *Pipeline) visible(value Slot) bool {
	index, _ := p.Index(p.values[value].Name)
	return Slot(index) == value
}

// Aligned reports whether the value at index lies on the timeline, after all stages.
func (p *Pipeline) Aligned(index int) bool { return p.values[index].aligned }

// Vocabulary returns how many different ids the value at index can hold, or 0 if that is unknown.
func (p *Pipeline) Vocabulary(index int) int { return p.values[index].vocabulary }

// Counted returns the value that holds those of the ids at index which step_tokens counts: of a chat the ones
// that bear loss, and under Whisper's previous_from the ones without the previous text. Of other ids it is index itself.
func (p *Pipeline) Counted(index int) int {
	if counted := p.values[index].counted; counted != nil {
		return int(*counted)
	}
	return index
}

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

// DrawsLengths reports whether a row's shapes, or whether it is left out, can differ from epoch to epoch.
func (p *Pipeline) DrawsLengths() bool { return p.drawsLengths }

// Narrows reports whether [Row.Needs] names only a part of the value at index, and the same part however the row is then made.
func (p *Pipeline) Narrows(index int) bool {
	return !p.redraws && slices.Contains(p.narrowed, Slot(index))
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
	p.begin(r, false)
	return runSteps(r, p.outerSteps)
}

// PredictText is the part of Predict that reads only text. Its results are the same in every epoch.
func (p *Pipeline) PredictText(r *Row) error {
	r.applying = false
	return runUndrawn(r, p.textSteps)
}

// PredictSignals is the rest of Predict. It gets the lengths right, but not what only a draw decides, such as [Row.Needs]'s start.
func (p *Pipeline) PredictSignals(r *Row) error {
	p.begin(r, false)
	if p.drawsLengths {
		return runSteps(r, p.signalSteps)
	}
	// Planning calls this for every row, and addressing the draws costs more than most predictions.
	return runUndrawn(r, p.signalSteps)
}

// FromText reports whether PredictText, rather than PredictSignals, gives the value at index its shape.
func (p *Pipeline) FromText(index int) bool { return index >= p.inputs && p.values[index].fromText }

// FeedsSignals reports whether PredictSignals needs the shape of the value at index.
func (p *Pipeline) FeedsSignals(index int) bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool { return s.readsSignal && slices.Contains(s.reads, Slot(index)) })
}

// Summarizes reports whether PredictSignals needs the numbers of the value at index too, which PredictText has made.
// They are few, and each fits in a uint32.
func (p *Pipeline) Summarizes(index int) bool {
	return p.values[index].summary && p.FeedsSignals(index)
}

// Apply runs the stages on a row that Predict accepts. The caller sets the shapes
// and the data of what it supplies first: Predict has changed the shapes.
func (p *Pipeline) Apply(r *Row) error {
	p.begin(r, true)
	for i := range r.Values {
		r.Values[i].clearPadding()
	}
	for i := range r.Recordings {
		r.Recordings[i].Silent = false
	}
	for slot, preset := range p.presets {
		slot.In(r).Text = preset
	}
	return runSteps(r, p.outerSteps)
}

// begin clears what the row before has left in the values that the caller supplies.
func (p *Pipeline) begin(r *Row, applying bool) {
	r.applying = applying
	for _, slot := range p.segments {
		slot.In(r).unpacked = false
	}
	for _, slot := range p.narrowed {
		v := slot.In(r)
		v.stored.length, v.stored.rate, v.needed = v.Length, v.Rate, Span{}
	}
}

func runSteps(r *Row, steps []*step) error {
	own := r.draws(false)
	for _, s := range steps {
		draw := own.Fork(s.drawKey)
		if s.sharesDraws {
			draw = s.drawsFor(r)
		}
		if err := s.run(r, draw); err != nil {
			return err
		}
	}
	return nil
}

// runUndrawn is runSteps where no draw decides anything that the caller looks at.
func runUndrawn(r *Row, steps []*step) error {
	for _, s := range steps {
		if err := s.run(r, Draws{}); err != nil {
			return err
		}
	}
	return nil
}
