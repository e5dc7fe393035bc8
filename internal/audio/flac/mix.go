package flac

import "slices"

// needs reports whether any of the channels depends on the subframe.
func (f *frame) needs(subframe int, channels []int) bool {
	return slices.Contains(channels, subframe) || f.needsSide(channels)
}

// needsSide reports whether any of the channels is stored as a difference.
func (f *frame) needsSide(channels []int) bool {
	return f.stereo == midSide || slices.ContainsFunc(channels, f.stereo.isSide)
}

// mix fills dst with the mean of the restored channels, less their first skip samples.
func (f *frame) mix(dst []float32, skip int, channels []int) {
	if f.needsSide(channels) {
		f.undoStereo()
	}
	row := func(i int) []int32 { return f.subframes[channels[i]].row[skip:][:len(dst)] }
	toFloat(dst, row(0))
	for i := 1; i < len(channels); i++ {
		divisor := 1
		if i == len(channels)-1 {
			divisor = len(channels)
		}
		addFloat(dst, row(i), float32(divisor))
	}
}

// addFloatGo adds a row to dst, and divides the sums.
func addFloatGo(dst []float32, row []int32, divisor float32) {
	for i, v := range row[:len(dst)] {
		dst[i] = (dst[i] + float32(float32(v)*0x1p-31)) / divisor
	}
}

func toFloatGo(dst []float32, row []int32) {
	for i, v := range row[:len(dst)] {
		dst[i] = float32(v) * 0x1p-31
	}
}

// undoStereo turns the two rows into left and right.
func (f *frame) undoStereo() {
	a, b := &f.subframes[0].row, &f.subframes[1].row
	switch {
	case f.depth == 32:
		f.undoLongStereo(*a, *b)
	case f.stereo == leftSide:
		splitSide((*a)[:f.samples], *b, 1, -1)
	case f.stereo == midSide:
		splitSide((*a)[:f.samples], *b, 0, -1<<(32-f.depth))
	default:
		*a, *b = *b, *a
		splitSide((*a)[:f.samples], *b, 0, 0)
	}
}

// splitSideGo turns base into left and side into right. The part of the side by
// which base exceeds right is side<<shift&mask: all, half or none of it. A side
// channel has one bit more, so its row is at half the scale of the others.
func splitSideGo(base, side []int32, shift int, mask int32) {
	for i, s := range side[:len(base)] {
		right := base[i] - s<<(shift&1)&mask
		base[i], side[i] = right+s<<1, right
	}
}

func (f *frame) undoLongStereo(a, b []int32) {
	for i, side := range f.subframes[0].long {
		a[i] = b[i] + int32(side)
	}
	for i, side := range f.subframes[1].long {
		if f.stereo == midSide {
			a[i] += int32(side - side>>1)
		}
		b[i] = a[i] - int32(side)
	}
}
