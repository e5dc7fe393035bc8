package featurize

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/python"
)

// pythonStage calls [a Python function](functions.md#stages) for each row, on the workers. The job states the shapes of its results, so planning never calls it.
type pythonStage struct {
	python.Options
	// From lists the values that are its arguments. The default is `value`, or else `audio`.
	From []string `yaml:"from"`
	// Value names the value that its result replaces, if there is no `to`. The default is the first argument.
	Value string `yaml:"value"`
	// Length is that of the result that replaces `value`, written as in `to`. By default it stays the same.
	Length string `yaml:"length"`
	// To describes its results by name, each with a type alone or with these keys. One that has an argument's name replaces that.
	To map[string]pythonResult `yaml:"to"`
	// Probability is the chance that the stage runs on a training utterance. The default is 1.
	Probability *float64 `yaml:"probability"`
	// InEval runs it outside training too. It does by default, unless it has a `probability`.
	InEval *bool `yaml:"in_eval"`
	// Repeatable fails the job if the function gives another result for the same row and draws, as one that keeps state does.
	Repeatable bool `yaml:"repeatable" digest:"-"`

	function  python.Function
	arguments []pythonValue
	results   []boundResult
}

// A pythonValue is a value of the rows, as a function sees it.
type pythonValue struct {
	Column
	slot Slot
}

var pythonTypes = [...]python.Type{
	Audio: python.Audio, Frames: python.Floats, Integers: python.Integers,
	Text: python.Text, Number: python.Number, Integer: python.Integer, Segments: python.Segments,
}

func defaultPython() Stage { return &pythonStage{Repeatable: true} }

// CallsPython reports whether [Pipeline.Apply] needs [Row.Python].
func (p *Pipeline) CallsPython() bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool {
		_, calls := s.Stage.(*pythonStage)
		return calls
	})
}

func (s *pythonStage) Setup(b *Binder) {
	s.function, b.err = s.Function(b.builder.Root, b.builder.ReadFile)
	s.function.Unrepeatable = !s.Repeatable
	// Its default is not that of [Augments], since a function may just as well make features.
	inEval, always := s.InEval != nil && *s.InEval, s.InEval == nil && s.Probability == nil
	b.step.augments = !inEval && !always
	b.chooseRows(s.Probability, inEval, always)
	// Even what it makes of a text alone is not known when planning, and may differ between epochs.
	b.step.readsSignal = true
	b.TakesChannels()
	if len(s.From) == 0 {
		s.From = []string{cmp.Or(s.Value, audioValue)}
	}
	for _, name := range s.From {
		slot := b.Read("from", name, Audio, Frames, Integers, Text, Segments)
		s.arguments = append(s.arguments, pythonValue{b.info(slot).Column, slot})
	}
	if len(s.To) == 0 {
		replaced := cmp.Or(s.Value, s.From[0])
		b.Require(slices.Contains(s.From, replaced), "value", "%s is no argument: list it in from too", replaced)
		s.results = []boundResult{pythonResult{Length: s.Length}.bind(b, replaced, s.arguments)}
	}
	b.Require(len(s.To) == 0 || s.Value == "" && s.Length == "", "to", "describes all results, so remove value and length, or move them there")
	// A length names a value as it is before the stage, so no result is bound until all lengths are.
	for _, name := range slices.Sorted(maps.Keys(s.To)) {
		if b.err == nil {
			s.results = append(s.results, s.To[name].bind(b, name, s.arguments))
			b.err = strict.At(b.err, "to", name)
		}
	}
	b.step.keepsShapes = true
	for i := range s.results {
		s.results[i].write(b)
	}
}

// pythonScratch is a row's room for one call.
type pythonScratch struct {
	arguments, results []python.Value
	shapes             []Shape
}

func (s *pythonStage) Predict(r *Row, _ Draws) error {
	scratch := ScratchOf[pythonScratch](r)
	scratch.shapes = scratch.shapes[:0]
	// All shapes follow from those before the stage.
	for i := range s.results {
		shape, err := s.results[i].shapeIn(r)
		if err != nil {
			return err
		}
		scratch.shapes = append(scratch.shapes, shape)
	}
	for i, shape := range scratch.shapes {
		s.results[i].slot.In(r).Shape = shape
	}
	return nil
}

func (s *pythonStage) Apply(r *Row, draw Draws) error {
	if r.Python == nil {
		return errors.New("the row has nothing that calls Python")
	}
	scratch := ScratchOf[pythonScratch](r)
	row := python.Row{Key: r.Key, Seed: draw.Uint64(), Arguments: scratch.arguments[:0]}
	for _, argument := range s.arguments {
		row.Arguments = append(row.Arguments, argument.in(r))
		row.Rate = cmp.Or(row.Rate, argument.slot.In(r).StepsPerSecond())
	}
	if err := s.Predict(r, draw); err != nil {
		return err
	}
	scratch.arguments, scratch.results = row.Arguments, scratch.results[:0]
	for i := range s.results {
		scratch.results = append(scratch.results, s.results[i].roomIn(r))
	}
	if r.Zeros {
		for i, result := range scratch.results {
			clear(result.Floats)
			clear(result.Ints)
			if s.results[i].Kind.Spelled() {
				s.results[i].slot.In(r).Text = "0"
			}
		}
		return nil
	}
	r.NoteKey(s.Call+" draws from", row.Seed)
	if err := r.Python.Call(&s.function, row, scratch.results); err != nil {
		return err
	}
	for i, result := range scratch.results {
		s.results[i].slot.In(r).Text = result.Text
	}
	return nil
}

// in returns a row's value without a copy of its numbers.
func (p *pythonValue) in(r *Row) python.Value {
	v := p.slot.In(r)
	value := python.Value{Name: p.Name, Type: pythonTypes[p.Kind], Shape: []int{v.Length, v.Width}}
	switch {
	case p.Kind == Segments:
		return python.SegmentsValue(v.Segments())
	case p.Kind.Spelled():
		value.Text, value.Shape = v.Text, nil
		return value
	case p.Channels:
		value.Shape = []int{v.Width, v.Length}
	case v.Width == 1 && p.hasOneAxis():
		value.Shape = value.Shape[:1]
	}
	if p.Kind == Integers {
		value.Ints = v.Ints[:v.Length*v.Width]
	} else {
		value.Floats = v.Floats[:v.Length*v.Width]
	}
	return value
}
