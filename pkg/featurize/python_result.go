package featurize

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/formula"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/python"
)

// maxResultSize bounds the numbers of one result: 1 GiB of floats.
const maxResultSize = 1 << 28

var errEmptyResult = &Unusable{Reason: "too short for the length that a python stage states"}

// pythonResult describes one result of a function.
type pythonResult struct {
	// Type is needed unless the result replaces an argument.
	Type string `yaml:"type" choices:"audio,floats,integers,number,integer"`
	// Length is another value's name, a number, or an integer expression of `n`, the length of the argument that it
	// replaces or else of the first array among them. The default is `n`.
	Length string `yaml:"length"`
	// Width is the numbers at each step, and makes the result `[T, D]`. By default a new result is `[T]`.
	Width int `yaml:"width"`
	// Rate is its samples or frames a second, and keeps a new result on the timeline whatever its length.
	// By default it is that of the value whose length it has.
	Rate float64 `yaml:"rate"`
}

// DecodeValue reads a type alone, or the keys.
func (p *pythonResult) DecodeValue(value any) error {
	keys, isMap := value.(map[string]any)
	if !isMap {
		keys = map[string]any{"type": value}
	}
	if fmt.Sprint(keys["type"]) == string(python.Text) {
		return errors.New("a text must be known before the batch is made: make it under compute")
	}
	type plainResult pythonResult // without this method
	return strict.Decode(keys, (*plainResult)(p))
}

// A boundResult is a result with the values that it depends on.
type boundResult struct {
	pythonValue
	stated   pythonResult
	replaces bool
	// The result has the length of the value like, or what length makes of that if it is not nil.
	like   Slot
	length *formula.Formula
}

var (
	// valueName matches a length that is no formula, but for "n".
	valueName = regexp.MustCompile(`^[\pL_][\pL\pN_.]*$`)
	mentionsN = regexp.MustCompile(`\bn\b`)
)

// bind finds what the result depends on. [boundResult.write] then gives it its own place.
func (p pythonResult) bind(b *Binder, name string, arguments []pythonValue) boundResult {
	const maxWidth = 1 << 20
	requireWithin(b, "width", p.Width, 0, maxWidth)
	requireWithin(b, "rate", p.Rate, 0, maxSampleRate)
	r := boundResult{stated: p}
	if i := slices.IndexFunc(arguments, func(a pythonValue) bool { return a.Name == name }); i >= 0 {
		r.pythonValue, r.like, r.replaces = arguments[i], arguments[i].slot, true
		if !b.builder.AnyInputs {
			b.Require(r.Kind.HasSteps() && !b.info(r.slot).fromText, "value",
				"%s is the same in every epoch, and the plan relies on it: change it under compute, or name the result otherwise with to", name)
			b.Require(p.Type == "" || python.Type(p.Type) == pythonTypes[r.Kind], "type", "%s holds %s: give a result of another type another name", name, r.Kind)
		}
	} else if b.Require(p.Type != "", "type", "is missing: a new value needs one") {
		r.Column = Column{Name: name, Kind: Kind(slices.Index(pythonTypes[:], python.Type(p.Type)))}
	}
	if !r.Kind.HasSteps() {
		b.Require(p == pythonResult{Type: p.Type}, "type", "one number a row has no length, width or rate: remove them")
		return r
	}
	isAudio := r.Kind == Audio && !b.builder.AnyInputs
	b.Require(!isAudio || p.Width == 0, "width", "audio keeps its channels: remove it")
	b.Require(!isAudio || p.Rate == math.Trunc(p.Rate), "rate", "must be whole for audio")
	r.bindLength(b, arguments)
	b.Require(!isAudio || r.replaces || p.Rate > 0 || b.info(r.like).Kind == Audio, "rate", "is missing: audio needs one")
	return r
}

