package dataset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// shortestEndToEnd is the seconds of the shortest recording that is laid behind others, which bounds how many a row draws.
const shortestEndToEnd = 0.01

// corpora has an entry for each stage that draws recordings, in the order of the stages.
type corpora []*corpus

// openCorpora indexes what the stages draw from. Beside an error it returns the corpora that it has opened, for their unreadable files.
func openCorpora(p *order.Program, catalogs *catalogSet) (all corpora, err error) {
	// Workers keep whole corpora decoded while there is room, in the order of the stages.
	room := int64(order.KeptSamples)
	for _, wanted := range p.Pipeline.Corpora() {
		entries, err := job.CorpusData(wanted.Data)
		for i := range entries {
			entries[i].WantsFeatures = wanted.OfFeatures
		}
		c := &corpus{Corpus: wanted}
		if err == nil {
			c.catalog, err = catalogs.open(entries, job.Channel{})
		}
		if err == nil {
			all = append(all, c)
			err = c.fillPools(p.Job, entries)
		}
		if err != nil {
			return all, fmt.Errorf("the recordings of the stage %s: %w", wanted.Stage, err)
		}
		c.keptDecoded = c.samples <= room
		if c.keptDecoded {
			room -= c.samples
		}
	}
	return all, nil
}

// draw names what the stages draw for a row that has its cells, so that workers need no catalog. It predicts with the input.
func (all corpora) draw(p *order.Program, in *order.Input, epoch int, row *order.Row) {
	if len(all) == 0 {
		return
	}
	var r featurize.Row
	p.Address(&r, row.Key, epoch, row.Occurrence, row.Piece)
	row.Recordings = make([]order.Recording, len(all))
	for i, c := range all {
		places, needed := p.Pipeline.Picks(&r, i)
		if !needed {
			continue
		}
		first := &row.Recordings[i]
		*first = c.recordingAt(places.Float())
		if !c.EndToEnd {
			continue
		}
		in.Set(epoch, row)
		_ = p.Pipeline.Predict(in.Row) // The maker reports an error.
		for left := in.Recordings[i].ToCover - first.Seconds(); left > featurize.UncoveredSeconds; {
			next := c.recordingAt(places.Float())
			first.Next, left = append(first.Next, next), left-next.Seconds()
		}
	}
}

func (all corpora) warnings() (warnings []string) {
	for _, c := range all {
		for _, note := range c.catalog.Notes {
			// Recordings are drawn by their row, so their keys may repeat.
			if !strings.HasSuffix(note, index.RepeatsNote) {
				warnings = append(warnings, c.Stage+": "+note)
			}
		}
		warnings = append(warnings, unreadableWarnings(c.Stage+": ", "recording", len(c.unreadable), c.examples())...)
	}
	return warnings
}

func (all corpora) eachUnreadable(tell func(message string)) {
	for _, c := range all {
		for _, message := range c.unreadable {
			tell(c.Stage + ": " + message)
		}
	}
}

// A corpus is the indexed recordings that one stage draws from, such as noises.
type corpus struct {
	featurize.Corpus
	catalog *catalog.Catalog
	// column holds the audio, or the features, that the stage takes. If it is absent, every row is unreadable.
	column catalog.ColumnID
	// frameRate is that of features, and 0 for audio.
	frameRate float64
	// pools hold the rows that can be drawn: all in one, or one pool for each weighted entry of the stage's data. None is empty.
	pools []pool
	// weight and samples are sums over the pools.
	weight  float64
	samples int64
	// unreadable has a message for each recording that is in no pool.
	unreadable []string
	// keptDecoded says that a worker has room for all the samples.
	keptDecoded bool
}

// A pool gets a share of the draws by its weight, and its rows are equally likely.
type pool struct {
	rows   []catalog.RowID
	weight float64
}

