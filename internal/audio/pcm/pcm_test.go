//go:build unix

package pcm

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
)

func TestInt16MatchesItsDefinition(t *testing.T) {
	const most = 1100
	src, dst := audiotest.Guarded[byte](t, 6*most), audiotest.Guarded[float32](t, most)
	random := rand.New(rand.NewPCG(1, 0))
	for i := range src {
		src[i] = byte(random.Uint32())
	}
	for range 500 {
		l := Layout{Encoding: Int16, Channels: 1 + random.IntN(3)}
		channels := random.Perm(l.Channels)[:1+random.IntN(l.Channels)]
		n := 1 + random.IntN(most)
		src, dst := src[len(src)-n*l.FrameSize():], dst[most-n:]
		l.mix(dst, src, channels)
		for i, got := range dst {
			sum := 0
			for _, c := range channels {
				sum += int(int16(binary.LittleEndian.Uint16(src[i*l.FrameSize()+2*c:])))
			}
			if want := float32(sum) / 32768 / float32(len(channels)); got != want {
				t.Fatalf("channels %v of %d, frame %d of %d: got %v, want %v", channels, l.Channels, i, n, got, want)
			}
		}
	}
}

func TestG711Extremes(t *testing.T) {
	for code, want := range map[int]int{0x00: -32124, 0x80: 32124, 0xFF: 0, 0xFE: 8} {
		if got := expandMuLaw(code); got != want {
			t.Errorf("mu-law %#x = %d, want %d", code, got, want)
		}
	}
	for code, want := range map[int]int{0x2A: -32256, 0xAA: 32256, 0xD5: 8, 0x55: -8} {
		if got := expandALaw(code); got != want {
			t.Errorf("A-law %#x = %d, want %d", code, got, want)
		}
	}
}
