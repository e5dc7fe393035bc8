package job

import (
	"cmp"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// Filter leaves utterances out of the plan. All bounds are inclusive.
type Filter struct {
	// MinSeconds is the shortest audio to keep, as it is stored.
	MinSeconds float64 `yaml:"min_seconds,omitempty"`
	// MaxSeconds is the longest audio to keep, as it is stored.
	MaxSeconds *float64 `yaml:"max_seconds,omitempty"`
	// MinSamples is the fewest samples, at the stored rate.
	MinSamples float64 `yaml:"min_samples,omitempty"`
	// MaxSamples is the most samples, at the stored rate.
	MaxSamples *float64 `yaml:"max_samples,omitempty"`
	// SecondsFrom names other audio, or a column of numbers, that gives the seconds.
	SecondsFrom string `yaml:"seconds_from,omitempty"`

	// AfterStages has the bounds on seconds, samples and ticks measure the audio as the stages leave it, anew in each epoch.
	AfterStages bool `yaml:"after_stages,omitempty"`

	// Where keeps the rows whose [columns meet these conditions](data.md#filtering-by-columns). They need not be kept.
	Where map[string]Condition `yaml:"where,omitempty"`

	// TicksPerSecond turns seconds into ticks, in float64 and not rounded, as toolkits bound them:
	// 1.1 s is just over 110 ticks. The default is 100.
	TicksPerSecond float64 `yaml:"ticks_per_second,omitempty"`
	// MinTicks is the fewest ticks.
	MinTicks float64 `yaml:"min_ticks,omitempty"`
	// MaxTicks is the most ticks.
	MaxTicks *float64 `yaml:"max_ticks,omitempty"`
	// MinTokensPerTick is the lowest ratio of tokens to ticks.
	MinTokensPerTick float64 `yaml:"min_tokens_per_tick,omitempty"`
	// MaxTokensPerTick is the highest ratio of tokens to ticks.
	MaxTokensPerTick *float64 `yaml:"max_tokens_per_tick,omitempty"`

	// MinTokens is the fewest token ids.
	MinTokens float64 `yaml:"min_tokens,omitempty"`
	// MaxTokens is the most token ids.
	MaxTokens *float64 `yaml:"max_tokens,omitempty"`
	// MinFrames is the fewest frames of features, after all stages.
	MinFrames float64 `yaml:"min_frames,omitempty"`
	// MaxFrames is the most frames of features, after all stages.
	MaxFrames *float64 `yaml:"max_frames,omitempty"`

	// CTC leaves out utterances with too few frames for a CTC loss, which would be infinite. A token needs
	// one of the model's output frames, and two equal neighbours one more between them.
	CTC *CTC `yaml:"ctc,omitempty"`
}

// CTC says how a model turns the frames of the features, or else the samples, into output frames:
// (frames - window) / subsampling + 1, rounded down.
type CTC struct {
	// Subsampling is the input frames for each output frame. The default is 1.
	Subsampling int `yaml:"subsampling,omitempty"`
	// Window is the input frames that the first output frame needs. The default is `subsampling`.
	Window int `yaml:"window,omitempty"`
	// Repeats, if it is false, asks for no frame between equal neighbours, as a transducer needs none.
	Repeats *bool `yaml:"repeats,omitempty"`
}

// Needs returns the fewest output frames that tokens can be aligned to.
func (c *CTC) Needs(tokens []int64) (frames int) {
	frames = len(tokens)
	for i := 1; i < len(tokens) && (c.Repeats == nil || *c.Repeats); i++ {
		if tokens[i] == tokens[i-1] {
			frames++
		}
	}
	return frames
}

// Refuses returns why so many input frames cannot give the output frames that are needed, or "".
func (c *CTC) Refuses(frames, needed int) (reason string) {
	subsampling := max(c.Subsampling, 1)
	if window := cmp.Or(c.Window, subsampling); frames < window || (frames-window)/subsampling+1 < needed {
		return "with too few frames for their tokens, by filter.ctc"
	}
	return ""
}

// Bounds are a filter's limits on one quantity.
type Bounds struct {
	min float64
	max *float64
	// name completes the keys min_ and max_.
	name, below, above string
}

func newBounds(name string, least float64, most *float64) Bounds {
	return Bounds{min: least, max: most, name: name, below: "below filter.min_" + name, above: "above filter.max_" + name}
}

// Set reports whether the bounds can refuse anything.
func (b *Bounds) Set() bool { return b.min > 0 || b.max != nil }

// Refuses returns why the quantity is out of bounds, or "".
func (b *Bounds) Refuses(quantity float64) (reason string) {
	switch {
	case quantity < b.min:
		return b.below
	case b.max != nil && quantity > *b.max:
		return b.above
	default:
		return ""
	}
}

// Limits is a filter, by quantity.
type Limits struct {
	Seconds, Samples, Ticks, TokensPerTick, Tokens, Frames Bounds

	TicksPerSecond float64
}

// Limits returns the filter by quantity.
func (f *Filter) Limits() Limits {
	return Limits{
		Seconds:        newBounds("seconds", f.MinSeconds, f.MaxSeconds),
		Samples:        newBounds("samples", f.MinSamples, f.MaxSamples),
		Ticks:          newBounds("ticks", f.MinTicks, f.MaxTicks),
		TokensPerTick:  newBounds("tokens_per_tick", f.MinTokensPerTick, f.MaxTokensPerTick),
		Tokens:         newBounds("tokens", f.MinTokens, f.MaxTokens),
		Frames:         newBounds("frames", f.MinFrames, f.MaxFrames),
		TicksPerSecond: cmp.Or(f.TicksPerSecond, 100),
	}
}

func (f *Filter) check() error {
	if f.TicksPerSecond < 0 {
		return strict.Errorf("ticks_per_second", "must be above 0")
	}
	if f.AfterStages && f.SecondsFrom != "" {
		return strict.Errorf("after_stages", "it measures the audio, and seconds_from a column: keep one")
	}
	if f.CTC != nil && min(f.CTC.Subsampling, f.CTC.Window) < 0 {
		return strict.Errorf("ctc", "subsampling and window must be at least 1")
	}
	l := f.Limits()
	for _, b := range []Bounds{l.Seconds, l.Samples, l.Ticks, l.TokensPerTick, l.Tokens, l.Frames} {
		if b.max != nil && *b.max < b.min {
			return strict.At(fmt.Errorf("%g is below min_%s, %g, so nothing would be kept", *b.max, b.name, b.min), "max_"+b.name)
		}
	}
	return nil
}
