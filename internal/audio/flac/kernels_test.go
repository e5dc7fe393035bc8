//go:build unix

package flac

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
)

func randomBytes(random *rand.Rand, b []byte, sparseness int) {
	for i := range b {
		b[i] = 0xFF
		for range sparseness {
			b[i] &= byte(random.Uint32())
		}
	}
}

func TestRiceMatchesBitByBitReading(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	data, out := audiotest.Guarded[byte](t, 600), audiotest.Guarded[int32](t, 200)
	for range 5000 {
		data := data[random.IntN(len(data)):]
		randomBytes(random, data, 1+random.IntN(7))
		k, pos := random.IntN(31), random.IntN(8)
		got := out[random.IntN(len(out)):]
		want, slow := make([]int32, len(got)), bitReader{data, pos}
		for i := range want {
			zeros := 0
			for slow.unsigned(1) == 0 && !slow.overrun() {
				zeros++
			}
			want[i] = int32(zeros<<k | slow.unsigned(k))
		}

		fast := bitReader{data, pos}
		readRice(&fast, got, k)
		if fast.overrun() != slow.overrun() || !slow.overrun() && (fast.pos != slow.pos || !slices.Equal(got, want)) {
			t.Fatalf("k=%d in %x from bit %d: got %v to bit %d, want %v to bit %d", k, data, pos, got, fast.pos, want, slow.pos)
		}
		if n, _ := riceRunGo(got, data, pos, k); !slices.Equal(got[:n], want[:n]) {
			t.Fatalf("k=%d in %x from bit %d: plain Go got %v, want %v", k, data, pos, got[:n], want[:n])
		}
	}
}

// Random residuals and coefficients overflow all the time, and even so the kernels must agree.
func TestRestoreMatchesPlainGo(t *testing.T) {
	const rowSize = 400
	random := rand.New(rand.NewPCG(2, 0))
	var rows [lanes][]int32
	for i := range rows {
		rows[i] = audiotest.Guarded[int32](t, rowSize)
	}
	for round := range 1000 {
		var group, want []*subframe
		highest := random.IntN(maxOrder + 1)
		for _, row := range rows[:1+random.IntN(lanes)] {
			s := subframe{
				row:     row,
				samples: min(1+random.IntN(2*rowSize), rowSize),
				depth:   1 + random.IntN(16) + 16*(round%2),
				order:   random.IntN(highest + 1),
				shift:   random.IntN(16),
			}
			for j := range s.order {
				s.coefs[j] = random.Int32N(1<<15) - 1<<14
			}
			for i := range row {
				row[i] = int32(random.Uint32())
			}
			twin := s
			twin.row = slices.Clone(row)
			twin.restoreGo()
			group, want = append(group, &s), append(want, &twin)
		}
		restoreGroup(group)
		for lane, s := range group {
			if !slices.Equal(s.row[:s.samples], want[lane].row[:s.samples]) {
				t.Fatalf("round %d, lane %d (order %d, depth %d) differs from plain Go", round, lane, s.order, s.depth)
			}
		}
	}
}

func TestCRC16(t *testing.T) {
	if got := crc16([]byte("123456789")); got != 0xFEE8 {
		t.Errorf("check value = %#x, want 0xfee8", got)
	}
	data := audiotest.Guarded[byte](t, 1500)
	randomBytes(rand.New(rand.NewPCG(3, 0)), data, 1)
	for i := range data {
		if got, want := crc16(data[i:]), crc16Go(0, data[i:]); got != want {
			t.Fatalf("crc16 of %d bytes = %#x, want %#x", len(data)-i, got, want)
		}
	}
}

func TestMixingMatchesPlainGo(t *testing.T) {
	const most = 100
	random := rand.New(rand.NewPCG(4, 0))
	a, b := audiotest.Guarded[int32](t, most), audiotest.Guarded[int32](t, most)
	out := audiotest.Guarded[float32](t, most)
	for skip := range most {
		a, b, got := a[skip:], b[skip:], out[skip:]
		for i := range a {
			a[i], b[i] = int32(random.Uint32()), int32(random.Uint32())
		}
		wantA, wantB, want := slices.Clone(a), slices.Clone(b), make([]float32, len(a))
		shift, mask := random.IntN(2), int32(random.Uint32())
		splitSide(a, b, shift, mask)
		toFloat(got, a)
		addFloat(got, b, 3)
		splitSideGo(wantA, wantB, shift, mask)
		toFloatGo(want, wantA)
		addFloatGo(want, wantB, 3)
		if !slices.Equal(a, wantA) || !slices.Equal(b, wantB) || !slices.Equal(got, want) {
			t.Fatalf("%d samples: got %v, want %v", len(a), got, want)
		}
	}
}