// fillPools sorts the rows into pools, and refuses a corpus that cannot serve.
func (c *corpus) fillPools(j *job.Job, entries []job.Data) error {
	for i := range c.catalog.Unreadable() {
		c.unreadable = append(c.unreadable, pathname.Redact(strings.Clone(c.catalog.WhyUnreadable(i))))
	}
	if err := c.findColumn(); err != nil {
		return err
	}
	c.pools = []pool{{weight: 1}}
	if entries[0].Weight != nil {
		c.pools = make([]pool, len(entries))
		for i, entry := range entries {
			c.pools[i].weight = *entry.Weight
		}
	}
	for row := range c.catalog.Rows() {
		recording := order.Recording{FrameRate: c.frameRate}
		if c.column != order.Absent {
			recording.Source.Extent = c.catalog.Extent(c.column, row)
		}
		switch seconds := recording.Seconds(); {
		case seconds == 0:
			c.unreadable = append(c.unreadable, c.catalog.Describe(row)+": it has no samples of audio")
		case c.EndToEnd && seconds < shortestEndToEnd:
			c.unreadable = append(c.unreadable, fmt.Sprintf("%s: it is under %g s long, too short to be laid end to end", c.catalog.Describe(row), shortestEndToEnd))
		case c.MaxSeconds > 0 && seconds > c.MaxSeconds:
			return fmt.Errorf("%s lasts %.6g s, over the limit of %g s: cut it, or name data without it", c.catalog.Source(c.column, row).Path, seconds, c.MaxSeconds)
		default:
			p := &c.pools[int(c.catalog.Origin(row).Manifest)%len(c.pools)]
			p.rows = append(p.rows, row)
			c.samples += int64(order.NumbersIn(recording.Source.Extent))
		}
	}
	if err := checkUnreadable(j, "recording", len(c.unreadable), c.listed(), c.examples()); err != nil {
		return err
	}
	for i, p := range c.pools {
		c.weight += p.weight
		if len(p.rows) == 0 {
			return fmt.Errorf("%s has none that can be read", c.catalog.Manifests[i])
		}
	}
	return nil
}

// findColumn refuses a corpus that has features where the stage takes audio, or the reverse.
func (c *corpus) findColumn() error {
	columns := c.catalog.Columns
	audio := slices.Index(columns, catalog.Column{Name: job.AudioValue, Kind: catalog.Audio})
	features := slices.IndexFunc(columns, func(column catalog.Column) bool { return column.Name == job.FeaturesValue && column.FrameRate > 0 })
	switch manifests := strings.Join(c.catalog.Manifests, ", "); {
	case c.OfFeatures && features >= 0:
		c.column, c.frameRate = catalog.ColumnID(features), columns[features].FrameRate
	case c.OfFeatures && c.catalog.Len() > 0:
		return fmt.Errorf("%s has no stored features of one frame rate: name Lhotse's cuts with their features, or add the noise to the audio", manifests)
	case audio < 0 && features >= 0:
		return fmt.Errorf("%s has stored features and no audio: name recordings, or add noise with value: features", manifests)
	default:
		c.column = catalog.ColumnID(audio)
	}
	return nil
}

func (c *corpus) listed() int { return c.catalog.Len() + c.catalog.Unreadable() }

func (c *corpus) examples() []string { return c.unreadable[:min(len(c.unreadable), examplesShown)] }

// recordingAt is rowAt for an order, which may outlive the catalog's mapping.
func (c *corpus) recordingAt(fraction float64) order.Recording {
	row := c.rowAt(fraction)
	return order.Recording{Key: strings.Clone(c.catalog.Key(row)), Source: c.catalog.Source(c.column, row).Clone(), Keep: c.keptDecoded, FrameRate: c.frameRate}
}

// rowAt turns a draw from 0 up to 1 into a row. The pools lie end to end on that line, each as long as its weight.
func (c *corpus) rowAt(fraction float64) catalog.RowID {
	pools, left := c.pools, float64(fraction*c.weight) // The conversion forbids a fused operation, which some CPUs lack.
	for len(pools) > 1 && left >= pools[0].weight {
		pools, left = pools[1:], left-pools[0].weight
	}
	rows := pools[0].rows
	return rows[min(len(rows)-1, int(left/pools[0].weight*float64(len(rows))))]
}
