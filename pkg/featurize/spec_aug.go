package featurize

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

const maxMasks = 1000

// The warp and the two chances of spec_aug have streams of their own, so that they do not move the masks.
const (
	warpChanceDraw = iota
	warpDraw
	maskChanceDraw
)

// specAug masks runs of frames and runs of bins. By default it does so as WeNet does: a run starts anywhere, is at least one wide, is
// cut off at the edge, and becomes zeros. A `preset` gives the SpecAugment of Lhotse or of NeMo.
type specAug struct {
	KeepsShape
	// Preset sets the defaults of the other options to a toolkit's, and `speechfeed explain` prints them.
	Preset string `yaml:"preset" choices:"lhotse,nemo"`
	// Value names the features.
	Value string `yaml:"value"`

	// TimeMasks counts the runs of frames.
	TimeMasks int `yaml:"time_masks"`
	// FreqMasks counts the runs of bins.
	FreqMasks int `yaml:"freq_masks"`
	// MaxFrames is the longest run of frames.
	MaxFrames int `yaml:"max_frames"`
	// MaxBins is the longest run of bins.
	MaxBins int `yaml:"max_bins"`
	// TimeWidth, with `max_frames: 0`, draws runs as Lhotse and NeMo do: narrower than this, perhaps empty, and wholly inside the
	// utterance. Below 1 it is a share of the utterance's frames.
	TimeWidth *float64 `yaml:"time_width"`
	// FreqWidth, with `max_bins: 0`, does the same for runs of bins.
	FreqWidth *int `yaml:"freq_width"`
	// MaxTimeShare, if set, lowers `time_masks` and `time_width` for a short utterance, so that at most this share of it is masked.
	MaxTimeShare float64 `yaml:"max_time_share"`
	// Fill is what the runs become. The mean is that of all the utterance's values before any is masked.
	Fill string `yaml:"fill" choices:"zero,mean"`
	// MaskValue, if set, replaces `fill`.
	MaskValue *float64 `yaml:"mask_value"`
	// MaskProbability is the chance that an utterance is masked.
	MaskProbability float64 `yaml:"mask_probability"`

	// TimeWarp, if set, first moves a random frame by up to so many, and stretches the frames on each side of it to fit, as torch's
	// bicubic resize does.
	TimeWarp int `yaml:"time_warp"`
	// WarpProbability is the chance that an utterance is warped, whether or not it is masked.
	WarpProbability float64 `yaml:"warp_probability"`
	Augments

	features Slot
}

func defaultSpecAug() Stage {
	return &specAug{
		Value: featuresValue, TimeMasks: 2, FreqMasks: 2, MaxFrames: 50, MaxBins: 10, Fill: "zero", MaskProbability: 1, WarpProbability: 1,
	}
}

func (*specAug) presets() map[string]preset {
	return map[string]preset{
		"lhotse": {
			"time_masks": 10, "time_width": 100, "max_frames": 0, "max_time_share": 0.15, "freq_masks": 2, "freq_width": 27, "max_bins": 0,
			"fill": "mean", "mask_probability": 0.9, "time_warp": 80, "warp_probability": 0.9,
		},
		"nemo": {"time_masks": 0, "time_width": 10, "max_frames": 0, "freq_masks": 0, "freq_width": 10, "max_bins": 0},
	}
}

func (s *specAug) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "time_masks", s.TimeMasks, 0, maxMasks)
	requireWithin(b, "freq_masks", s.FreqMasks, 0, maxMasks)
	s.checkWidths(b)
	requireWithin(b, "max_time_share", s.MaxTimeShare, 0, 1)
	if s.MaskValue != nil {
		requireWithin(b, "mask_value", *s.MaskValue, -math.MaxFloat32, math.MaxFloat32)
		if overflowsFloat16(*s.MaskValue) {
			b.step.pastFloat16 = "mask_value"
		}
	}
	requireWithin(b, "mask_probability", s.MaskProbability, 0, 1)
	requireWithin(b, "time_warp", s.TimeWarp, 0, maxHop)
	requireWithin(b, "warp_probability", s.WarpProbability, 0, 1)
	if s.Preset != "" && s.TimeMasks+s.FreqMasks+s.TimeWarp == 0 {
		b.Warn("it masks nothing: set time_masks and freq_masks")
	}
}

