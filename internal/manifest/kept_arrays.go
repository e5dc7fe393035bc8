package manifest

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
)

// frameSlack is how many frames an array may differ by from the audio that it was made of.
const frameSlack = 2

// keptArray describes the array that a value lists or names.
func (t *task) keptArray(c *keptColumn, value string) (source catalog.Source, err error) {
	// An array of Lhotse's may say for itself which time it covers.
	follows := c.OnTimeline()
	switch {
	case value == "":
		err = errEmptyValue
	case listsNumbers(value):
		source, err = inlineArray(c.kind, value, t.scan.listing)
	case value[0] == '{':
		source, follows, err = t.customArray(c, value)
	default:
		source, err = t.storedOr(c, value, func() (catalog.Source, error) { return t.scan.arrays.at(t.resolveKept(value)) })
	}
	encoding := array.Encoding(source.Encoding)
	switch {
	case err != nil:
	case source.Width == 0:
		err = badValue("has rows without numbers")
	case c.kind == catalog.Integers && !encoding.Integer() && source.Length > 0:
		err = probe.Unreadable(source.Path, errors.New("the array holds floating-point numbers: save it with an integer dtype, or keep it as floats"))
	case follows:
		source, err = t.framesOfRow(source, c.Rate)
	}
	return source, err
}

// framesOfRow cuts the row's frames out of an array that is as long as its whole recording. Any other stays
// as it is: it is the row's own, or else planning will find that it does not fit the audio.
func (t *task) framesOfRow(source catalog.Source, rate float64) (catalog.Source, error) {
	span, recording := t.offer.span, t.offer.recording
	misfit := func(seconds float64) float64 { return math.Abs(float64(source.Length) - seconds*rate) }
	if !span.cut || span.seconds == 0 || misfit(span.seconds) <= 0.5 {
		return source, nil
	}
	if recording.Declared() && misfit(span.seconds) > frameSlack {
		var err error
		if recording, err = t.audio(recording.Path); err != nil {
			return source, err
		}
	}
	isWhole := misfit(recording.Seconds()) <= frameSlack && misfit(recording.Seconds()) < misfit(span.seconds)
	if recording.Rate == 0 {
		// Without audio, an array that is longer than the row and reaches its end can only be the recording's.
		isWhole = misfit(span.seconds) > frameSlack && float64(source.Length) >= (span.start+span.seconds)*rate-frameSlack
	}
	if !isWhole {
		return source, nil
	}
	return framesBetween(source, span.start, span.seconds, rate)
}

// framesBetween keeps so many seconds of an array from start on, or as many as it has. Both are rounded to a frame as Lhotse rounds them.
func framesBetween(source catalog.Source, start, seconds, rate float64) (catalog.Source, error) {
	frames := func(seconds float64, most uint32) uint32 {
		return uint32(min(math.Round(toEightDecimals(seconds*rate)), float64(most)))
	}
	first := frames(start, source.Length)
	count := frames(seconds, source.Length-first)
	switch {
	case count == source.Length:
	case array.Encoding(source.Encoding).Deflated():
		return source, probe.Unreadable(source.Path, errors.New("a part of a compressed array is not read: save it with numpy.save or numpy.savez"))
	case source.Inline != "":
		kept, _ := probe.RefOf(&source).Narrowed(int(first), int(count))
		source.Inline = source.Inline[kept.Offset:][:kept.Size]
	default:
		source.Start = int64(first)
	}
	source.Length = count
	return source, nil
}

// listsNumbers tells an array that is written out from a path, which may start with a digit too.
func listsNumbers(value string) bool {
	first := value[:len(value)-len(strings.TrimLeftFunc(value, func(r rune) bool { return !isGap(r) }))]
	_, err := strconv.ParseFloat(first, 64)
	return value[0] == '[' || err == nil && !strings.ContainsAny(value, "/:") && !strings.HasSuffix(value, ".npy")
}

// isGap reports whether a character parts the numbers of a list. Quotes do, since numbers may come as strings.
func isGap(r rune) bool {
	return r == ' ' || r == ',' || r == '"' || r == '\t' || r == '\n' || r == '\r'
}

// inlineArray packs numbers that are parted by spaces, or a list of them or of equally long lists, as JSON, Python or NumPy prints it.
func inlineArray(kind catalog.Kind, value, manifest string) (catalog.Source, error) {
	if kind == catalog.Frames && value[0] != '[' && strings.Contains(value, ",") {
		return catalog.Source{}, badValue("is %.40q, where a comma may mark decimals or part numbers: write decimal points, and spaces or brackets", value)
	}
	var floats []float32
	var ints []int64
	width, err := eachNumber(value, func(word string) bool {
		if kind == catalog.Integers {
			whole, ok := parseInteger(word)
			ints = append(ints, whole)
			return ok
		}
		number, err := strconv.ParseFloat(truthAsNumber(word), 64)
		if word == "null" {
			number, err = math.NaN(), nil
		}
		floats = append(floats, float32(number))
		return err == nil
	})
	stored, encoding := array.PackFloats(floats)
	if kind == catalog.Integers {
		stored, encoding = array.PackInts(ints)
	}
	if width == 0 {
		width, encoding = 1, encoding.WithOneAxis()
	}
	extent := catalog.Extent{Length: uint32((len(floats) + len(ints)) / width), Width: uint32(width), Encoding: uint16(encoding)}
	return catalog.Source{Path: manifest, Extent: extent, Inline: stored}, err
}

// eachNumber gives take the words of a list in order. It returns the length of the inner lists, or 0 if there are none.
func eachNumber(list string, take func(word string) (ok bool)) (width int, err error) {
	// outer counts the words outside the inner lists, and inner those of the current one.
	depth, outer, inner := 0, 0, 0
	for i := 0; i < len(list); i++ {
		switch char := list[i]; {
		case isGap(rune(char)):
		case char == '[' && depth == 2:
			return 0, badValue("is a list that nests more than two deep: save it with one or two axes")
		case char == '[' && (depth == 1 || i == 0):
			depth, inner = depth+1, 0
		case char == ']' && depth == 2 && (inner == 0 || width > 0 && inner != width):
			return 0, badValue("has an inner list of %d numbers, but all must be equally long, and none empty", inner)
		case char == ']' && depth == 2:
			depth, width = 1, inner
		case char == ']' && depth == 1 && i == len(list)-1:
			depth = 0
		default:
			start := i
			for i+1 < len(list) && !isGap(rune(list[i+1])) && list[i+1] != ']' {
				i++
			}
			if !take(list[start : i+1]) {
				return 0, badValue("holds %.40q, which is no number of its type", list[start:i+1])
			}
			inner++
			if depth < 2 {
				outer++
			}
		}
	}
	if depth > 0 || width > 0 && outer > 0 {
		return 0, badValue("is %.40q, but must be a whole list of numbers, or one of lists", list)
	}
	return width, nil
}
