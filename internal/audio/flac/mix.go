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
	toFloat(dst, f.subframes[channels[0]].row[skip:])
	if len(channels) == 1 {
		return
	}
	for _, c := range channels[1:] {
		for i, v := range f.subframes[c].row[skip:][:len(dst)] {
			dst[i] += float32(float32(v) * 0x1p-31)
		}
	}
	for i := range dst {
		dst[i] /= float32(len(channels))
	}
}

func toFloatGo(dst []float32, row []int32) {
	for i, v := range row[:len(dst)] {
		dst[i] = float32(v) * 0x1p-31
	}
}

// undoStereo turns the two rows into left and right. The side channel has one
// bit more, so its row is at half the scale of the other.
func (f *frame) undoStereo() {
	a, b := f.subframes[0].row[:f.samples], f.subframes[1].row[:f.samples]
	switch {
	case f.depth == 32:
		f.undoLongStereo(a, b)
	case f.stereo == leftSide:
		for i, left := range a {
			b[i] = left - b[i]<<1
		}
	case f.stereo == sideRight:
		for i, right := range b {
			a[i] = right + a[i]<<1
		}
	default:
		whole := int32(-1) << (32 - f.depth)
		for i, side := range b {
			right := a[i] - side&whole
			a[i], b[i] = right+side<<1, right
		}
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
