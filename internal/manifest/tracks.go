package manifest

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// trackOf returns a source as a track that nothing changes.
func trackOf(source catalog.Source) catalog.Track {
	return catalog.Track{Source: source, Length: int(source.Length)}
}

func addOperation(track *catalog.Track, operation catalog.Operation) {
	track.Operations, track.Length = append(track.Operations, operation), operation.Length
}

// addResampling adds nothing if the rates are the same.
func addResampling(track *catalog.Track, from, to int) error {
	if from == to {
		return nil
	}
	if min(from, to) < 1 || max(from, to) > dsp.MaxRateRatio*min(from, to) {
		return fmt.Errorf("it is to be resampled from %d to %d Hz, but rates may differ by at most %d times", from, to, dsp.MaxRateRatio)
	}
	length := dsp.ResampledLength(track.Length, from, to)
	if length > min(probe.MaxSamples, dsp.MaxRateRatio*int(track.Source.Length)) {
		return fmt.Errorf("it would be resampled to %d samples, which is over the limit, or over %d times its own", length, dsp.MaxRateRatio)
	}
	addOperation(track, catalog.Operation{Kind: example.Resample, Length: length, From: from, To: to})
	return nil
}

// sideBySide returns one source with the channels of several, as when each microphone has its own file.
// They may differ in length by so many seconds, and zeros fill the shorter ones.
func sideBySide(sources []catalog.Source, slack float64) (catalog.Source, error) {
	if len(sources) == 1 {
		return sources[0], nil
	}
	mix, like := catalog.Mix{Joining: example.Stacked}, catalog.Extent{Rate: sources[0].Rate}
	shortest, longest := &sources[0], &sources[0]
	for i := range sources {
		source := &sources[i]
		switch {
		case source.Rate != like.Rate:
			return *source, probe.Unreadable(source.Path, fmt.Errorf("it is at %d Hz and %s at %d Hz, so they are not the channels of one recording: give them one rate",
				source.Rate, sources[0].Path, like.Rate))
		case source.Length < shortest.Length:
			shortest = source
		case source.Length > longest.Length:
			longest = source
		}
		mix.Tracks, like.Width = append(mix.Tracks, trackOf(*source)), like.Width+uint32(source.Channels())
	}
	if longest.Seconds()-shortest.Seconds() > slack {
		return *shortest, probe.Unreadable(shortest.Path, fmt.Errorf("it lasts %.6g s and %s %.6g s, so they are not the channels of one recording: cut them to one length, or name one channel",
			shortest.Seconds(), longest.Path, longest.Seconds()))
	}
	mix.Length = int(longest.Length)
	return catalog.Mixed(mix, like), nil
}
