package featurize

import (
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/pkg/example"
)

// wastefulRatio is from how many cuts on a recording should not be decoded whole for one of them.
const wastefulRatio = 10

// narrow lets the caller load only the part of each value that the timeline's cut keeps, where no earlier stage needs more.
// One change of rate needs only a little more. It returns a function for Predict, which warns if a long recording is read whole.
func (b *Binder) narrow(t *Timeline) (warnOfWaste func(r *Row, seconds float64)) {
	p := b.pipeline
	for i := 0; i < len(t.members) && b.runs && b.err == nil; i++ {
		m, resamplers, others := &t.members[i], 0, 0
		for _, earlier := range p.steps {
			drawn, isPartner := earlier.Stage.(*partner)
			_, isResample := earlier.Stage.(*resample)
			switch {
			case !earlier.touches(m.Slot) || isPartner && drawn.resample == nil:
			case isResample || isPartner:
				resamplers++
			default:
				others++
			}
		}
		m.narrows = p.values[m.Slot].supplied && !p.values[m.Slot].List && others == 0 && resamplers <= 1
		if m.narrows && !slices.Contains(p.narrowed, m.Slot) {
			p.narrowed = append(p.narrowed, m.Slot)
		}
	}
	// What an earlier stage has cut is no longer the recording.
	isCut := slices.ContainsFunc(p.steps, func(s *step) bool { return s == p.splitter }) || b.info(t.members[0].Slot).List
	warn := sync.OnceFunc(func() {
		b.Warn("it follows other stages, so long recordings are decoded whole: put it first to read only what it keeps")
	})
	return func(r *Row, seconds float64) {
		if !isCut && !t.members[0].narrows && t.Lead(r).Seconds() > wastefulRatio*seconds {
			warn()
		}
	}
}

// storedPart returns the stored steps from which a span of the value is made.
func (v *Value) storedPart(span Span) Span {
	if v.stored.rate == v.Rate {
		return span
	}
	return example.ResampledFrom(span, v.stored.rate, v.Rate, v.stored.length)
}
