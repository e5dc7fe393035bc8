package featurize

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// A Binder connects one stage to its pipeline. It keeps the first error, so that Setup
// reads as a list of statements. After an error its slots are not for use, and no row is made.
type Binder struct {
	err error

	builder *builder
	// pipeline holds the stages before step, which is the one being set up.
	pipeline *Pipeline
	step     *step
	// runs is false for a stage that is only checked, as the job's mode leaves it out.
	runs bool
	// wroteNumber says that the stage makes a value of one number a row.
	wroteNumber bool
}

// Training is false in validation and testing.
func (b *Binder) Training() bool { return b.builder.Train }

// Check records err against an option, and reports whether all is well so far.
func (b *Binder) Check(option string, err error) bool {
	if b.err == nil {
		b.err = strict.At(err, option)
	}
	return b.err == nil
}

// Require refuses an option unless the condition holds, and reports whether all is well so far.
func (b *Binder) Require(holds bool, option, format string, args ...any) bool {
	if holds {
		return b.err == nil
	}
	return b.Check(option, fmt.Errorf(format, args...))
}

func requireWithin[N int | float64](b *Binder, option string, value, low, high N) bool {
	return b.Require(low <= value && value <= high, option, "must be from %v to %v, not %v", low, high, value)
}

// OneOf refuses an option that is not among the choices.
func (b *Binder) OneOf(option, value string, choices ...string) {
	if b.err == nil {
		b.err = strict.OneOf(option, value, choices...)
	}
}

// Warn tells the user of options that work, but are probably not what was meant.
// It may be called later too, from any goroutine; a repeated warning is given once.
func (b *Binder) Warn(format string, args ...any) {
	b.pipeline.warn(b.step.name + ": " + fmt.Sprintf(format, args...))
}

// File returns the side file that an option names, or nil after an error. The file travels with the job, and counts in its digest.
func (b *Binder) File(option, path string) []byte {
	if !b.Require(path != "", option, "a file is required") {
		return nil
	}
	data, err := b.builder.ReadFile(path)
	b.Check(option, err)
	return data
}

// parseLines parses the side file that an option names, with a parser whose errors name the file and the line.
// After an error its result is not for use.
func parseLines[T any](b *Binder, option, path string, parse func(name string, data []byte) (T, error)) (parsed T) {
	data := b.File(option, path)
	if b.err != nil {
		return parsed
	}
	parsed, err := parse(path, data)
	b.Check(option, err)
	return parsed
}

// parseFile is parseLines for a parser whose errors do not name the file.
func parseFile[T any](b *Binder, option, path string, parse func([]byte) (T, error)) T {
	return parseLines(b, option, path, func(name string, data []byte) (T, error) {
		parsed, err := parse(data)
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return parsed, err
	})
}

// info returns what is known of a value. After an error it is a blank, since the slot may be none.
func (b *Binder) info(s Slot) *slotInfo {
	if b.err != nil {
		return new(slotInfo)
	}
	return &b.pipeline.values[s]
}

// find binds a value of one of the given kinds, whose numbers the stage does not look at. A number serves as a text.
func (b *Binder) find(option, name string, kinds ...Kind) Slot {
	p := b.pipeline
	if !b.Require(name != "", option, "name the value to read") {
		return 0
	}
	b.Check(option, b.builder.bindLater(name))
	if b.builder.AnyInputs && p.lacks(name) {
		p.values = append(p.values, inputInfo(Column{Name: name, Kind: kinds[0]}))
	}
	index, err := p.Index(name)
	if !b.Check(option, err) {
		return 0
	}
	kind := p.values[index].Kind
	fits := slices.Contains(kinds, kind) || kind.Spelled() && slices.Contains(kinds, Text)
	b.Require(fits || b.builder.AnyInputs, option, "%q holds %s, but this stage needs %s", name, kind, kinds[0])
	p.values[index].used = true
	return Slot(index)
}

// Read binds a value that the stage only reads, of one of the given kinds. The option is the one that names it.
func (b *Binder) Read(option, name string, kinds ...Kind) Slot {
	s := b.find(option, name, kinds...)
	if !slices.Contains(b.step.reads, s) {
		b.step.reads = append(b.step.reads, s)
	}
	return s
}

