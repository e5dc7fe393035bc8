package array

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestPackedIntegersAreExactAndNarrow(t *testing.T) {
	for width, lists := range map[int][][]int64{
		1: {{0, 255}, {-128, 127}}, 2: {{-1, 128}, {65535}}, 4: {{-1, 32768}, {math.MaxUint32}}, 8: {{-1, 1 << 31}, {math.MinInt64, math.MaxInt64}},
	} {
		for _, want := range lists {
			stored, encoding := PackInts(want)
			got := make([]int64, len(want))
			must(t, new(Reader).Ints(strings.NewReader(stored), Ref{Size: int64(len(stored)), Encoding: encoding, Rows: len(want), Columns: 1}, 0, got))
			if !slices.Equal(got, want) || len(stored) != width*len(want) {
				t.Errorf("%v comes back as %v from %d bytes", want, got, len(stored))
			}
		}
	}
}

func TestOnlyTheBytesOfTheWantedRowsAreRead(t *testing.T) {
	stored, encoding := PackFloats([]float32{0, 1, 2, 3, 4, 5})
	// The source ends after the second row, so reading more would fail.
	got := make([]float32, 2)
	must(t, new(Reader).Floats(strings.NewReader(stored[:16]), Ref{Size: 24, Encoding: encoding, Rows: 3, Columns: 2}, 1, got))
	if !slices.Equal(got, []float32{2, 3}) {
		t.Errorf("the second row is %v", got)
	}
}
