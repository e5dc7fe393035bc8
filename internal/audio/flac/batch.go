package flac

// batch collects frames until their subframes fill the vector lanes.
type batch struct {
	frames    [lanes]frame
	subframes [2 * lanes]subframe
	count     int // of frames
}

func (b *batch) reset() { b.count = 0 }

// next returns room for a frame. It is given out again unless keep is called.
func (b *batch) next(s *stream) *frame {
	f := &b.frames[b.count]
	f.subframes = b.subframes[b.count*s.Channels:][:s.Channels]
	size := (s.maxBlock + lanes - 1) &^ (lanes - 1)
	for c := range f.subframes {
		if sub := &f.subframes[c]; len(sub.row) < size {
			// Rows that start at the same place in a page would evict each other from the cache.
			stagger := (b.count*s.Channels + c) * 32
			sub.row = make([]int32, stagger+size)[stagger:]
		}
	}
	return f
}

func (b *batch) keep() { b.count++ }

func (b *batch) full(s *stream) bool {
	return b.count == len(b.frames) || (b.count+1)*s.Channels > len(b.subframes)
}

// flush writes the frames' part of dst, which begins at sample start, and empties the batch.
func (b *batch) flush(dst []float32, start int64, channels []int) {
	b.restore(channels, true)
	b.restore(channels, false)
	for i := range b.count {
		f := &b.frames[i]
		skip := int(max(0, start-f.sample))
		out := dst[max(0, f.sample-start):]
		f.mix(out[:min(len(out), f.samples-skip)], skip, channels)
	}
	b.reset()
}

// restore restores the narrow, or the other, subframes that the channels need.
func (b *batch) restore(channels []int, narrow bool) {
	var group [lanes]*subframe
	n := 0
	for i := range b.count {
		f := &b.frames[i]
		for c := range f.subframes {
			s := &f.subframes[c]
			if s.narrow() != narrow || len(s.long) > 0 || !f.needs(c, channels) {
				continue
			}
			group[n] = s
			if n++; n == lanes {
				restoreGroup(group[:])
				n = 0
			}
		}
	}
	if n > 0 {
		restoreGroup(group[:n])
	}
}
