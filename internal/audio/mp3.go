package audio

import (
	"github.com/speechfeed/speechfeed/internal/audio/mp3"
	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// mp3Format reads MPEG Layer III files.
type mp3Format struct{ decoder mp3.Decoder }

func (*mp3Format) matches(head []byte) bool { return mp3.IsHeader(head) }

func (m *mp3Format) open(file *source.File, start int64) (Info, error) {
	s, err := m.decoder.Open(file, start)
	if s.Samples < 0 {
		s.Samples = unknown
	}
	return Info{Rate: s.Rate, Channels: s.Channels, Frames: s.Samples}, err
}

func (m *mp3Format) checkEnd(info *Info) (err error) {
	info.Frames, err = m.decoder.Measure()
	return err
}

func (m *mp3Format) read(dst []float32, start int64, channels []int) error {
	return m.decoder.Read(dst, start, channels)
}
