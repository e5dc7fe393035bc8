package example

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
)

// A Segment is a stretch of a row, such as one speaker's turn.
type Segment struct {
	// Start and End are seconds from the row's start. They are finite, and End is not before Start.
	Start, End float64
	// Speaker and Text may be empty.
	Speaker, Text string
}

// Segments are a row's segments in the form in which catalogs and work orders carry them. Those of
// a short stretch are found without a look at the others, since a recording may have thousands.
//
// The form is a head, a record for each segment in the order of their starts, and then their speakers
// and texts end to end. The head has their number and the longest one's duration. A record has the
// start, the end, and the offsets at which the speaker and the text end. The empty string has no segments.
type Segments string

const (
	headSize   = 4 + 8
	recordSize = 8 + 8 + 4 + 4
)

// PackSegments sorts the list by start, keeping the order of ties, and returns it packed.
func PackSegments(list []Segment) Segments {
	slices.SortStableFunc(list, func(a, b Segment) int { return cmp.Compare(a.Start, b.Start) })
	var longest float64
	for _, s := range list {
		longest = max(longest, s.End-s.Start)
	}
	order := binary.LittleEndian
	packed := order.AppendUint64(order.AppendUint32(nil, uint32(len(list))), math.Float64bits(longest))
	var words []byte
	for _, s := range list {
		packed = order.AppendUint64(order.AppendUint64(packed, math.Float64bits(s.Start)), math.Float64bits(s.End))
		words = append(words, s.Speaker...)
		packed = order.AppendUint32(packed, uint32(len(words)))
		words = append(words, s.Text...)
		packed = order.AppendUint32(packed, uint32(len(words)))
	}
	return Segments(append(packed, words...))
}

// AppendAll appends all segments to list.
func (s Segments) AppendAll(list []Segment) []Segment {
	return s.AppendBetween(list, math.Inf(-1), math.Inf(1))
}

// AppendBetween appends, uncut, the segments that touch the time from start to end.
func (s Segments) AppendBetween(list []Segment, start, end float64) []Segment {
	if s == "" {
		return list
	}
	count, longest := s.offsetAt(0), s.timeAt(4)
	words := string(s[headSize+count*recordSize:])
	// The margin covers the rounding of the longest duration.
	first := sort.Search(count, func(i int) bool { return s.timeAt(headSize+i*recordSize) >= start-longest-1 })
	for i := first; i < count; i++ {
		record := headSize + i*recordSize
		segment := Segment{Start: s.timeAt(record), End: s.timeAt(record + 8)}
		if segment.Start > end {
			break
		}
		if segment.End < start {
			continue
		}
		wordsStart, speakerEnd := 0, s.offsetAt(record+16)
		if i > 0 {
			wordsStart = s.offsetAt(record - 4)
		}
		segment.Speaker, segment.Text = words[wordsStart:speakerEnd], words[speakerEnd:s.offsetAt(record+20)]
		list = append(list, segment)
	}
	return list
}

func (s Segments) offsetAt(at int) int { return int(binary.LittleEndian.Uint32([]byte(s[at : at+4]))) }

func (s Segments) timeAt(at int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[at : at+8])))
}
