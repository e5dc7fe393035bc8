package featurize

const maxMasks = 1000

// specAug zeroes runs of frames and then runs of bins, as WeNet does. A mask starts anywhere, is at least one wide, and is cut off
// at the edge.
type specAug struct {
	KeepsShape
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

	features Slot
}

func defaultSpecAug() Stage {
	return &specAug{Value: featuresValue, TimeMasks: 2, FreqMasks: 2, MaxFrames: 50, MaxBins: 10}
}

func (s *specAug) Setup(b *Binder) {
	b.augments()
	s.features = b.Edit(s.Value, Frames)
	b.Require(0 <= s.TimeMasks && s.TimeMasks <= maxMasks, "time_masks", "must be from 0 to %d", maxMasks)
	b.Require(0 <= s.FreqMasks && s.FreqMasks <= maxMasks, "freq_masks", "must be from 0 to %d", maxMasks)
	b.Require(s.MaxFrames >= 1 || s.TimeMasks == 0, "max_frames", "must be at least 1; time_masks: 0 turns these masks off")
	b.Require(s.MaxBins >= 1 || s.FreqMasks == 0, "max_bins", "must be at least 1; freq_masks: 0 turns these masks off")
}

func (s *specAug) Apply(r *Row, draw Draws) error {
	v := s.features.In(r)
	for range s.TimeMasks {
		start, end := drawSpan(&draw, v.Length, s.MaxFrames)
		r.drewSpan("frames", start, end)
		clear(v.Floats[start*v.Width : end*v.Width])
	}
	for range s.FreqMasks {
		start, end := drawSpan(&draw, v.Width, s.MaxBins)
		r.drewSpan("bins", start, end)
		for frame := range v.Length {
			clear(v.Floats[frame*v.Width:][start:end])
		}
	}
	return nil
}

// drawSpan draws a start below size and a width from 1 to widest, and cuts the span off at size.
func drawSpan(draw *Draws, size, widest int) (start, end int) {
	start = draw.Below(size)
	return start, start + min(draw.Between(1, widest), size-start)
}
