package mp3

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

// frameOf cuts the body to the frame's size, or fills it up with zeros.
func frameOf(h header, body ...byte) []byte {
	frame := make([]byte, h.size())
	binary.BigEndian.PutUint32(frame, uint32(h))
	copy(frame[headerSize:], body)
	return frame
}

func TestMainDataMayLieInLeanerFramesThanTheFirst(t *testing.T) {
	// At 24 kHz and 8 kbit/s, stereo and a checksum leave one byte of a frame to main data.
	const lean, back = header(0xFFF21400), 255
	last := randomStream(1, 24000, false, oneChannel)
	h := headerOf(last)
	side, main := last[headerSize:h.sideInfoEnd()], last[h.sideInfoEnd():]
	stream := frameOf(h)
	for _, b := range slices.Concat(make([]byte, 9), main[:back]) {
		stream = append(stream, frameOf(lean)...)
		stream[len(stream)-1] = b
	}
	stream = append(stream, frameOf(h, slices.Concat([]byte{back}, side[1:], main[back:])...)...)

	var d Decoder
	n, want := open(t, &d, stream), peerDecode(t, last, 0)
	wantClose(t, read(t, &d, 0, n, 0)[n-len(want):], want)
	wantClose(t, read(t, &d, n-len(want), len(want), 0), want)
}

func TestAStartNearTheLargestIntegerIsPastTheEnd(t *testing.T) {
	var d Decoder
	open(t, &d, randomStream(1, 24000, false, oneChannel))
	if err := d.Read(make([]float32, 5), math.MaxInt64-5, []int{0}); !errors.Is(err, source.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

// FuzzFrames mends the headers, so that all other bytes reach the codec.
func FuzzFrames(f *testing.F) {
	for i, rate := range []int{8000, 24000, 44100} {
		f.Add(randomStream(9, rate, i == 1, append(slices.Clone(stereoModes), oneChannel)...), uint16(2000), uint16(700))
		f.Add(randomStream(9, rate, i != 1, oneChannel, oneChannel, bothStereos, oneChannel), uint16(1728), uint16(0))
	}
	f.Add(slices.Repeat(frameOf(0xFFF21450, 9, 0, 32, 7, 180, 1, 2, 3, 4, 5), 40), uint16(20000), uint16(1))
	f.Fuzz(func(t *testing.T, b []byte, start, length uint16) {
		const kept, lowestBitRate = 0xFFFE0C00, 0x1000
		first := headerOf(b)
		if first == 0 {
			return
		}
		var stream []byte
		for len(b) >= headerSize && len(stream) < 1<<14 {
			h := first&kept | header(binary.BigEndian.Uint32(b))&^kept
			if h.bitRate() == 0 {
				h = h&^0xF000 | lowestBitRate
			}
			stream, b = append(stream, frameOf(h, b[headerSize:]...)...), b[min(h.size(), len(b)):]
		}
		var d Decoder
		if _, tagged := parseTag(stream[:first.size()], first); tagged {
			return
		}
		n := open(t, &d, stream)
		channels := [][]int{{0}, {d.info.Channels - 1}, {0, d.info.Channels - 1, 0}}[length%3]
		all := read(t, &d, 0, n, channels...)
		if i := slices.IndexFunc(all, func(v float32) bool { return !(v >= -1 && v <= 1) }); i >= 0 {
			t.Fatalf("sample %d is %v", i, all[i])
		}
		from := int(start) % (n + 1)
		want := all[from:min(from+int(length), n)]
		if !slices.Equal(read(t, &d, from, len(want), channels...), want) {
			t.Fatalf("the %d samples from %d differ", len(want), from)
		}
	})
}
