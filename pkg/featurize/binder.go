package featurize

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// A Binder connects one stage to its pipeline. It keeps the first error, so that
// Setup reads as a list of statements; a slot is only good while err is nil.
type Binder struct {
	// train is false in validation and testing.
	train bool
	err   error

	// pipeline holds the stages before step, which is the one being set up.
	pipeline *Pipeline
	step     *step
	// anyInputs and readFile are those of [Options].
	anyInputs bool
	readFile  func(path string) ([]byte, error)
}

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

// File returns the side file that an option names, or nil after an error.
func (b *Binder) File(option, path string) []byte {
	if !b.Require(path != "", option, "a file is required") {
		return nil
	}
	data, err := b.readFile(path)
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

// Read binds a value that the stage only reads, of one of the given kinds.
func (b *Binder) Read(option, name string, kinds ...Kind) Slot {
	if b.anyInputs && b.pipeline.lacks(name) {
		b.pipeline.values = append(b.pipeline.values, Column{Name: name, Kind: kinds[0]})
	}
	index, err := b.pipeline.Index(name)
	if !b.Check(option, err) {
		return 0
	}
	kind := b.pipeline.values[index].Kind
	b.Require(b.anyInputs || slices.Contains(kinds, kind), option, "%q holds %s, but this stage needs %s", name, kind, kinds[0])
	b.step.readsSignal = b.step.readsSignal || kind != Text
	b.step.reads = append(b.step.reads, Slot(index))
	b.pipeline.used[Slot(index)] = true
	return Slot(index)
}

// Edit binds the value that the stage changes, which its option "value" names.
func (b *Binder) Edit(name string, kinds ...Kind) Slot { return b.editAs("value", name, kinds...) }

// editAs is edit for a stage that changes several values, each named by its own option.
func (b *Binder) editAs(option, name string, kinds ...Kind) Slot {
	s := b.Read(option, name, kinds...)
	b.step.writes = append(b.step.writes, s)
	return s
}

// Write binds a new value. It hides an earlier one of that name from later stages and fields.
func (b *Binder) Write(name string, kind Kind) Slot {
	b.pipeline.values = append(b.pipeline.values, Column{Name: name, Kind: kind})
	s := Slot(len(b.pipeline.values) - 1)
	b.step.writes = append(b.step.writes, s)
	return s
}

// augments says that the stage runs in training only.
func (b *Binder) augments() { b.step.augments = true }

// keepsSamples says that the stage only drops samples, so 16-bit audio stays 16-bit.
func (b *Binder) keepsSamples() { b.step.keepsSamples = true }

// cuts says that the stage loses a part of what is said, unless the option keep_text allows that.
func (b *Binder) cuts(keepText bool, mend string) *cut {
	c := &cut{mend: mend}
	if !keepText {
		b.step.cut = c
	}
	return c
}

// DrawsLength says that predict depends on the draws, so lengths differ between epochs.
func (b *Binder) DrawsLength() { b.step.drawsLength = true }

// vocabulary says how many different ids the value s can hold.
func (b *Binder) vocabulary(s Slot, size int) { b.pipeline.vocabularies[s] = size }
