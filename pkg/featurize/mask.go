package featurize

import "github.com/speechfeed/speechfeed/internal/dsp"

// mask fills runs of bins (`freq_mask`) or of frames (`time_mask`), drawn as ESPnet and PaddleSpeech draw them.
type mask struct {
	KeepsShape
	// Value names the features.
	Value string `yaml:"value"`
	// Count is the number of runs.
	Count int `yaml:"count"`
	// Limit bounds a run, which is 0 to `limit` − 1 wide.
	Limit int `yaml:"limit"`
	// Fill is what a run becomes. The mean is that of all the utterance's values, earlier masks included.
	Fill string `yaml:"fill" choices:"zero,mean"`
	Augments

	inTime   bool
	features Slot
}

func defaultFreqMask() Stage { return &mask{Value: featuresValue, Count: 2, Limit: 30, Fill: "zero"} }

func defaultTimeMask() Stage {
	return &mask{Value: featuresValue, Count: 2, Limit: 40, Fill: "zero", inTime: true}
}

func (s *mask) Setup(b *Binder) {
	s.features = b.Edit(s.Value, Frames)
	requireWithin(b, "count", s.Count, 0, maxMasks)
	requireWithin(b, "limit", s.Limit, 0, maxHop)
}

func (s *mask) Skips(*Row, Draws) bool { return s.Count == 0 || s.Limit <= 1 }

func (s *mask) Apply(r *Row, draw Draws) error {
	v := s.features.In(r)
	values := v.Floats[:v.Length*v.Width]
	// A time mask is one run of the whole matrix; a frequency mask is one run in each frame.
	axis, size, unit, period := "bins", v.Width, 1, v.Width
	if s.inTime {
		axis, size, unit, period = "frames", v.Length, v.Width, len(values)
	}
	withMean, total := s.Fill == "mean", 0.0
	if withMean {
		total = dsp.Sum(values)
	}
	for left := s.Count; left > 0; left-- {
		start, end := s.drawRun(&draw, size)
		r.NoteSpan(axis, start, end)
		fill := float32(total / float64(len(values)))
		for at := 0; at < len(values) && start < end; at += period {
			run := values[at+start*unit : at+end*unit]
			if withMean && left > 1 {
				total += float64(float64(fill)*float64(len(run))) - dsp.Sum(run)
			}
			for i := range run {
				run[i] = fill
			}
		}
	}
	return nil
}

// drawRun keeps the toolkits' quirk: the start leaves room for one draw, but the width is another.
func (s *mask) drawRun(draw *Draws, size int) (start, end int) {
	room, width := draw.Below(s.Limit), draw.Below(s.Limit)
	if room == 0 || room >= size {
		return 0, 0
	}
	start = draw.Below(size - room)
	return start, min(start+width, size)
}
