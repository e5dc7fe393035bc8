package featurize

import (
	"slices"

	"github.com/speechfeed/speechfeed/pkg/example"
)

const (
	minExcerptSeconds, maxExcerptSeconds = 0.001, 86400.0
	maxExcerptSamples                    = 1 << 28
)

// An excerpt is what chunk and windows share: a cut of one length, whose start is theirs to choose.
type excerpt struct {
	// Value names what to cut, led by the value whose steps `samples` and `start` count. The default is everything on the timeline.
	Value []string `yaml:"value"`
	// Seconds is the length of a cut.
	Seconds float64 `yaml:"seconds"`
	// Samples is that length in samples of the audio, in place of `seconds`.
	Samples int `yaml:"samples"`
	// Pad fills a shorter cut to that length, with zeros or by repeating it from its start. The padding counts in the lengths.
	Pad string `yaml:"pad" choices:"zeros,wrap"`
	// Start names a further field: the cut's first sample.
	Start string `yaml:"start"`
	// KeepText says that an utterance's text holds for any part of it, as a label does.
	// Without it, a job that delivers a cut beside its text or tokens is refused.
	KeepText bool `yaml:"keep_text"`

	timeline    *Timeline
	start       integerOutput
	warnOfWaste func(r *Row, seconds float64)
}

func (e *excerpt) bind(b *Binder) {
	e.timeline = b.Timeline(e.Value)
	e.warnOfWaste = b.narrow(e.timeline)
	e.start = b.writeInteger(e.Start, 0)
	b.keepsSamples()
	lead := b.info(e.timeline.members[0].Slot)
	// The row's text does not describe another row's audio, or a column that is kept apart.
	isOwn := func(m member) bool { return !b.info(m.Slot).supplied || b.info(m.Slot).aligned }
	b.cuts(e.KeepText, cutMend).leavesOwnSpeech = !slices.ContainsFunc(e.timeline.members, isOwn)
	switch {
	case !b.Require(e.Seconds != 0 || e.Samples != 0, "seconds", "give the length of a cut, in seconds or samples"):
	case e.Samples == 0:
		requireWithin(b, "seconds", e.Seconds, minExcerptSeconds, maxExcerptSeconds)
	default:
		b.Require(e.Seconds == 0, "samples", "give seconds or samples, not both")
		b.Require(lead.Kind == Audio || b.builder.AnyInputs, "samples", "%q holds no samples: give seconds", lead.Name)
		requireWithin(b, "samples", e.Samples, 1, maxExcerptSamples)
	}
}

// duration returns the length of a full cut, which is a whole number of the lead's steps.
func (e *excerpt) duration(r *Row) float64 {
	steps, rate := e.Samples, e.timeline.Lead(r).StepsPerSecond()
	if steps == 0 {
		steps = max(1, example.Steps(e.Seconds, rate))
	}
	return float64(steps) / rate
}

// cut keeps as much of a full cut, from that time on, as every value has.
func (e *excerpt) cut(r *Row, start float64) error {
	full, lead := e.duration(r), e.timeline.Lead(r)
	m := example.TimeMap{Start: start, Duration: full, Wrap: e.Pad == "wrap"}
	if left := e.timeline.Seconds(r) - start; left < full-2*instant {
		m.Duration = left
	}
	if m.Duration <= 0 {
		return errNothingToCut
	}
	if e.Pad != "" {
		m.PadTo = full
	}
	if r.applying {
		first, unit := example.Steps(start, lead.StepsPerSecond()), "samples"
		if lead.Rate == 0 {
			unit = "frames"
		}
		r.NoteSpan(unit, first, first+example.Steps(m.Duration, lead.StepsPerSecond()))
		e.start.set(r, first)
	} else {
		e.warnOfWaste(r, full)
	}
	e.timeline.Move(r, m)
	return nil
}

var errNothingToCut = &Unusable{Reason: "with an empty value on the timeline, so that there is nothing to cut"}
