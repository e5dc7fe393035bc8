package featurize

import (
	"slices"
	"sync"
)

const (
	// wastefulRatio is from how many cuts on a recording should not be decoded whole for one of them.
	wastefulRatio = 10
	// resampleReach is more than any filter of resample reaches on each side, in samples of the lower rate.
	resampleReach = 128
)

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

// storedPart returns the stored steps from which a span of the value is made. If the value has been
// resampled, they start where the samples of both rates coincide, so that the filter has the same phases.
func (v *Value) storedPart(span Span) Span {
	if v.stored.rate == v.Rate {
		return span
	}
	common := greatestCommonDivisor(v.stored.rate, v.Rate)
	in, out := v.stored.rate/common, v.Rate/common
	reach := resampleReach * max(1, (in+out-1)/out)
	end := min(v.stored.length, (span.Start+span.Length)*in/out+1+reach)
	start := max(0, min(span.Start*in/out, end-1)-reach) / in * in
	return Span{start, end - start}
}
