package dsp

import (
	"math"
	"slices"
	"testing"
)

func TestLogarithmIsWithinOneUnitInTheLastPlace(t *testing.T) {
	x := make([]float32, 1<<16)
	for i := range x {
		x[i] = math.Float32frombits(0x00800000 + uint32(i)*32511)
	}
	got := sameOnAllPaths(t, len(x), func(dst []float32) {
		padded := make([]float32, roundUp(len(x), logGroup*active.lanes))
		copy(padded, x)
		active.logarithm(padded, len(padded)/active.lanes/logGroup, 0)
		copy(dst, padded)
	})
	for i, v := range got {
		if want := math.Log(float64(x[i])); math.Abs(float64(v)-want) > 0x1p-23*max(math.Abs(want), 0.25) {
			t.Fatalf("ln %v = %v, want %v", x[i], v, want)
		}
	}
}

func TestHalfPrecisionRoundsToNearestEven(t *testing.T) {
	for name, c := range map[string]struct {
		convert      func([]uint16, []float32)
		mantissaBits int
		bias         int
	}{"float16": {ToFloat16, 10, 15}, "bfloat16": {ToBFloat16, 7, 127}} {
		one := 1 << c.mantissaBits
		infinity := uint16((2*c.bias + 1) * one)
		value := func(code uint16) float64 {
			exponent, mantissa := int(code)/one, int(code)%one
			return math.Ldexp(float64(mantissa+min(exponent, 1)*one), max(exponent, 1)-c.bias-c.mantissaBits)
		}
		src, want := []float32{float32(math.Inf(1)), math.MaxFloat32}, []uint16{infinity, infinity}
		for code := range infinity {
			tie := float32((value(code) + value(code+1)) / 2)
			src = append(src, float32(value(code)), math.Nextafter32(tie, 0), tie, math.Nextafter32(tie, math.MaxFloat32))
			want = append(want, code, code, code+code&1, code+1)
		}
		for i, v := range src {
			src, want = append(src, -v), append(want, want[i]|0x8000)
		}
		nans := slices.Repeat([]float32{math.Float32frombits(0x7f800001), math.Float32frombits(0xffffffff), float32(math.NaN())}, 7)
		var firstNaNs []uint16
		onEachPath(func() {
			got := make([]uint16, len(src))
			c.convert(got, src)
			for i := range got {
				if got[i] != want[i] {
					t.Errorf("%s on %s rounds %x to %#x, want %#x", name, active.name, src[i], got[i], want[i])
					break
				}
			}
			got = got[:len(nans)]
			c.convert(got, nans)
			if firstNaNs == nil {
				firstNaNs = got
			}
			if !slices.Equal(got, firstNaNs) || slices.ContainsFunc(got, func(code uint16) bool { return code&0x7fff <= infinity }) {
				t.Errorf("%s on %s turns NaN into %x", name, active.name, got)
			}
		})
	}
}

func TestToInt16ExactRestoresEverySample(t *testing.T) {
	src, want := make([]float32, 1<<16+3), make([]int16, 1<<16+3)
	for i := range src {
		want[i] = int16(i)
		src[i] = float32(want[i]) / 32768
	}
	onEachPath(func() {
		got := make([]int16, len(src))
		ToInt16Exact(got, src)
		if !slices.Equal(got, want) {
			t.Errorf("%s changes a sample", active.name)
		}
	})
}

func TestExpAndLogUndoEachOtherAtAnyLength(t *testing.T) {
	x := make([]float32, 10007)
	for i := range x {
		x[i] = -87 + 175*float32(i)/float32(len(x))
	}
	powers := sameOnAllPaths(t, len(x), func(dst []float32) { Exp(dst, x) })
	logarithms := sameOnAllPaths(t, len(x), func(dst []float32) {
		copy(dst, powers)
		Log(dst, LeastEnergy)
	})
	for i, power := range powers {
		if want := math.Exp(float64(x[i])); math.Abs(float64(power)-want) > 0x1p-22*want {
			t.Fatalf("exp %v = %v, want %v", x[i], power, want)
		}
		if want := max(float64(x[i]), math.Log(LeastEnergy)); math.Abs(float64(logarithms[i])-want) > 1e-5 {
			t.Fatalf("ln %v = %v, want %v", power, logarithms[i], want)
		}
	}
	extremes := []float32{float32(math.Inf(-1)), -1000, 1000}
	Exp(extremes, extremes)
	if extremes[0] < 0 || extremes[1] > 1e-37 || extremes[2] < 1e38 || extremes[2] > math.MaxFloat32 {
		t.Errorf("values out of range give %v", extremes)
	}
}
