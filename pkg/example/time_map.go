package example

import "math"

// A TimeMap is what a stage does to the timeline. Its times are in seconds. It takes
// three steps, in the order of its fields, and leaves out each whose fields are zero.
type TimeMap struct {
	// Only the stretch of this Start and Duration stays.
	Start, Duration float64
	// Speed plays that so many times as fast.
	Speed float64
	// PadTo fills it to that duration, with zeros of which Delay go in front. Wrap repeats the stretch instead.
	PadTo, Delay float64
	Wrap         bool
}

// Steps returns how many samples or frames, of which there are rate a second, come closest to a time.
func Steps(seconds, rate float64) int { return int(math.Round(seconds * rate)) }

// sliver is the longest remainder of a cut segment that is put down to rounding.
const sliver = 1e-8

// Move changes the segments in place, and returns those that are left.
func (m TimeMap) Move(segments []Segment) []Segment {
	speed := m.Speed
	if speed == 0 {
		speed = 1
	}
	kept := segments[:0]
	for _, s := range segments {
		if m.Duration > 0 {
			s.Start, s.End = max(s.Start-m.Start, 0), min(s.End-m.Start, m.Duration)
		}
		s.Start, s.End = s.Start/speed+m.Delay, s.End/speed+m.Delay
		if s.End-s.Start > sliver {
			kept = append(kept, s)
		}
	}
	once, period := len(kept), m.Duration/speed
	for shift := period; m.Wrap && once > 0 && period > 0 && shift < m.PadTo; shift += period {
		for _, s := range kept[:once] {
			s.Start, s.End = s.Start+shift, min(s.End+shift, m.PadTo)
			if s.End-s.Start > sliver {
				kept = append(kept, s)
			}
		}
	}
	return kept
}
