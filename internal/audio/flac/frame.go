package flac

import "errors"

// maxFrameSize is the largest size that STREAMINFO can declare.
const maxFrameSize = 1 << 24

// frame is a frame that has been parsed but not yet turned into samples.
type frame struct {
	header
	depth     int
	subframes []subframe
}

// readFrame parses the frame at byte off into f, and returns its size.
func (d *Decoder) readFrame(f *frame, off int64, ahead int) (int, error) {
	for need := d.stream.frameSize; ; {
		data, err := d.file.At(off, need, ahead)
		if err != nil {
			return 0, err
		}
		size, err := f.parse(data, &d.stream)
		if !errors.Is(err, errShort) || off+int64(len(data)) >= d.file.Size() {
			return size, err
		}
		if len(data) >= maxFrameSize {
			return 0, errTooLarge
		}
		need = min(2*len(data), maxFrameSize)
	}
}

func (f *frame) parse(data []byte, s *stream) (int, error) {
	size, err := f.header.parse(data, s)
	if err != nil {
		return 0, err
	}
	f.depth = s.Depth
	r := bitReader{data: data, pos: 8 * size}
	for c := range f.subframes {
		depth := s.Depth
		if f.stereo.isSide(c) {
			depth++
		}
		ok := f.subframes[c].parse(&r, f.samples, depth)
		if r.overrun() {
			return 0, errShort
		}
		if !ok {
			return 0, errSubframe
		}
	}
	size = (r.pos+7)/8 + 2
	if size > len(data) {
		return 0, errShort
	}
	if crc16(data[:size]) != 0 {
		return 0, errChecksum
	}
	return size, nil
}