func (r *boundResult) bindLength(b *Binder, arguments []pythonValue) {
	length := cmp.Or(r.stated.Length, "n")
	if length != "n" && valueName.MatchString(length) {
		r.like = b.Read("length", length, Frames, Audio, Integers)
		return
	}
	if length != "n" {
		var err error
		r.length, err = formula.Parse(length)
		b.Check("length", err)
	}
	if !r.replaces {
		first := slices.IndexFunc(arguments, func(a pythonValue) bool { return a.Kind.HasSteps() })
		r.like = arguments[max(first, 0)].slot
		b.Require(first >= 0 || !mentionsN.MatchString(length), "length", "no argument has a length: name a value that has one, or give a number")
	}
}

// write binds the value that the result goes into.
func (r *boundResult) write(b *Binder) {
	stated := r.stated
	switch {
	case r.replaces:
		b.editAs("to", r.Name, r.Kind)
		if r.like != r.slot || r.length != nil {
			b.Shifts(r.slot)
		}
		if stated.Rate > 0 {
			b.info(r.slot).resampledBy = nil
		}
	case r.Kind.HasSteps() && (r.length == nil || stated.Rate > 0):
		r.slot = b.WriteAligned(r.Name, r.Kind, r.like)
	default:
		r.slot = b.Write(r.Name, r.Kind)
	}
	made := b.info(r.slot)
	switch {
	case r.Kind == Audio && !r.replaces:
		made.Channels = b.info(r.like).Channels
	case stated.Width > 0:
		made.Axes = 2
	case r.Kind.HasSteps() && !r.replaces:
		made.Axes = 1
	}
	// Batches have the usual values anyway, and name their lengths otherwise.
	if !r.replaces && !slices.Contains([]string{audioValue, featuresValue, tokensValue}, r.Name) {
		b.Offer(r.slot)
	}
	b.wroteNumber = b.wroteNumber || r.Kind.Spelled()
	b.step.keepsShapes = b.step.keepsShapes && r.replaces && stated == pythonResult{Type: stated.Type}
	r.Column = made.Column
}

// shapeIn returns the result's shape, from those that the row has before the stage.
func (r *boundResult) shapeIn(row *Row) (shape Shape, err error) {
	if !r.Kind.HasSteps() {
		return shape, nil
	}
	like := r.like.In(row)
	switch {
	case r.replaces:
		shape = r.slot.In(row).Shape
	case r.Kind == Audio && r.Channels:
		shape = Shape{Width: like.Width, Rate: like.Rate}
	case r.Kind == Audio:
		shape = Shape{Width: 1, Rate: like.Rate}
	case r.length == nil:
		shape = Shape{Width: 1, FrameRate: like.StepsPerSecond()}
	default:
		shape = Shape{Width: 1}
	}
	shape.Length, shape.Width, shape.PCM16 = like.Length, cmp.Or(r.stated.Width, shape.Width), false
	if r.Kind == Audio {
		shape.Rate = cmp.Or(int(r.stated.Rate), shape.Rate)
	} else {
		shape.FrameRate = cmp.Or(r.stated.Rate, shape.FrameRate)
	}
	if r.length != nil {
		shape.Length, err = r.length.Of(like.Length)
	}
	switch {
	case err != nil:
		return shape, err
	case r.length != nil && shape.Length <= 0:
		return shape, errEmptyResult
	case shape.Length > maxResultSize/max(shape.Width, 1):
		return shape, fmt.Errorf("its %s would have %d steps, which is over the limit of %d numbers: check its length", r.Name, shape.Length, maxResultSize)
	}
	return shape, nil
}

// roomIn gives the row's value, which has its shape, room for the result.
func (r *boundResult) roomIn(row *Row) python.Value {
	v := r.slot.In(row)
	if r.Kind == Integers {
		v.SizeInts()
	} else if r.Kind.HasSteps() {
		v.SizeFloats()
	}
	if len(v.padding) != v.Width {
		v.padding = nil
	}
	return r.in(row)
}
