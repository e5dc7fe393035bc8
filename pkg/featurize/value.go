package featurize

import (
	"slices"

	"github.com/speechfeed/speechfeed/pkg/example"
)

// Shape is what is known of a value without reading or computing it.
type Shape struct {
	// Length counts samples, frames or ids. In a list it is the sum over the items.
	Length int
	// Width counts the numbers at each step: the channels of audio, or the bins of a frame. It is 1 for tokens.
	Width int
	// Rate is the samples a second of audio, and 0 for other kinds.
	Rate int
	// FrameRate is the steps a second of an array on the timeline. It is 0 for audio.
	FrameRate float64
	// Classes counts the different ids that the value can hold. It is 0 if that is unknown.
	Classes int
	// PCM16 says that the samples are 16-bit values, so int16 carries them whole.
	PCM16 bool
	// Text is the whole of a text or a number, or a row's [example.Segments] as they are stored.
	Text string
}

// StepsPerSecond returns the value's rate or frame rate. It is 0 if the value has no place in time.
func (s *Shape) StepsPerSecond() float64 {
	if s.Rate > 0 {
		return float64(s.Rate)
	}
	return s.FrameRate
}

// Seconds returns the duration of a value that has a place in time.
func (s *Shape) Seconds() float64 { return float64(s.Length) / s.StepsPerSecond() }

// An Outline is a value without its numbers.
type Outline struct {
	Shape
	// Items are those of a list.
	Items []Shape
}

// Span is a run of samples or frames.
type Span = example.Span

// Value is one named part of a row, such as its audio, features or tokens.
type Value struct {
	Shape
	// Floats holds Length x Width numbers: frames one after another, or the channels of audio one after another.
	Floats []float32
	// Ints holds Length x Width integers.
	Ints []int64
	// Items holds the values of a list, which has no numbers of its own.
	Items []Value
	// First is the step at which the numbers start. It is 0, unless the caller has loaded only what [Row.Needs] names.
	// No stage but the one that cuts it sees such a value.
	First int
	// Unknown counts the tokens that the vocabulary lacked, of the Counted tokens of the text itself.
	// Both include dropped tokens, and neither the special ones around the text.
	Unknown, Counted int

	// stored is the length and the rate that the caller gave a value of which only a part is needed, and needed is that part.
	stored struct{ length, rate int }
	needed Span
	// segments take the place of Text once unpacked is set.
	segments []example.Segment
	unpacked bool
	// revised is what [Pipeline.Revised] reports.
	revised bool
	// padding, when set, is the frame that fills the row past its length.
	padding []float32
	// spare and spareInts are the buffers that a rewrite swaps with Floats and Ints.
	spare     []float32
	spareInts []int64
}

// SizeFloats makes Floats fit the shape, and returns it to be filled.
func (v *Value) SizeFloats() []float32 {
	v.Floats = resize(v.Floats, v.Length*v.Width)
	return v.Floats
}

// SizeInts makes Ints fit the shape, and returns it to be filled.
func (v *Value) SizeInts() []int64 {
	v.Ints = resize(v.Ints, v.Length*v.Width)
	return v.Ints
}

// SizeItems gives a list so many items, and returns them to be filled. Call [Value.SumItems] once they have their shapes.
func (v *Value) SizeItems(count int) []Value {
	v.Items = resize(v.Items, count)
	return v.Items
}

// SumItems gives a list its own shape.
func (v *Value) SumItems() {
	v.Shape = Shape{}
	for i := range v.Items {
		item := &v.Items[i]
		v.Length, v.Width, v.Rate = v.Length+item.Length, item.Width, item.Rate
	}
}

// Rewrite gives the value a new length and fresh Floats, for a stage that cannot work in place.
func (v *Value) Rewrite(length int) (before, after []float32) {
	v.Floats, v.spare, v.Length = v.spare, v.Floats, length
	return v.spare, v.SizeFloats()
}

// RewriteInts is Rewrite for Ints.
func (v *Value) RewriteInts(length int) (before, after []int64) {
	v.Ints, v.spareInts, v.Length = v.spareInts, v.Ints, length
	return v.spareInts, v.SizeInts()
}

// Channel returns the samples of one channel of audio.
func (v *Value) Channel(number int) []float32 { return channelOf(v.Floats, number, v.Width) }

func channelOf[T any](numbers []T, number, channels int) []T {
	length := len(numbers) / channels
	return numbers[number*length:][:length]
}

// Segments returns those of a value of that kind, by their starts.
func (v *Value) Segments() []example.Segment {
	if !v.unpacked {
		v.segments, v.unpacked = example.Segments(v.Text).AppendAll(v.segments[:0]), true
	}
	return v.segments
}

// clearPadding also covers the items that only earlier rows had, since [Value.SizeItems] may bring those back.
func (v *Value) clearPadding() {
	v.padding = nil
	items := v.Items[:cap(v.Items)]
	for i := range items {
		items[i].padding = nil
	}
}

func (v *Value) outline() Outline {
	o := Outline{Shape: v.Shape}
	for i := range v.Items {
		o.Items = append(o.Items, v.Items[i].Shape)
	}
	return o
}

// resize returns n elements of arbitrary content, in buffer if that has room.
func resize[T any](buffer []T, n int) []T {
	return slices.Grow(buffer[:0], n)[:n]
}
