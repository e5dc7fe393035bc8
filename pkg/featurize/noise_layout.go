package featurize

import "iter"

// UncoveredSeconds is how much of a row's end recordings that lie end to end may leave bare.
const UncoveredSeconds = 0.05

// A placement says which part of a recording is added where.
type placement struct {
	rec *Recording
	// taken counts the recording's steps, and covered those of the value.
	taken, covered Span
	// loops says that taken is all of the recording, which is repeated.
	loops bool
}

// stepsCovering returns how many of the recording's steps last as long as so many of the value's.
func (rec *Recording) stepsCovering(steps int, v *Value) int {
	if v.Rate == 0 {
		return steps
	}
	return (steps*rec.Rate + v.Rate - 1) / v.Rate
}

// placements lays the row's recordings over a value.
func (s *noise) placements(r *Row, v *Value, draw Draws) iter.Seq[placement] {
	return func(yield func(placement) bool) {
		first, offsets := &r.Recordings[s.index], draw.Fork(offsetDraw)
		for n, at := 0, 0; n < first.Count(); n++ {
			rec, left := first.Nth(n), v.Length-at
			if n > 0 && float64(left) <= UncoveredSeconds*v.StepsPerSecond() {
				return
			}
			p := placement{rec: rec, taken: Span{Length: rec.Length}, covered: Span{Start: at, Length: left}}
			switch needed := rec.stepsCovering(left, v); {
			case rec.Length > needed && s.Offset == "start":
				p.taken.Length = needed
			case rec.Length > needed:
				p.taken = Span{Start: offsets.Between(0, rec.Length-needed), Length: needed}
			case rec.Length == needed:
			case s.Fill == "loop":
				p.loops = true
			case v.Rate > 0:
				p.covered.Length = rec.Length * v.Rate / rec.Rate
			default:
				p.covered.Length = rec.Length
			}
			if !yield(p) {
				return
			}
			at += p.covered.Length
		}
	}
}

// numbersOf returns a placement's samples or frames, as many as it covers and at the value's rate. The caller must not change them.
func (s *noise) numbersOf(r *Row, p placement, v *Value, draw Draws) []float32 {
	rec, stride, unit := p.rec, 1, "sample"
	if s.inFeatures {
		stride, unit = v.Width, "frame"
	}
	numbers := rec.Samples[(p.taken.Start-s.needed(p).Start)*stride:][:p.taken.Length*stride]
	if !p.loops {
		r.NoteSpan("its "+unit+"s", p.taken.Start, p.taken.End())
		return rec.samplesAt(r, numbers, v.Rate, p.covered.Length)[:p.covered.Length*stride]
	}
	once, scratch, offset := rec.samplesAt(r, numbers, v.Rate, 0), ScratchOf[recordingScratch](r), 0
	if s.Offset != "start" {
		draw = draw.Fork(offsetDraw)
		offset = draw.Below(len(once) / stride)
	}
	r.NoteCount("looped from "+unit, offset)
	scratch.looped = resize(scratch.looped, p.covered.Length*stride)
	loop(scratch.looped, once, offset*stride)
	return scratch.looped
}

// needed returns what is read of a placement's recording. Each item of a list takes a part of its own, so for those it is all.
func (s *noise) needed(p placement) Span {
	if s.step.lists != nil {
		return Span{Length: p.rec.Length}
	}
	return p.taken
}

// loop fills out with samples over and over, from an offset into them on.
func loop(out, samples []float32, offset int) {
	done := copy(out, samples[offset:])
	done += copy(out[done:], samples[:offset])
	for 0 < done && done < len(out) {
		done += copy(out[done:], out[:done])
	}
}
