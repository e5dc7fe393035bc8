package catalog

import (
	"errors"
	"fmt"
)

// maxLengthGap is how many seconds the files of an average may differ by. It covers the padding of codecs.
const maxLengthGap = 0.1

// Average returns one mono source that is the mean of several files' channels, as when
// each microphone has its own file. A file gives the channel that its source names, or
// else all. The result is as long as the shortest file, and can be cut like any other source.
//
// The files must have been probed, since a [Declared] one may not be what its manifest says.
func Average(sources ...Source) (Source, error) {
	if len(sources) == 0 {
		return Source{}, errors.New("it names no audio file")
	}
	shortest, longest := sources[0], sources[0]
	var parts []Source
	var ffmpeg uint8
	for _, source := range sources {
		switch {
		case source.Declared() || source.Encoding != 0 || source.Parts != "":
			return Source{}, fmt.Errorf("%s cannot be averaged with other files, as it was not read as an audio file", source.Path)
		case source.Rate != shortest.Rate:
			return Source{}, fmt.Errorf("%s is at %d Hz and %s at %d Hz, so they cannot be averaged: give them one rate",
				shortest.Path, shortest.Rate, source.Path, source.Rate)
		case source.Length < shortest.Length:
			shortest = source
		case source.Length > longest.Length:
			longest = source
		}
		if source.Channel == 0 {
			source.Channel = AllChannels
		}
		ffmpeg |= source.FFmpeg
		parts = append(parts, source)
	}
	if rate := float64(shortest.Rate); float64(longest.Length-shortest.Length) > maxLengthGap*rate {
		return Source{}, fmt.Errorf("%s lasts %.6g s and %s %.6g s, so they cannot be averaged: cut them to one length, or name one channel",
			shortest.Path, float64(shortest.Length)/rate, longest.Path, float64(longest.Length)/rate)
	}
	average := sources[0]
	average.Extent = Extent{Length: shortest.Length, Width: 1, Rate: shortest.Rate, Channel: AllChannels}
	average.Start, average.FFmpeg, average.Parts = 0, ffmpeg, packSources(parts)
	return average, nil
}

// Averaged returns the sources that [Average] was given, each cut as s has been since. It is empty for a single file.
func (s *Source) Averaged() []Source {
	sources := appendPacked(nil, s.Parts)
	for i := range sources {
		sources[i].Start, sources[i].Length = sources[i].Start+s.Start, s.Length
	}
	return sources
}
