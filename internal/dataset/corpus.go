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

// corpora has an entry for each stage that draws recordings, in the order of the stages.
type corpora []*corpus

// openCorpora indexes what the stages draw from. Beside an error it returns the corpora that it has opened, for their unreadable files.
func openCorpora(p *order.Program, catalogs *catalogSet) (all corpora, err error) {
	// Workers keep whole corpora decoded while there is room, in the order of the stages.
	room := int64(order.KeptSamples)
	for _, wanted := range p.Pipeline.Corpora() {
		entries, err := job.CorpusData(wanted.Data)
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

// draw names what the stages draw for a row, so that workers need no catalog.
func (all corpora) draw(p *order.Program, epoch int, row *order.Row) {
	if len(all) == 0 {
		return
	}
	var r featurize.Row
	p.Address(&r, row.Key, epoch, row.Occurrence, row.Piece)
	row.Recordings = make([]order.Recording, len(all))
	for i, c := range all {
		if fraction, needed := p.Pipeline.Pick(&r, i); needed {
			drawn := c.rowAt(fraction)
			source := c.catalog.Source(c.audio, drawn).Clone()
			row.Recordings[i] = order.Recording{Key: strings.Clone(c.catalog.Key(drawn)), Source: source, Keep: c.keptDecoded}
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
		warnings = append(warnings, leftOutWarnings(c.Stage+": ", "recording", len(c.unreadable), c.examples())...)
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
	// audio is the catalog's column of audio. If it is absent, every row is unreadable.
	audio catalog.ColumnID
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
	c.audio = catalog.ColumnID(slices.Index(c.catalog.Columns, catalog.Column{Name: job.AudioValue, Kind: catalog.Audio}))
	c.pools = []pool{{weight: 1}}
	if entries[0].Weight != nil {
		c.pools = make([]pool, len(entries))
		for i, entry := range entries {
			c.pools[i].weight = *entry.Weight
		}
	}
	for row := range c.catalog.Rows() {
		var extent catalog.Extent
		if c.audio != order.Absent {
			extent = c.catalog.Extent(c.audio, row)
		}
		switch seconds := extent.Seconds(); {
		case seconds == 0:
			c.unreadable = append(c.unreadable, c.catalog.Describe(row)+": it has no samples of audio")
		case c.MaxSeconds > 0 && seconds > c.MaxSeconds:
			return fmt.Errorf("%s lasts %.6g s, over the limit of %g s: cut it, or name data without it", c.catalog.Source(c.audio, row).Path, seconds, c.MaxSeconds)
		default:
			p := &c.pools[int(c.catalog.Origin(row).Manifest)%len(c.pools)]
			p.rows = append(p.rows, row)
			c.samples += int64(extent.Length)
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

func (c *corpus) listed() int { return c.catalog.Len() + c.catalog.Unreadable() }

func (c *corpus) examples() []string { return c.unreadable[:min(len(c.unreadable), examplesShown)] }

// rowAt turns a draw from 0 up to 1 into a row. The pools lie end to end on that line, each as long as its weight.
func (c *corpus) rowAt(fraction float64) catalog.RowID {
	pools, left := c.pools, float64(fraction*c.weight) // The conversion forbids a fused operation, which some CPUs lack.
	for len(pools) > 1 && left >= pools[0].weight {
		pools, left = pools[1:], left-pools[0].weight
	}
	rows := pools[0].rows
	return rows[min(len(rows)-1, int(left/pools[0].weight*float64(len(rows))))]
}
