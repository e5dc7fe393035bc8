package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A lhotseFraming is how features, or the padding that stands for them, are cut into frames.
type lhotseFraming struct {
	NumFeatures int     `json:"num_features"`
	FrameShift  float64 `json:"frame_shift"`
	Rate        int     `json:"sampling_rate"`
}

func (f lhotseFraming) hop() int { return int(math.RoundToEven(f.FrameShift * float64(f.Rate))) }

func (f lhotseFraming) frameRate() float64 { return float64(f.Rate) / float64(f.hop()) }

// framesIn rounds a time as Lhotse does.
func (f lhotseFraming) framesIn(seconds float64) int {
	return (int(min(math.RoundToEven(seconds*float64(f.Rate)), 1<<52)) + f.hop()/2) / f.hop()
}

func (f lhotseFraming) check() error {
	if f.NumFeatures < 1 || f.NumFeatures > array.MaxElements || f.FrameShift > 1e3 || f.hop() < 1 {
		return fmt.Errorf("its features have num_features %d and frame_shift %g at %d Hz, but each must be above 0", f.NumFeatures, f.FrameShift, f.Rate)
	}
	return checkRate(f.Rate)
}

// lhotseFeatures describes a cut's stored features, which may cover more than the cut.
type lhotseFeatures struct {
	Type      string  `json:"type"`
	NumFrames int     `json:"num_frames"`
	Start     float64 `json:"start"`
	lhotseFraming
	lhotseStorage
}

// A lhotseStorage says where an array lies.
type lhotseStorage struct {
	StorageType string       `json:"storage_type"`
	StoragePath string       `json:"storage_path"`
	StorageKey  numberOrText `json:"storage_key"`
}

// cutFrames are the features of a cut of any type.
type cutFrames struct {
	catalog.Source
	lhotseFraming
	// kind is the type of the features, or "" for padding.
	kind string
}

// setFeatures gives the row a cut's stored features, and its duration, which those tell only to a frame.
func (b cutBuilder) setFeatures(row *catalog.Row, cut *lhotseCut) error {
	frames, err := b.features(cut)
	if err != nil {
		return err
	}
	row.Cells = append(row.Cells,
		catalog.Cell{Column: catalog.Column{Name: featuresColumn, Kind: catalog.Frames, FrameRate: frames.frameRate()}, Source: frames.Source},
		catalog.Cell{Column: catalog.Column{Name: job.SecondsValue, Kind: catalog.Number}, Text: strconv.FormatFloat(cut.span.seconds, 'g', -1, 64)})
	return nil
}

func (b cutBuilder) features(cut *lhotseCut) (frames cutFrames, err error) {
	switch {
	case cut.span.seconds == untilFileEnd:
		return frames, errors.New(`the cut has no "duration"`)
	case cut.Type == mixedCut:
		return b.mixedFeatures(cut)
	case cut.Type == paddingCut:
		if err := cut.check(); err != nil {
			return frames, fmt.Errorf("%w: pad the cuts after their features are stored", err)
		}
		_, encoding := array.PackFloats(nil)
		padding := catalog.Mix{Length: cut.framesIn(cut.span.seconds), Fill: float32(cut.FeatValue)}
		// Lhotse counts the frames that bring a cut to its padded length, which may be one more or less.
		if cut.NumFrames != nil {
			padding.Length = int(*cut.NumFrames)
		}
		frames.lhotseFraming = cut.lhotseFraming
		frames.Source, err = b.mixed(padding, catalog.Extent{Width: uint32(cut.NumFeatures), Encoding: uint16(encoding)})
		return frames, err
	case !cut.hasFeatures():
		return frames, errors.New("the cut has no stored features: store them with CutSet.compute_and_store_features(), or read its audio with use: audio")
	}
	var stored lhotseFeatures
	if err := decodeJSON(string(cut.Features), &stored); err != nil {
		return frames, fmt.Errorf("its features: %w", err)
	}
	if err := stored.check(); err != nil {
		return frames, err
	}
	frames = cutFrames{lhotseFraming: stored.lhotseFraming, kind: cmp.Or(stored.Type, "unknown")}
	if cut.span.start < stored.Start-sameSeconds {
		return frames, b.unreadable(frames.Source, "its features start at %g s of the recording, and the cut already at %g s: store them again", stored.Start, cut.span.start)
	}
	first, count := stored.framesIn(max(0, cut.span.start-stored.Start)), stored.framesIn(cut.span.seconds)
	if frames.Source, err = asFeatures(b.storedFrames(&stored, first, count)); err != nil {
		return frames, err
	}
	if int(frames.Width) != stored.NumFeatures {
		return frames, b.unreadable(frames.Source, "its frames are %d wide, but the cut's num_features is %d: store them again", frames.Width, stored.NumFeatures)
	}
	return b.fitFrames(frames, count)
}

