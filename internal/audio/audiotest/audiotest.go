// Package audiotest makes audio files for tests. It shares no code with the
// decoders, and the same arguments always give the same bytes.
package audiotest

import (
	"encoding/binary"
	"math/rand/v2"
)

// WAV returns a 16-bit PCM file. The channels must be equally long.
func WAV(rate int, channels ...[]int16) []byte {
	le := binary.LittleEndian
	frameSize := 2 * len(channels)
	size := frameSize * len(channels[0])
	b := le.AppendUint32(append(make([]byte, 0, 44+size), "RIFF"...), uint32(36+size))
	b = append(b, "WAVEfmt \x10\x00\x00\x00\x01\x00"...)
	b = le.AppendUint16(b, uint16(len(channels)))
	b = le.AppendUint32(b, uint32(rate))
	b = le.AppendUint32(b, uint32(rate*frameSize))
	b = le.AppendUint16(b, uint16(frameSize))
	b = le.AppendUint32(append(b, "\x10\x00data"...), uint32(size))
	for i := range channels[0] {
		for _, channel := range channels {
			b = le.AppendUint16(b, uint16(channel[i]))
		}
	}
	return b
}

// Speech returns a signal like speech: syllables of voiced or hissed sound
// through three formants, with pauses, over faint noise. FLAC packs it about as
// well as a read audiobook. It is made with integers, so it is the same on every CPU.
func Speech(seed uint64, rate, frames int) []int16 {
	random := rand.NewPCG(seed, 0)
	draw := func(low, high int64) int64 { return low + int64(random.Uint64()%uint64(high-low+1)) }
	hz := int64(rate)
	formants := [3]resonator{}
	out := make([]int16, 0, frames)
	for len(out) < frames {
		length := max(draw(hz/10, hz/3), 2)
		period, loudness, voiced := max(hz/draw(90, 240), 1), draw(2000, 9000), draw(0, 3) > 0
		if len(out) > 0 && draw(0, 5) == 0 {
			loudness = 0
		}
		for j := range formants {
			formants[j].tune(draw(300, 900)+900*int64(j), hz)
		}
		for i := range min(length, int64(frames-len(out))) {
			level := loudness * 4 * i * (length - i) / (length * length)
			excitation := draw(-level, level) / 24
			if voiced && i%period == 0 {
				excitation += level
			}
			v := draw(-24, 24)
			for j := range formants {
				v += formants[j].step(excitation >> (j + 1))
			}
			out = append(out, int16(min(max(v, -32768), 32767)))
		}
	}
	return out
}

// resonator is a state-variable filter in 16-bit fixed point.
type resonator struct{ gain, low, band int64 }

func (r *resonator) tune(frequency, rate int64) {
	const twoPi = 411775
	r.gain = min(twoPi*frequency/rate, 90000)
}

func (r *resonator) step(in int64) int64 {
	r.low += r.gain * r.band >> 16
	r.band += r.gain * (in - r.low - r.band/6) >> 16
	return r.low
}
