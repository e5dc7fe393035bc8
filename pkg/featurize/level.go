package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

const maxDecibels = 100.0

// Each choice of noise, reverb and gain has a stream of its own, so that one option does not move another's draws.
const (
	recordingDraw = iota
	offsetDraw
	decibelsDraw
)

// isLeftAlone reports whether something of that probability does not happen.
func isLeftAlone(probability float64, draw Draws) bool { return draw.Float() >= probability }

func requireDecibels(b *Binder, option string, bounds []float64) {
	b.Require(len(bounds) == 1 || len(bounds) == 2 && bounds[0] <= bounds[1], option, "must be a number of decibels, or [lowest, highest]")
	for _, bound := range bounds {
		requireWithin(b, option, bound, -maxDecibels, maxDecibels)
	}
}

func drawDecibels(bounds []float64, draw Draws) float64 {
	draw = draw.Fork(decibelsDraw)
	return bounds[0] + float64((bounds[len(bounds)-1]-bounds[0])*draw.Float())
}

// amplify multiplies samples that have the given peak by factor or, with the guard,
// by as much of it as keeps them within [-1, 1]. It returns what it has multiplied them by.
func amplify(r *Row, samples []float32, peak float32, factor float64, guard bool) float64 {
	limit := float32(math.MaxFloat32)
	if guard {
		limit = 1
		if reached := float64(peak) * factor; reached > 1 {
			r.Note("lowered from a peak of", reached)
			factor = 1 / float64(peak)
		}
	}
	if factor != 1 {
		dsp.Scale(samples, float32(factor), limit)
	}
	return factor
}

func scale(samples []float32, factor float64) {
	if factor != 1 {
		dsp.Scale(samples, float32(factor), math.MaxFloat32)
	}
}

// scaleAll keeps audios in proportion with the one that a factor was measured on.
func scaleAll(r *Row, audios []Slot, factor float64) {
	for _, audio := range audios {
		scale(audio.In(r).Floats, factor)
	}
}

// guardedAudios binds the audio that a stage changes and then, if its guard against clipping applies to the timeline, the others there.
func (b *Binder) guardedAudios(name string, guard bool) []Slot {
	b.step.forksDraws = true
	switch {
	case name != "":
		return b.Audios([]string{name})
	case guard:
		return b.Audios(nil)
	default:
		return b.Audios([]string{audioValue})
	}
}
