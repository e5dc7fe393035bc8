package mp3

import "encoding/binary"

// decoderDelay is the samples by which every decoder's output lags.
const decoderDelay = 529

// tag is what an encoder says in a first frame that holds no audio.
type tag struct {
	size          int64 // of its frame
	frames, bytes int64 // zero if not given; bytes includes the tag's frame
	constant      bool  // every frame has the same bit rate
	gapless       bool  // delay and padding are given
	// delay and padding count the samples that the encoder added at each end.
	delay, padding int64
}

// parseTag reads a Xing, Info or VBRI frame.
func parseTag(frame []byte, h header) (t tag, found bool) {
	const vbriOffset = 36
	be := binary.BigEndian
	if len(frame) >= vbriOffset+4 && string(frame[vbriOffset:][:4]) == "VBRI" {
		return tag{}, true
	}
	b := frame[h.sideInfoEnd():]
	take := func(n int) []byte {
		if len(b) < n {
			b = nil
			return make([]byte, n)
		}
		field := b[:n]
		b = b[n:]
		return field
	}
	magic := string(take(4))
	if magic != "Xing" && magic != "Info" {
		return tag{}, false
	}
	t.size, t.constant = int64(len(frame)), magic == "Info"
	const hasFrames, hasBytes, hasTable, hasQuality = 1, 2, 4, 8
	flags := be.Uint32(take(4))
	if flags&hasFrames != 0 {
		t.frames = int64(be.Uint32(take(4)))
	}
	if flags&hasBytes != 0 {
		t.bytes = int64(be.Uint32(take(4)))
	}
	if flags&hasTable != 0 {
		take(100)
	}
	if flags&hasQuality != 0 {
		take(4)
	}
	extension := take(24)
	if encoder := string(extension[:4]); encoder == "LAME" || encoder == "Lavc" || encoder == "Lavf" {
		packed := int64(be.Uint32(extension[20:]))
		t.gapless, t.delay, t.padding = true, packed>>12&0xFFF, packed&0xFFF
	}
	return t, true
}

// skip returns how many decoded samples precede the audio.
func (t tag) skip() int64 {
	if !t.gapless {
		return 0
	}
	return t.delay + decoderDelay
}

// describes reports whether the tag was written for a stream of just this size,
// by an encoder whose counts are known to be right.
func (t tag) describes(size int64) bool {
	const id3v1Size = 128
	return t.gapless && t.frames > 0 && (size == t.bytes || size == t.bytes+id3v1Size)
}
