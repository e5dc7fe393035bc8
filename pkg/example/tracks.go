package example

// A Mix is audio, or frames, made of tracks. It is a source like any other, so a track may hold a further mix.
// S is the type by which its user knows a source. All lengths and offsets count samples or frames.
type Mix[S any] struct {
	Joining Joining
	Length  int
	// Fill is what a mix that is [Laid] holds where no track lies.
	Fill   float32
	Tracks []Track[S]
}

// A Joining is how the tracks of a mix become one.
type Joining uint8

const (
	// Laid copies tracks that do not overlap. Without any, the mix is padding.
	Laid Joining = iota
	// Summed adds samples, or the energies whose logarithms frames hold. A track of one channel is added to each channel.
	Summed
	// Stacked makes the tracks' channels those of the mix, in order.
	Stacked
)

// A Track is a source, changed by its operations in order, and put at an offset in its mix.
type Track[S any] struct {
	Source     S
	Operations []Operation[S]
	// Length is that of the source after the operations.
	Offset, Length int
	Gain
}

// A Gain says how loud a track of a sum is. The zero value leaves it as it is.
type Gain struct {
	// SNR is by how many decibels the track's energy lies below that of the reference, if HasSNR is set.
	SNR    float64
	HasSNR bool
	// IsReference marks at most one track of a mix. It serves as that even if it is Muted, and so not heard.
	IsReference, Muted bool
}

// An Operation changes each channel of a track alone.
type Operation[S any] struct {
	Kind OperationKind
	// Length is that of its result.
	Length int
	// From and To are the rates of [Resample].
	From, To int
	// Factor is that of [Scale].
	Factor float64
	// Response is the impulse response of [Reverberate]. With KeepsEnergy the result is as loud as the track was.
	Response    S
	KeepsEnergy bool
}

// An OperationKind names what an operation does.
type OperationKind uint8

const (
	// Fit cuts the end off. If the track is too short, it mirrors the last samples, or repeats the last frame.
	Fit OperationKind = iota
	// Resample runs the sinc filter, which sees zeros around the track. It also serves to change the speed.
	Resample
	// Scale multiplies the samples.
	Scale
	// Reverberate convolves with a response whose full scale is 2^-15, and whose first largest value is the direct path.
	Reverberate
)

// A Span is a run of samples or frames.
type Span struct{ Start, Length int }

// End returns the first step after the span.
func (s Span) End() int { return s.Start + s.Length }

// Overlap returns the steps that two spans share.
func (s Span) Overlap(other Span) Span {
	start := max(s.Start, other.Start)
	return Span{start, max(0, min(s.End(), other.End())-start)}
}

// Needs returns the steps of an input of that length from which a span of the operation's result is made.
func (o *Operation[S]) Needs(span Span, inputLength int) Span {
	switch {
	case o.Kind == Resample:
		return ResampledFrom(span, o.From, o.To, inputLength)
	case o.Kind == Reverberate:
		return Span{Length: inputLength}
	case span.End() > inputLength:
		start := max(0, min(span.Start, Mirrored(span.End()-1, inputLength), inputLength-1))
		if span.End() > 2*inputLength-1 {
			start = 0
		}
		return Span{start, inputLength - start}
	default:
		return span
	}
}

// Mirrored returns the step that stands at a place of a track of that length, when that is reflected at its ends over and over.
func Mirrored(step, length int) int {
	period := max(1, 2*(length-1))
	return min(step%period, period-step%period)
}

// SharedEdges returns how often a second the samples of two rates coincide. A rate of 0 leaves the other as it is.
func SharedEdges(one, other int) int {
	for other != 0 {
		one, other = other, one%other
	}
	return one
}

// resampleReach is more than any filter for resampling reaches on each side, in samples of the lower rate.
const resampleReach = 128

// ResampledFrom returns the samples, of so many at the rate from, that make a span at the rate to.
// They start where the samples of both rates coincide, so that the filter has the same phases as for the whole.
func ResampledFrom(span Span, from, to, length int) Span {
	common := SharedEdges(from, to)
	in, out := from/common, to/common
	reach := resampleReach * max(1, (in+out-1)/out)
	end := min(length, span.End()*in/out+1+reach)
	start := max(0, min(span.Start*in/out, end-1)-reach) / in * in
	return Span{start, end - start}
}
