package audio_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
)

// flacWithTable returns a file with a seek point every few blocks, whose offsets are off by the skew.
func flacWithTable(samples []int16, skew int) []byte {
	const metadataSize, step = 42, 8 * 4096
	be := binary.BigEndian
	var table []byte
	for first := step; first < len(samples); first += step {
		offset := len(audiotest.FLAC(16000, samples[:first])) - metadataSize
		table = be.AppendUint16(be.AppendUint64(be.AppendUint64(table, uint64(first)), uint64(offset+skew)), 4096)
	}
	table = append(table, slices.Repeat([]byte{0xFF}, 18)...) // An unused point.
	file := audiotest.FLAC(16000, samples)
	file[4] &^= 0x80 // STREAMINFO is no longer the last block.
	return slices.Concat(file[:metadataSize], be.AppendUint32(nil, 0x83<<24|uint32(len(table))), table, file[metadataSize:])
}

func TestFLACSeekTable(t *testing.T) {
	// Silence packs so well that interpolation alone misjudges the rest.
	samples := slices.Concat(make([]int16, 150000), audiotest.Speech(1, 16000, 150000))
	file := flacWithTable(samples, 0)
	wantSegments(t, file, 50, 0, 8*4096-1, 8*4096)
	for start := int64(150000); start < 280000; start += 9999 {
		if reads, _ := readsFor(t, file, start); reads > 3 {
			t.Errorf("a second from %d took %d reads", start, reads)
		}
	}
	wantSegments(t, flacWithTable(samples, 11), 50, 0)
}
