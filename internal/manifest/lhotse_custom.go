package manifest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// inShar is the type of a source or a storage whose content lies in the Shar's tar for its field, already cut.
const inShar = "shar"

// customRecording describes a cut's custom recording. As in Lhotse, the fields NAME_unaligned and NAME_channel_selector apply to it.
func (t *task) customRecording(c *keptColumn, value string) (catalog.Source, error) {
	var recording lhotseRecording
	if err := decodeJSON(value, &recording); err != nil {
		return catalog.Source{}, badValue("is no recording of Lhotse's: %w", err)
	}
	follows := c.OnTimeline() && t.offer.fields[c.Field()+"_unaligned"] != "true"
	switch {
	case len(recording.Sources) == 0 || slices.ContainsFunc(recording.Sources, func(s lhotseSource) bool { return !s.isFile() && s.Type != inShar }):
		return catalog.Source{}, badValue("is a recording that does not lie in files or URLs: save its audio as one")
	case len(recording.Sources) > 1 || len(recording.Transforms) > 0:
		return t.customTracks(c, &recording, follows)
	}
	source, p := recording.Sources[0], part{seconds: untilFileEnd}
	if source.Type == inShar {
		return t.keptPart(c, c.Field(), p, false)
	}
	if selector, selects := t.offer.fields[c.Field()+"_channel_selector"]; selects {
		held, err := source.held()
		if err != nil {
			return catalog.Source{}, badValue("has bad channels: %w", err)
		}
		switch selected, _ := channelsAmong(selector, held); {
		case len(selected) == 1:
			p.channel = strconv.Itoa(slices.Index(held, selected[0]))
		case len(selected) != len(held):
			return catalog.Source{}, badValue("has the channels %v, of which %s is neither one nor all: select one", held, selector)
		}
	}
	return t.keptPart(c, source.Source, p, follows)
}

// customTracks describes a custom recording that has transforms or several files. If it follows the row, it is cut to the row's times.
func (t *task) customTracks(c *keptColumn, recording *lhotseRecording, follows bool) (source catalog.Source, err error) {
	channels, span := recording.channels(), part{seconds: untilFileEnd}
	if selector, selects := t.offer.fields[c.Field()+"_channel_selector"]; selects {
		channels, _ = channelsAmong(selector, channels)
	}
	if row := t.offer.span; follows && row.cut {
		span = part{start: row.start, seconds: cmp.Or(row.seconds, untilFileEnd)}
	} else if seconds := recording.seconds(); seconds > 0 {
		span.seconds = seconds
	}
	return cutBuilder{task: t}.within().recorded(recording, span, channels)
}

// A lhotseArray is an Array, or a TemporalArray, which holds one.
type lhotseArray struct {
	lhotseStorage
	Shape []int `json:"shape"`

	Array       *lhotseArray `json:"array"`
	TemporalDim int          `json:"temporal_dim"`
	FrameShift  float64      `json:"frame_shift"`
	Start       float64      `json:"start"`
}

// customArray describes a cut's custom array. A temporal one is cut to the row and gets its time first. mayBeWhole says that it is none such.
func (t *task) customArray(c *keptColumn, value string) (source catalog.Source, mayBeWhole bool, err error) {
	var described lhotseArray
	if err := decodeJSON(value, &described); err != nil || described.Array == nil && described.StorageType == "" {
		return source, false, badValue("is %.40q, but must be a list of numbers, a path, or an array of Lhotse's", value)
	}
	stored := cmp.Or(described.Array, &described)
	source, err = t.storedArray(c, stored)
	if err != nil || described.Array == nil {
		return source, c.OnTimeline(), err
	}
	if described.TemporalDim != 0 && strings.HasPrefix(stored.StorageType, "lilcom") {
		return source, false, badValue("is compressed with lilcom and has its time last: store it with the time first")
	}
	if described.TemporalDim != 0 && array.Encoding(source.Encoding).Axes() == 2 {
		source = transposed(source)
	}
	switch span := t.offer.span; {
	case described.FrameShift <= 0:
		err = badValue("has the frame_shift %g, which must be above 0", described.FrameShift)
	case c.Rate > 0 && math.Abs(c.Rate*described.FrameShift-1) > 1e-3:
		err = badValue("has %g frames a second, but is kept with the rate %g: give it its own", 1/described.FrameShift, c.Rate)
	case stored.StorageType == inShar, c.Aligned != nil && !*c.Aligned:
	case span.start < described.Start-roundingSeconds:
		err = badValue("starts at %g s of the recording, and its cut already at %g s: compute it for this cut", described.Start, span.start)
	default:
		source, err = framesBetween(source, max(0, span.start-described.Start), cmp.Or(span.seconds, untilFileEnd), 1/described.FrameShift)
	}
	return source, false, err
}

// storedArray fails the index for a storage that is not read, as the other cuts will have it too.
func (t *task) storedArray(c *keptColumn, a *lhotseArray) (catalog.Source, error) {
	path, key := t.resolveKept(a.StoragePath), string(a.StorageKey)
	switch a.StorageType {
	case inShar:
		return t.storedOr(c, c.Field(), func() (catalog.Source, error) {
			return catalog.Source{}, badValue("lies in a Shar's tar, but there is no %s.N.tar: name the Shar's whole folder", c.Field())
		})
	case "numpy_files":
		return t.scan.arrays.npy(pathname.Resolve(path, key))
	case "lilcom_files":
		return t.scan.arrays.lilcom(pathname.Resolve(path, key))
	case "lilcom_chunky":
		if len(a.Shape) != 2 {
			return catalog.Source{}, badValue("has the shape %v, but lilcom_chunky is read only with two axes: store it with NumpyFilesWriter", a.Shape)
		}
		return t.scan.arrays.lilcomChunks(path, key, [2]int(a.Shape), 0, a.Shape[0])
	case "numpy_hdf5":
		return t.scan.arrays.inArchive("hdf5", path, key)
	case "kaldiio":
		return t.scan.arrays.listed(path, key)
	default:
		return catalog.Source{}, fmt.Errorf("it is stored as %s, which is not read: store it with LilcomChunkyWriter, NumpyFilesWriter or NumpyHdf5Writer", a.StorageType)
	}
}