// fitFrames makes up for the one frame by which two ways of rounding may differ.
func (b cutBuilder) fitFrames(frames cutFrames, count int) (_ cutFrames, err error) {
	track := trackOf(frames.Source)
	if err := b.fit(&track, count, 1); err != nil {
		return frames, err
	}
	frames.Source, err = b.played(track, 0)
	return frames, err
}

// storedFrames describes so many frames from first on, or as many of them as there are.
func (b cutBuilder) storedFrames(stored *lhotseFeatures, first, count int) (source catalog.Source, err error) {
	switch path := b.scan.resolve(stored.StoragePath); {
	case stored.StorageType == "lilcom_chunky":
		return b.scan.arrays.lilcomChunks(path, string(stored.StorageKey), [2]int{stored.NumFrames, stored.NumFeatures}, first, count)
	case stored.StorageType == "numpy_files":
		source, err = b.scan.arrays.npy(pathname.Resolve(path, string(stored.StorageKey)))
	case stored.StorageType == "lilcom_files":
		source, err = b.scan.arrays.lilcom(pathname.Resolve(path, string(stored.StorageKey)))
	case stored.StorageType == inShar && b.inShar != nil:
		source, err = b.inShar(featuresColumn)
	case stored.StorageType == inShar:
		err = errors.New("its features lie in a Shar's tar: name the Shar's whole folder")
	default:
		err = fmt.Errorf("its features are stored as %.40q, and only lilcom_chunky, lilcom_files, numpy_files and a Shar's are read: "+
			"copy them with CutSet.copy_feats(LilcomChunkyWriter(...))", stored.StorageType)
	}
	if err == nil && source.Encoding == 0 {
		err = b.unreadable(source, "it holds audio where the cut's features should be")
	}
	first = min(first, int(source.Length))
	source.Start, source.Length = int64(first), uint32(min(count, int(source.Length)-first))
	return source, err
}

// mixedFeatures describes a MixedCut.
func (b cutBuilder) mixedFeatures(cut *lhotseCut) (frames cutFrames, err error) {
	first := cut.firstHeard()
	sum, err := b.sumOf(cut, func(listed *lhotseTrack) (catalog.Track, error) {
		own, err := b.within().features(&listed.Cut)
		switch {
		case err != nil:
			return catalog.Track{}, err
		case frames.Width == 0:
			frames = own
		case own.Width != frames.Width || own.frameRate() != frames.frameRate():
			return catalog.Track{}, fmt.Errorf("it has %d features %g times a second, and an earlier one %d features %g times: store them alike",
				own.Width, own.frameRate(), frames.Width, frames.frameRate())
		}
		// A type that cannot be mixed must show, whichever track has it.
		if own.kind != "" && (frames.kind == "" || isFbank(frames.kind)) {
			frames.kind = own.kind
		}
		track := trackOf(own.Source)
		// Lhotse puts the first track at the start, whatever its offset.
		if listed != first {
			track.Offset = own.framesIn(listed.Offset)
		}
		return track, nil
	})
	if err != nil {
		return frames, err
	}
	count := frames.framesIn(cut.span.seconds)
	behind := slices.DeleteFunc(slices.Clone(cut.Tracks), func(t lhotseTrack) bool { return t.Mute })[1:]
	switch {
	case first.SNR == nil && !slices.ContainsFunc(behind, func(t lhotseTrack) bool { return t.Cut.Type != paddingCut }):
		heard := sum.Tracks[slices.IndexFunc(sum.Tracks, func(t catalog.Track) bool { return !t.Muted })]
		sum = catalog.Mix{Length: heard.Length, Tracks: []catalog.Track{heard}}
		if len(behind) > 0 {
			sum.Length, sum.Fill = count, float32(behind[0].Cut.FeatValue)
		}
	case frames.kind != "" && !isFbank(frames.kind):
		return frames, fmt.Errorf("it mixes features of the type %.40q, but only the energies of an fbank can be added: mix the audio, and store the features of that", frames.kind)
	}
	if frames.Source, err = b.mixed(sum, frames.Extent); err != nil {
		return frames, err
	}
	return b.fitFrames(frames, count)
}

func isFbank(kind string) bool { return strings.Contains(kind, "fbank") }
