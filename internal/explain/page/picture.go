package page

import (
	"bytes"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"math"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const (
	maxColumns = 1600
	maxLines   = 256
	waveLines  = 48

	// The palette has the shades from low to high, and then these.
	shades    = 254
	nonFinite = shades
	blank     = shades + 1
)

var palette = newPalette()

// newPalette grows lighter all the way, so it reads without colour vision too.
func newPalette() color.Palette {
	stops := [][3]float64{{16, 12, 48}, {56, 62, 140}, {36, 128, 150}, {70, 190, 120}, {250, 240, 110}}
	colours := make(color.Palette, shades, blank+1)
	for i := range colours {
		stop, along := math.Modf(float64(i*(len(stops)-1)) / shades)
		mix := func(k int) uint8 { return uint8((1-along)*stops[int(stop)][k] + along*stops[int(stop)+1][k]) }
		colours[i] = color.RGBA{mix(0), mix(1), mix(2), 255}
	}
	return append(colours, color.RGBA{255, 0, 60, 255}, color.RGBA{})
}

// A picture shows a series over its padded length.
type picture struct {
	Name, Caption string
	// Class is map, coarse for a map whose cells are large enough to tell apart, or wave.
	Class  string
	Source template.HTMLAttr
	// Padding is where the padding starts, and Fault where the first non-finite value is. Each may be empty.
	Padding, Fault string
	// X and Y are the ticks of the axes. A wave has none in Y.
	X, Y []tick
}

func finite(x float32) bool { return -math.MaxFloat32 <= x && x <= math.MaxFloat32 }

// extremes returns the least and the greatest of the finite values, or zeros.
func extremes(values []float32) (low, high float32) {
	low, high = math.MaxFloat32, -math.MaxFloat32
	for _, x := range values {
		// Most values lie between, and the built-in min and max are slow for the sake of NaN.
		if (x < low || x > high) && finite(x) {
			low, high = min(low, x), max(high, x)
		}
	}
	if low > high {
		return 0, 0
	}
	return low, high
}

// faults counts the non-finite values of a series, and returns the step of the first.
func faults(s *explain.Series) (count, first int) {
	for i, x := range s.Floats {
		if !finite(x) {
			count++
			if count == 1 {
				first = i / s.Width
			}
		}
	}
	return count, first
}

// draw makes a picture of at most about the given number of pixels, on an axis of so many steps. The series is not empty, and fits that.
func draw(s *explain.Series, steps, pixels int) picture {
	values := make([]float32, steps*s.Width)
	copy(values, s.Floats)
	for i, n := range s.Ints {
		values[i] = float32(n)
	}
	low, high := extremes(values[:s.Length*s.Width])
	p := picture{Name: s.Name, Caption: fmt.Sprintf("%s · values from %.4g to %.4g", describe(s, s.Steps()), low, high)}
	p.X = timeTicks(steps, s.StepsPerSecond)
	var canvas *image.Paletted
	if s.Width == 1 {
		p.Class, canvas = "wave", newCanvas(steps, waveLines, pixels)
		paintWave(canvas, values, max(-low, high))
	} else {
		p.Class, canvas = "map", newCanvas(steps, s.Width, pixels)
		paintMap(canvas, values, s.Width, low, high)
		p.Y = binTicks(s.Width)
		if steps < maxColumns/8 || s.Kind == featurize.Integers {
			p.Class = "coarse"
		}
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, canvas); err != nil {
		panic(err) // The canvas is not empty.
	}
	p.Source = source("image/png", encoded.Bytes())
	if s.Length < steps {
		p.Padding = percent(float64(s.Length), float64(steps))
	}
	if count, first := faults(s); count > 0 {
		p.Fault = percent(float64(first)+0.5, float64(steps))
	}
	return p
}

// timeTicks divides an axis of so many steps: in seconds if they have a rate, and else in frames.
func timeTicks(steps int, rate float64) (ticks []tick) {
	end, format := float64(steps), "frame %s"
	if rate > 0 {
		end, format = end/rate, "%s s"
	}
	for _, value := range multiples(0, end, tickInterval(end, rate == 0)) {
		ticks = append(ticks, tick{percent(value, end), fmt.Sprintf(format, short(value))})
	}
	return ticks
}

// binTicks marks the middles of some bins. The first is at the bottom.
func binTicks(bins int) (ticks []tick) {
	height := float64(bins)
	for _, bin := range multiples(0, height-1, tickInterval(height-1, true)) {
		ticks = append(ticks, tick{percent(height-bin-0.5, height), "bin " + short(bin)})
	}
	return ticks
}

// hertzTicks marks the octaves from 1 kHz up, on the spectrogram of audio at a rate.
func hertzTicks(rate int) []tick {
	highest := float64(rate) / 2
	top, ticks := dsp.SlaneyMel(highest), []tick{{"100%", "0 kHz"}}
	for hertz := 1000.0; hertz <= highest; hertz *= 2 {
		ticks = append(ticks, tick{percent(top-dsp.SlaneyMel(hertz), top), short(hertz/1000) + " kHz"})
	}
	return ticks
}

// describe gives the length of a series, and that of its padding.
func describe(s *explain.Series, padded int) string {
	text := plural.Count(s.Length, "frame") + fmt.Sprintf(" × %d", s.Width)
	if s.Kind == featurize.Audio {
		text = plural.Count(s.Length, "sample")
	} else if s.Kind == featurize.Integers && s.Width == 1 {
		text = plural.Count(s.Length, "id")
	}
	if padded > s.Length {
		text += fmt.Sprintf(", padded to %d", padded)
	}
	return text
}

func newCanvas(steps, width, pixels int) *image.Paletted {
	lines := min(width, maxLines)
	return image.NewPaletted(image.Rect(0, 0, max(1, min(steps, maxColumns, pixels/lines)), lines), palette)
}

// paintMap puts the first bin at the bottom. A pixel that covers several values shows the
// first, as a mean would wash masks out, but a non-finite value among them always shows.
func paintMap(canvas *image.Paletted, values []float32, width int, low, high float32) {
	size, steps := canvas.Rect.Size(), len(values)/width
	scale := 0.0
	if high > low {
		scale = (shades - 1) / (float64(high) - float64(low))
	}
	for x := range size.X {
		frame := values[x*steps/size.X*width:]
		for y := range size.Y {
			if shade := (float64(frame[y*width/size.Y]) - float64(low)) * scale; shade > 0 {
				canvas.SetColorIndex(x, size.Y-1-y, uint8(math.Round(min(shade, shades-1))))
			}
		}
	}
	for i, value := range values {
		if !finite(value) {
			canvas.SetColorIndex(i/width*size.X/steps, size.Y-1-i%width*size.Y/width, nonFinite)
		}
	}
}

func paintWave(canvas *image.Paletted, values []float32, peak float32) {
	size := canvas.Rect.Size()
	line := func(value float32) int {
		return int(math.Round(float64(size.Y-1) * (1 - float64(value)/max(float64(peak), math.SmallestNonzeroFloat32)) / 2))
	}
	for x := range size.X {
		covered := values[x*len(values)/size.X : (x+1)*len(values)/size.X]
		low, high := extremes(covered)
		top, bottom, ink := line(min(max(high, 0), peak)), line(max(min(low, 0), -peak)), uint8(shades/2)
		for _, value := range covered {
			if !finite(value) {
				top, bottom, ink = 0, size.Y, nonFinite
			}
		}
		for y := range size.Y {
			canvas.SetColorIndex(x, y, blank)
			if top <= y && y <= bottom {
				canvas.SetColorIndex(x, y, ink)
			}
		}
	}
}

// spectrogram returns the log-mel frames of audio and its padding, or nil if it has too few samples or no rate.
func spectrogram(audio *explain.Series) *explain.Series {
	const bins, framesPerSecond, floor = 80, 100, 1e-4
	hop, size := audio.Rate/framesPerSecond, 512
	for size < 3*hop && size < dsp.MaxFFT {
		size *= 2
	}
	if hop == 0 || audio.Length < hop {
		return nil
	}
	mel, err := dsp.NewMel(dsp.MelOptions{Rate: audio.Rate, FFTSize: size, WindowLength: size, Hop: hop, Bins: bins, Center: true, DropLastFrame: true, LogFloor: floor})
	if err != nil {
		return nil
	}
	frames := &explain.Series{Name: audio.Name, Kind: featurize.Frames, Length: mel.Frames(audio.Length), Width: bins}
	frames.StepsPerSecond, frames.Aligned = float64(audio.Rate)/float64(hop), audio.Aligned
	frames.Floats = make([]float32, mel.Frames(len(audio.Floats))*bins)
	mel.Compute(frames.Floats, audio.Floats)
	return frames
}