// checkWidths sees to it that each axis has one of the two ways to draw a run.
func (s *specAug) checkWidths(b *Binder) {
	const bothWays = "draws runs in another way than %s, which a preset sets too: give that alone, with %s: 0"
	if s.TimeWidth == nil {
		b.Require(s.MaxFrames >= 1 || s.TimeMasks == 0, "max_frames", "must be at least 1; time_masks: 0 turns these masks off")
		b.Require(s.MaxTimeShare == 0, "max_time_share", "needs time_width")
	} else {
		b.Require(s.MaxFrames == 0, "max_frames", bothWays, "time_width", "max_frames")
		requireWithin(b, "time_width", *s.TimeWidth, 0, maxHop)
		b.Require(*s.TimeWidth != 1, "time_width", "1 could mean one frame, which masks nothing, or all of them: write 0 or 0.999")
	}
	if s.FreqWidth == nil {
		b.Require(s.MaxBins >= 1 || s.FreqMasks == 0, "max_bins", "must be at least 1; freq_masks: 0 turns these masks off")
	} else {
		b.Require(s.MaxBins == 0, "max_bins", bothWays, "freq_width", "max_bins")
		requireWithin(b, "freq_width", *s.FreqWidth, 0, maxHop)
	}
}

func (s *specAug) Apply(r *Row, draw Draws) error {
	v := s.features.In(r)
	if s.TimeWarp > 0 && v.Length > 2*s.TimeWarp+1 && !isLeftAlone(s.WarpProbability, draw.Fork(warpChanceDraw)) {
		from, to := s.drawMove(draw.Fork(warpDraw), v.Length)
		moveFrame(r, v, from, to, (*cubicTaps).centreAsTorch)
	}
	if isLeftAlone(s.MaskProbability, draw.Fork(maskChanceDraw)) {
		r.NoteName("masks", "nothing")
		return nil
	}
	values, fill := v.Floats[:v.Length*v.Width], s.fillFor(v)
	frames, bins := s.frameRuns(v.Length), s.binRuns()
	for range frames.count {
		start, end := frames.draw(&draw, v.Length)
		r.NoteSpan("frames", start, end)
		fillRuns(values[start*v.Width:end*v.Width], v.Width, 0, v.Width, fill)
	}
	for range bins.count {
		start, end := bins.draw(&draw, v.Width)
		r.NoteSpan("bins", start, end)
		fillRuns(values, v.Width, start, end, fill)
	}
	return nil
}

func (s *specAug) drawMove(draw Draws, frames int) (from, to int) {
	from = draw.Between(s.TimeWarp+1, frames-s.TimeWarp-1)
	return from, draw.Between(from-s.TimeWarp, from+s.TimeWarp)
}

func (s *specAug) fillFor(v *Value) float32 {
	switch values := v.Floats[:v.Length*v.Width]; {
	case s.MaskValue != nil:
		return float32(*s.MaskValue)
	case s.Fill == "mean":
		return float32(dsp.Sum(values) / float64(len(values)))
	default:
		return 0
	}
}

// maskRuns says how many runs one axis gets, and how they are drawn.
type maskRuns struct {
	count int
	// If widest is set, drawSpan draws the runs. Otherwise each is narrower than limit.
	widest int
	limit  float64
}

func (s *specAug) binRuns() maskRuns {
	if s.FreqWidth == nil {
		return maskRuns{count: s.FreqMasks, widest: s.MaxBins}
	}
	return maskRuns{count: s.FreqMasks, limit: float64(*s.FreqWidth)}
}

func (s *specAug) frameRuns(frames int) maskRuns {
	if s.TimeWidth == nil {
		return maskRuns{count: s.TimeMasks, widest: s.MaxFrames}
	}
	runs := maskRuns{count: s.TimeMasks, limit: *s.TimeWidth}
	if runs.limit < 1 {
		runs.limit *= float64(frames)
	}
	if allowed := float64(s.MaxTimeShare * float64(frames)); allowed > 0 && runs.count > 0 && runs.limit > 0 {
		runs.count = int(min(float64(runs.count), math.Ceil(allowed/runs.limit)))
		runs.limit = min(runs.limit, float64(int(allowed)/runs.count))
	}
	return runs
}

func (m maskRuns) draw(draw *Draws, size int) (start, end int) {
	if m.widest > 0 {
		return drawSpan(draw, size, m.widest)
	}
	width := min(int(draw.Float()*m.limit), size)
	start = int(draw.Float() * float64(size-width))
	return start, start + width
}

// drawSpan draws a start below size and a width from 1 to widest, and cuts the span off at size.
func drawSpan(draw *Draws, size, widest int) (start, end int) {
	start = draw.Below(size)
	return start, start + min(draw.Between(1, widest), size-start)
}

// fillRuns sets the bins from start up to end in each of the frames.
func fillRuns(frames []float32, width, start, end int, fill float32) {
	if len(frames) == 0 {
		return
	}
	first := frames[start:end]
	for i := range first {
		first[i] = fill
	}
	for at := width; at < len(frames); at += width {
		copy(frames[at+start:], first)
	}
}
