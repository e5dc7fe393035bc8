package featurize

import (
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/pkg/example"
)

const (
	// instant is less than any step lasts, and more than the rounding of a time.
	instant = 1e-7
	// leastSharedEdges is how often a second the samples of several audios must coincide for cuts to start only there.
	leastSharedEdges = 50
)

// A Timeline is the values that a stage moves in time together. The stage describes
// the move as an [example.TimeMap], and calls [Timeline.Move] with it from both Predict and Apply.
type Timeline struct {
	// members starts with the lead, whose steps the stage's options count. That has steps, so it is no segments.
	members []member
	// filter changes the speed of audio, whose new length is rounded up unless roundsSamples is set.
	filter        dsp.Filter
	roundsSamples bool
}

// A member is one value of a timeline.
type member struct {
	Slot
	kind Kind
	// narrows says that the caller may load only the part that this timeline's cut keeps.
	narrows bool
}

// Timeline binds the named values or, if there are no names, everything on the timeline, with the audio as its lead.
func (b *Binder) Timeline(names []string) *Timeline {
	return b.timelineOf(b.orAligned(names, func(*slotInfo) bool { return true }))
}

// Audios is like Timeline, but binds only audio, for a stage that scales all of it alike or changes its rate.
func (b *Binder) Audios(names []string) (audios []Slot) {
	b.TakesChannels()
	b.step.hasFollowers = len(names) == 0
	for _, name := range b.orAligned(names, func(value *slotInfo) bool { return value.Kind == Audio }) {
		audios = append(audios, b.Edit(name, Audio))
	}
	return audios
}

// orAligned returns the names if there are any, and else those of the wanted values on the timeline.
// They start with the audio, even if there is no such value, unless another with steps can lead.
func (b *Binder) orAligned(names []string, wanted func(*slotInfo) bool) []string {
	if len(names) > 0 {
		return names
	}
	p := b.pipeline
	audio, err := p.Index(audioValue)
	if err == nil && !p.values[audio].aligned {
		return []string{audioValue}
	}
	var withSteps, segments []string
	for i := range p.values {
		switch value := &p.values[i]; {
		case value.Name == audioValue || !value.aligned || !p.visible(Slot(i)) || !wanted(value):
		case value.Kind == Segments:
			segments = append(segments, value.Name)
		default:
			withSteps = append(withSteps, value.Name)
		}
	}
	if err == nil || withSteps == nil {
		withSteps = slices.Insert(withSteps, 0, audioValue)
	}
	return append(withSteps, segments...)
}

// timelineOf binds values that a stage moves together. Those on the timeline that it leaves out are then out of step with them.
func (b *Binder) timelineOf(names []string) *Timeline {
	t := new(Timeline)
	b.TakesChannels()
	for _, name := range names {
		slot := b.Edit(name, Audio, Frames, Integers, Segments)
		t.members = append(t.members, member{Slot: slot, kind: b.info(slot).Kind})
	}
	if b.err != nil || b.builder.AnyInputs {
		return t
	}
	lead := b.info(t.members[0].Slot)
	b.Require(lead.Kind != Segments, "value", "segments have no length of their own: name their audio first")
	for _, m := range t.members {
		value := b.info(m.Slot)
		hasRate := value.Kind == Audio || value.Kind == Segments || value.FrameRate > 0 || value.framedByStage
		b.Require(hasRate, "value", "%q has no place in time: give its column a rate", value.Name)
		if value.aligned && lead.aligned && value.shiftedBy != lead.shiftedBy && b.runs && b.err == nil {
			b.err = outOfStep(lead, value)
		}
	}
	b.shiftsUnlessAll()
	return t
}

// shiftsUnlessAll says that the stage moves the values that it changes in time, which shifts them if it leaves any of the timeline as it is.
func (b *Binder) shiftsUnlessAll() {
	p := b.pipeline
	b.step.movesTime = true
	for slot := range Slot(len(p.values)) {
		if p.values[slot].aligned && p.visible(slot) && !b.step.touches(slot) {
			for _, moved := range b.step.writes {
				b.Shifts(moved)
			}
		}
	}
}

func outOfStep(one, other *slotInfo) error {
	if one.shiftedBy == nil {
		one, other = other, one
	}
	return fmt.Errorf("the stage %s has moved %s in time, but not %s, so they no longer fit together: put this stage before it, or name what it is to move with value",
		one.shiftedBy.name, one.Name, other.Name)
}

// Lead returns the value whose steps the stage's options count: the audio, if there is any.
func (t *Timeline) Lead(r *Row) *Value { return t.members[0].In(r) }

// Seconds returns the duration of the shortest value.
func (t *Timeline) Seconds(r *Row) float64 { return t.least(r, (*Value).Seconds) }

// Edges returns how often a second a cut may start: on each edge of the coarsest frames or samples.
func (t *Timeline) Edges(r *Row) float64 { return t.least(r, (*Value).StepsPerSecond) }

// least returns the smallest measure of the values that have samples or frames.
func (t *Timeline) least(r *Row, measure func(*Value) float64) float64 {
	smallest := math.Inf(1)
	for _, m := range t.members {
		if m.kind != Segments {
			smallest = min(smallest, measure(m.In(r)))
		}
	}
	return smallest
}

// DrawnEdges is Edges for a start that is drawn. Among audios of different rates it has only the edges at
// which their samples coincide, unless that is rare, so that a pair is not trained on a fraction of a sample apart.
func (t *Timeline) DrawnEdges(r *Row) float64 {
	shared := 0
	for _, m := range t.members {
		switch m.kind {
		case Audio:
			shared = example.SharedEdges(shared, m.In(r).Rate)
		case Frames, Integers:
			return t.Edges(r)
		}
	}
	if shared < leastSharedEdges {
		return t.Edges(r)
	}
	return float64(shared)
}

// LastStart returns the last of so many edges a second, counted from 0, from which a cut of that duration lies within every value. It is 0 if there is none.
func (t *Timeline) LastStart(r *Row, seconds, edges float64) int {
	return max(0, int((t.Seconds(r)-seconds+instant)*edges))
}

// Move applies a map to every value: to their shapes in Predict, and to their numbers too in Apply.
func (t *Timeline) Move(r *Row, m example.TimeMap) {
	for _, member := range t.members {
		v := member.In(r)
		if member.kind == Segments {
			member.moveSegments(v, m)
			continue
		}
		if rate := v.StepsPerSecond(); m.Duration > 0 {
			start := min(example.Steps(m.Start, rate), v.Length)
			member.keep(r, Span{Start: start, Length: min(v.Length-start, max(1, example.Steps(m.Duration, rate)))})
		}
		if m.Speed != 0 {
			member.changeSpeed(r, m.Speed, t.filter, t.roundsSamples)
		}
		if m.PadTo > 0 {
			member.pad(r, m)
		}
	}
}
