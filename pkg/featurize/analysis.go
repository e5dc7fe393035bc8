package featurize

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// Limits that the signal stages share.
const (
	maxSampleRate            = 1 << 20
	maxHop                   = 1 << 20
	minLogFloor, maxLogFloor = 1e-37, 1e37
)

var errShorterThanFrame = &Unusable{Reason: "shorter than one frame"}

// An analyser holds the tables that turn audio at one rate into frames.
type analyser interface {
	Frames(samples int) int
	Hop() int
	Width() int
	EmptyFilters() int
}

// analysis is the part of a spectral stage that keeps tables for each rate that the rows have.
type analysis[A analyser] struct {
	audio, features Slot
	tables          dsp.Cache[int, builtTables[A]]
	build           func(rate int) builtTables[A]
}

type builtTables[A analyser] struct {
	analyser A
	err      error
}

func (a *analysis[A]) bindValues(b *Binder, from, to string) {
	a.audio = b.Read("from", from, Audio)
	a.features = b.WriteAligned(to, Frames, a.audio)
}

// bindTables says how tables are built. If the options name the rate, its tables are checked at once.
func (a *analysis[A]) bindTables(b *Binder, knownRate int, build func(rate int) (A, error)) {
	a.build = func(rate int) builtTables[A] {
		built, err := build(rate)
		if err != nil {
			return builtTables[A]{err: fmt.Errorf("at %d Hz %w: change the options, or resample first", rate, err)}
		}
		if empty := built.EmptyFilters(); empty > 0 {
			b.Warn("at %d Hz, %d of the mel filters are empty and give a constant: use fewer bins or longer frames", rate, empty)
		}
		return builtTables[A]{analyser: built}
	}
	if knownRate != 0 && b.err == nil {
		b.Check("rate", a.tables.Get(knownRate, a.build).err)
	}
}

// shapeFor gives the features the shape that this many samples make, and returns the tables for the row's rate.
func (a *analysis[A]) shapeFor(r *Row, samples int) (A, error) {
	rate := a.audio.In(r).Rate
	built := a.tables.Get(rate, a.build)
	if built.err != nil {
		return built.analyser, built.err
	}
	frames := built.analyser.Frames(samples)
	if frames == 0 {
		return built.analyser, errShorterThanFrame
	}
	a.features.In(r).Shape = Shape{Length: frames, Width: built.analyser.Width(), FrameRate: float64(rate) / float64(built.analyser.Hop())}
	return built.analyser, nil
}

// requireBand checks as much of a mel bank's range as is known without the rate.
func requireBand(b *Binder, low, high float64) {
	requireWithin(b, "low_freq", low, 0, maxSampleRate)
	b.Require(high <= 0 || high > low, "high_freq", "must be above low_freq (%g), or at most 0 to count down from half the rate", low)
}
