package example

import (
	"fmt"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

func TestPackedSegmentsGiveThoseThatTouchAStretch(t *testing.T) {
	draw := rng.New(1)
	for trial := range 200 {
		list := make([]Segment, draw.Below(40))
		for i := range list {
			start := float64(draw.Below(100))
			list[i] = Segment{start, start + float64(draw.Below(1+trial%30)), fmt.Sprint("s", draw.Below(3)), "ünï"[:2*draw.Below(2)]}
		}
		packed := PackSegments(list)
		if got := packed.AppendAll(nil); !slices.Equal(got, list) {
			t.Fatalf("trial %d: unpacked %v, want %v", trial, got, list)
		}
		start := float64(draw.Below(100))
		want := slices.DeleteFunc(list, func(s Segment) bool { return s.End < start || s.Start > start+5 })
		if got := packed.AppendBetween(nil, start, start+5); !slices.Equal(got, want) {
			t.Fatalf("trial %d: from %g s come %v, want %v", trial, start, got, want)
		}
	}
}
