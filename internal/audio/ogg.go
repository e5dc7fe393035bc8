package audio

import (
	"errors"

	"github.com/speechfeed/speechfeed/internal/audio/ogg"
	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// oggFormat reads Ogg files of Opus or Vorbis.
type oggFormat struct{ decoder ogg.Decoder }

func (*oggFormat) matches(head []byte) bool { return hasAt(head, 0, ogg.Magic) }

func (o *oggFormat) open(file *source.File, start int64) (Info, error) {
	s, err := o.decoder.Open(file, start)
	if errors.Is(err, ogg.ErrOtherCodec) {
		err = &foreign{name: "Ogg (other than plain Opus or Vorbis)", demuxer: "ogg"}
	}
	return Info{Rate: s.Rate, Channels: s.Channels, Frames: unknown, Int16: s.Int16}, err
}

func (o *oggFormat) checkEnd(info *Info) (err error) {
	info.Frames, err = o.decoder.Measure()
	return err
}

func (o *oggFormat) read(dst []float32, start int64, channels []int) error {
	return o.decoder.Read(dst, start, channels)
}
