// Package ogg reads Ogg files that hold one stream of Opus or Vorbis.
//
// It reads the pages itself, checks their CRCs, and hands the packets to go-opus
// or jfreymuth/vorbis. A segment is decoded from a packet that only its start
// decides, so its samples do not depend on how the search went.
package ogg

import (
	"bytes"
	"errors"

	"github.com/speechfeed/speechfeed/internal/audio/pcm"
	"github.com/speechfeed/speechfeed/internal/audio/source"
)

const maxChannels = 64

// ErrOtherCodec is the error of a file with another codec, with interleaved
// streams, or with the obsolete floor 0 of Vorbis.
var ErrOtherCodec = errors.New("not one stream of Opus or Vorbis")

// Info describes a stream.
type Info struct {
	Rate, Channels int
	// Int16 says that the codec gives 16-bit samples.
	Int16 bool
}

// stream is what the headers say. Positions count ticks, the unit of granules.
type stream struct {
	Info
	name   string
	ticks  int64 // in a sample
	skip   int64 // how many ticks at the start are not audio
	warmUp int64 // how many ticks the codec must decode before its output is right
}

// codec decodes the packets of the stream whose headers it read last.
type codec interface {
	// readHeaders takes the first packet, and reads the other headers from r.
	readHeaders(first []byte, r *packets) (stream, error)
	// ticks returns the duration of a packet. It must see each packet in turn.
	ticks(packet []byte) (int64, error)
	// restart forgets all packets so far.
	restart()
	// decode returns interleaved samples, which last until the next call.
	decode(packet []byte) ([]float32, error)
}

// Decoder reads one stream at a time. The zero value is ready to open one.
type Decoder struct {
	packets packets
	stream  stream
	codec   codec
	// start is the first page of audio, and the granule before its first packet.
	start point
	// origin is the granule of sample 0.
	origin int64
	opus   opusCodec
	vorbis vorbisCodec
}

// Open reads the headers of the stream that begins at byte start.
func (d *Decoder) Open(file *source.File, start int64) (Info, error) {
	err := d.readHeaders(file, start)
	if err == nil {
		err = d.findOrigin()
	}
	return d.stream.Info, err
}

func (d *Decoder) readHeaders(file *source.File, start int64) error {
	r := &d.packets
	r.file, r.ahead = file, 4*source.SmallRead
	p, err := readPage(file, start, r.ahead)
	if err != nil {
		return err
	}
	r.serial = p.serial
	switch {
	case bytes.HasPrefix(p.body, []byte(opusMagic)):
		d.codec = &d.opus
	case bytes.HasPrefix(p.body, []byte(vorbisMagic)):
		d.codec = &d.vorbis
	default:
		return ErrOtherCodec
	}
	if err := r.begin(start); err != nil {
		return err
	}
	first, err := r.next()
	if err == nil {
		d.stream, err = d.codec.readHeaders(first, r)
	}
	switch {
	case errors.Is(err, errEnd):
		return source.Invalidf("the Ogg file is truncated: it ends within its headers")
	case errors.Is(err, errChained):
		return ErrOtherCodec
	case err == nil && len(r.page.segments) > 0:
		return source.Invalidf("the %s file is corrupt: its audio does not begin on a new page", d.stream.name)
	}
	return err
}

// findOrigin compares the first granule with the packets before it, since a
// stream that was cut from a longer one need not begin at zero.
func (d *Decoder) findOrigin() error {
	r := &d.packets
	d.start, d.origin = point{offset: r.page.end}, d.stream.skip
	d.codec.restart()
	for sum := int64(0); ; {
		_, ticks, err := d.nextPacket()
		if errors.Is(err, errEnd) {
			return nil
		}
		if err != nil {
			return err
		}
		if sum += ticks; r.ends > 0 {
			continue
		}
		d.start.granule = r.page.granule - sum
		if d.start.granule < 0 && r.page.flags&lastPage != 0 {
			d.start.granule = 0 // The surplus is at the end.
		}
		d.origin += max(d.start.granule, 0)
		return nil
	}
}

func (d *Decoder) nextPacket() (packet []byte, ticks int64, err error) {
	if packet, err = d.packets.next(); err != nil || len(packet) == 0 {
		return nil, 0, err
	}
	ticks, err = d.codec.ticks(packet)
	return packet, ticks, err
}

// Measure returns the length in samples, from the last page.
func (d *Decoder) Measure() (int64, error) {
	end, err := d.findEnd()
	return max(end.granule-d.origin, 0) / d.stream.ticks, err
}

// Read fills dst with the mean of the channels from sample start on.
func (d *Decoder) Read(dst []float32, start int64, channels []int) error {
	s := &d.stream
	if start > maxGranule/s.ticks {
		return source.Invalidf("the audio has no frame %d", start)
	}
	// Packets hold whole samples, so count from the start of the first.
	from := (d.origin-d.start.granule)/s.ticks + start
	to := from + int64(len(dst))
	decodeFrom := d.start.granule + from*s.ticks - s.warmUp
	granule, err := d.seek(decodeFrom, int64(len(dst))*s.ticks+s.warmUp)
	if err != nil {
		return err
	}
	for at := (granule - d.start.granule) / s.ticks; at < to; {
		packet, ticks, err := d.nextPacket()
		if errors.Is(err, errEnd) {
			return d.finish(dst, start, max(at-from, 0))
		}
		if err != nil {
			return err
		}
		end := at + ticks/s.ticks
		if granule += ticks; granule > decodeFrom && packet != nil {
			out, err := d.codec.decode(packet)
			if err != nil {
				return err
			}
			if low, high := max(at, from), min(end, to); low < high {
				if len(out) != int(end-at)*s.Channels {
					return source.Invalidf("the %s file is corrupt: a packet near byte %d has the wrong length", s.name, d.packets.page.offset)
				}
				if err := pcm.MixFloats(dst[low-from:high-from], out[int(low-at)*s.Channels:], s.Channels, channels); err != nil {
					return err
				}
			}
		}
		at = end
	}
	if d.packets.page.flags&lastPage != 0 {
		return d.finish(dst, start, int64(len(dst)))
	}
	return nil
}

// finish checks a read that reached the last page and filled so much of dst.
// Granules that a muxer rounded from timestamps can promise a little more than
// the packets hold, and that becomes silence.
func (d *Decoder) finish(dst []float32, start, filled int64) error {
	wanted := int64(len(dst))
	if has := max(d.packets.page.granule-d.origin, 0) / d.stream.ticks; has < start+wanted {
		return source.TooShort(has, wanted, start)
	}
	if wanted-filled > int64(d.stream.Rate)/8 {
		return source.Invalidf("the %s file is corrupt: its pages promise %d more samples than they hold", d.stream.name, wanted-filled)
	}
	clear(dst[filled:])
	return nil
}