// Edit binds the value that the stage changes, which its option "value" names.
// A stage that moves its steps in time calls [Binder.Shifts] too, or uses a [Timeline] instead.
func (b *Binder) Edit(name string, kinds ...Kind) Slot { return b.editAs("value", name, kinds...) }

// editAs is Edit for a stage that changes several values, each named by its own option.
func (b *Binder) editAs(option, name string, kinds ...Kind) Slot {
	s := b.Read(option, name, kinds...)
	b.Require(!slices.Contains(b.step.writes, s), option, "names %q twice", name)
	b.step.writes = append(b.step.writes, s)
	return s
}

// Write binds a new value, off the timeline. It hides an earlier one of that name from later stages and fields.
func (b *Binder) Write(name string, kind Kind) Slot {
	b.pipeline.values = append(b.pipeline.values, slotInfo{Column: Column{Name: name, Kind: kind}})
	s := Slot(len(b.pipeline.values) - 1)
	b.step.writes = append(b.step.writes, s)
	return s
}

// WriteAligned is Write for a value that covers the same time as another, and so is on the timeline if that is.
// The stage gives it a [Shape.Rate] or a [Shape.FrameRate].
func (b *Binder) WriteAligned(name string, kind Kind, like Slot) Slot {
	s := b.Write(name, kind)
	made, from := b.info(s), b.info(like)
	made.aligned, made.shiftedBy, made.framedByStage = from.aligned, from.shiftedBy, kind != Audio
	if kind == Audio {
		made.Channels, made.resampledBy = from.Channels, from.resampledBy
	}
	return s
}

// An integerOutput is a number with which a stage tells of its draw. The zero one is that of a job that has not asked for it.
type integerOutput struct {
	slot  Slot
	bound bool
}

// writeInteger binds such a number, unless name is empty. It is preset in the rows that the stage does not run on.
func (b *Binder) writeInteger(name string, preset int) integerOutput {
	if name == "" {
		return integerOutput{}
	}
	p := b.pipeline
	p.values = append(p.values, slotInfo{Column: Column{Name: name, Kind: Integer}, offered: true})
	s := Slot(len(p.values) - 1)
	p.presets[s], b.wroteNumber = strconv.Itoa(preset), true
	return integerOutput{s, true}
}

func (o integerOutput) set(r *Row, number int) {
	if o.bound {
		o.slot.In(r).Text = strconv.Itoa(number)
	}
}

// Offer has batches deliver a new value, with its lengths, unless the job lists their fields.
func (b *Binder) Offer(s Slot) { b.info(s).offered = true }

// Shifts says that the stage moves a value's steps in time, and not those of the others. A later cut of them all is then refused.
func (b *Binder) Shifts(s Slot) {
	if b.runs {
		b.info(s).shiftedBy = b.step
	}
}

// TakesChannels says that the stage works on audio of any [Shape.Width]. Other stages are refused under channel: all.
func (b *Binder) TakesChannels() { b.step.takesChannels = true }

// DrawsLength says that Predict depends on the draws, so lengths differ between epochs.
func (b *Binder) DrawsLength() { b.step.drawsLength = true }

// keepsSamples says that the stage only drops, repeats or zeroes samples, so 16-bit audio stays 16-bit.
func (b *Binder) keepsSamples() { b.step.keepsSamples = true }

// LosesSpeech says that the stage may drop a part of what is said. A job that delivers
// the transcript is then refused, unless keepText, which should be the stage's option keep_text, is true.
func (b *Binder) LosesSpeech(keepText bool) { b.cuts(keepText, cutMend) }

const cutMend = "list segments with their own transcripts"

// cuts is LosesSpeech with other advice.
func (b *Binder) cuts(keepText bool, mend string) *cut {
	c := &cut{mend: mend}
	if !keepText {
		b.step.cut = c
	}
	return c
}

// vocabulary says how many different ids the value s can hold.
func (b *Binder) vocabulary(s Slot, size int) { b.info(s).vocabulary = size }

// writeCounted binds a value for those of the ids that [Pipeline.Counted] tells of. The ids must have their vocabulary already.
func (b *Binder) writeCounted(ids Slot) Slot {
	s := b.Write(b.info(ids).Name+".counted", Integers)
	all, made := b.info(ids), b.info(s)
	// No field reads it, but a maker needs its length for the step's totals.
	all.counted, made.vocabulary, made.used = &s, all.vocabulary, true
	return s
}
