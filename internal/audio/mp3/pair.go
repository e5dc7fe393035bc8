package mp3

import (
	"errors"
	"slices"

	codec "github.com/tphakala/go-mp3"

	"github.com/speechfeed/speechfeed/internal/audio/pcm"
)

// Two thirds of the codec's time go to a filter bank that always computes two
// channels. So the halves of a mono span are packed as the channels of one
// dual-channel stream, which gives the same bits in less time.

const (
	// pairedSize is that of every packed frame: it has room for four of the largest granules.
	pairedSize = 2100
	// maxPaired bounds the frames that are held at once.
	maxPaired = 1024
	// filterWarmUp is the frames after which the filters have forgotten what came before.
	filterWarmUp = 2
)

var errTurnsStereo = errors.New("the mono stream has a stereo frame")

// monoFrame is a frame's side information, and the place of its main data. The zero value is silence.
type monoFrame struct {
	scfsi    uint64
	granules [2]granule
}

type granule struct {
	sideInfo    uint64
	start, size int // in bits of pairer.data
}

// pairer holds a run of mono frames, and packs two at a time.
type pairer struct {
	first  header
	frames []monoFrame
	data   []byte // the frames' main data, joined as the bit reservoir has it
	packed []byte
}

// readPaired fills dst with the decoded samples from `from` on. The point is warm-up frames before them.
func (d *Decoder) readPaired(dst []float32, from int64, at point) error {
	perFrame := int64(d.first.samples())
	for p := &d.pairer; len(dst) > 0; {
		first := from / perFrame
		end := min((from+int64(len(dst))-1)/perFrame+1, first+maxPaired)
		p.first, p.frames, p.data = d.first, p.frames[:0], p.data[:0]
		lead, resume := int(first-at.frame), at
		for at.frame < end {
			if at.frame == end-d.first.warmUp() {
				resume = at
			}
			frame, err := d.mustNext(&at, end)
			if err != nil {
				return err
			}
			if err := p.add(frame); err != nil {
				return err
			}
		}
		n := min(int64(len(dst)), end*perFrame-from)
		if err := p.decode(dst[:n], lead*int(perFrame)+int(from%perFrame), d.pcm); err != nil {
			return err
		}
		dst, from, at = dst[n:], from+n, resume
	}
	return nil
}

func (p *pairer) granuleBits() int { return [...]int{63, 59}[p.first.granules()-1] }

// add takes the next frame. One that the codec would refuse becomes silence.
func (p *pairer) add(frame []byte) error {
	h := headerOf(frame)
	if h.channels() != 1 {
		return errTurnsStereo
	}
	side := frame[headerSize+h.checksumSize():]
	var f monoFrame
	back, at := int(bitsAt(side, 0, 8)), 9
	if h.granules() == 2 {
		back, f.scfsi, at = int(bitsAt(side, 0, 9)), bitsAt(side, 14, 4), 18
	}
	start := 8 * (len(p.data) - back)
	p.data = append(p.data, frame[h.sideInfoEnd()+h.checksumSize():]...)
	sound := start >= 0
	for g := range h.granules() {
		const maxBigValues, switchedToLongBlocks = 288, 0b100
		rest := p.granuleBits() - 32
		size := int(bitsAt(side, at, 12))
		f.granules[g] = granule{bitsAt(side, at, 32)<<rest | bitsAt(side, at+32, rest), start, size}
		window := bitsAt(side, at+[...]int{38, 33}[h.granules()-1], 3)
		sound = sound && bitsAt(side, at+12, 9) <= maxBigValues && window != switchedToLongBlocks
		start, at = start+size, at+p.granuleBits()
	}
	if !sound || start > 8*len(p.data) {
		f = monoFrame{}
	}
	p.frames = append(p.frames, f)
	return nil
}

// decode fills dst with the frames' samples from `from` on.
func (p *pairer) decode(dst []float32, from int, scratch []float32) error {
	perFrame := p.first.samples()
	first := from / perFrame
	half := (len(p.frames) - first + 1) / 2
	// These frames have no bit rate, so the codec learns their size from a run of them.
	decoder := codec.NewDecoder()
	if _, err := decodeFrame(decoder, slices.Repeat(p.pack(-1, -1), 3), scratch); err != nil {
		return err
	}
	for i := -filterWarmUp; i < half; i++ {
		if _, err := decodeFrame(decoder, p.pack(first+i, first+half+i), scratch); err != nil {
			return err
		}
		for channel := 0; channel < 2 && i >= 0; channel++ {
			at := (first+channel*half+i)*perFrame - from
			if low, high := max(at, 0), min(at+perFrame, len(dst)); low < high {
				if err := pcm.MixFloats(dst[low:high], scratch[2*(low-at):], 2, bothChannels[channel:][:1]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// pack returns a frame with two of the held frames as its channels. One that is not held is silence.
func (p *pairer) pack(left, right int) []byte {
	const versionLayerRate, noChecksum, dualChannel = 0xFFFE0C00, 0x10000, 0x80
	var pair [2]monoFrame
	for channel, i := range [...]int{left, right} {
		if i >= 0 && i < len(p.frames) {
			pair[channel] = p.frames[i]
		}
	}
	p.packed = slices.Grow(p.packed[:0], pairedSize)[:pairedSize]
	clear(p.packed)
	w := bitWriter{out: p.packed}
	w.write(uint64(p.first&versionLayerRate|noChecksum|dualChannel), 32)
	if p.first.granules() == 2 {
		w.write(pair[0].scfsi<<4|pair[1].scfsi, 9+3+4+4) // The main data begins in this frame.
	} else {
		w.write(0, 8+2)
	}
	for g := range p.first.granules() {
		for channel := range pair {
			sideInfo := pair[channel].granules[g].sideInfo
			w.write(sideInfo>>32, p.granuleBits()-32)
			w.write(sideInfo&(1<<32-1), 32)
		}
	}
	for g := range p.first.granules() {
		for channel := range pair {
			w.copy(p.data, pair[channel].granules[g].start, pair[channel].granules[g].size)
		}
	}
	return p.packed
}
