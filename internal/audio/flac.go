package audio

import (
	"github.com/speechfeed/speechfeed/internal/audio/flac"
	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// flacFormat reads native FLAC files.
type flacFormat struct{ decoder flac.Decoder }

func (*flacFormat) matches(head []byte) bool { return hasAt(head, 0, flac.Magic) }

func (f *flacFormat) open(file *source.File, start int64) (Info, error) {
	s, err := f.decoder.Open(file, start)
	return Info{Rate: s.Rate, Channels: s.Channels, Frames: s.Samples, Int16: s.Depth <= 16}, err
}

func (f *flacFormat) checkEnd(*Info) error { return f.decoder.CheckEnd() }

func (f *flacFormat) read(dst []float32, start int64, channels []int) error {
	return f.decoder.Read(dst, start, channels)
}
