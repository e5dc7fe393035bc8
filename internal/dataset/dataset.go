// Package dataset plans the epochs of a job, and cuts them into work orders. It reads no audio.
//
//	d, err := dataset.Open(ctx, j, dataset.Options{Store: store})
//	defer d.Close()
//	epoch, err := d.Epoch(plan.Checkpoint{Epoch: 3}, plan.Layout{WorldSize: 8})
//	m := maker.New(j, maker.Options{Store: store, OnChange: d.RecordChange})
//	for o := range epoch.Orders(rank) {
//		payload, err := m.Make(ctx, o, nil)
//	}
//
// [Epoch.Order] gives the order of any rank and step, and [Epoch.OrderOf] that of one item alone.
//
// # From a row to a batch
//
// An utterance gets into a batch in five steps. Each numbers it anew, with a type of its own:
//
//  1. Indexing gives it a row of the catalog: a [catalog.RowID].
//  2. The selection keeps the rows that are whole and pass the filter as they are stored,
//     each once for every window or chunk that the job makes of it: a selectedIndex.
//  3. The turn list says which of those an epoch takes, and how often, by the job's cycle or its mix: a turnIndex.
//  4. The measurement predicts each turn's lengths after the stages, with the draws of that epoch.
//     It keeps the turns that pass the filter at those lengths: an [Item].
//  5. Package plan packs the items into batches and deals those to the ranks, and an orderCutter writes
//     each batch out as a work order. Within a batch, a row has a position, which is a plain int.
//
// [Open] takes the first two steps once. It also takes the next two for the first epoch, so that a job which cannot
// work is refused at once. [Dataset.Epoch] takes the rest.
package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Options say where a dataset may read and write.
type Options struct {
	Store *storage.Store
	// CacheDir holds catalogs, and the store's disk cache unless that has its own folder. See [cachedir.Resolve] for the default.
	CacheDir string
	Log      hclog.Logger
	// Python calls the job's `compute` functions. Without it, a job with those or with a Python stage is refused.
	Python *runner.Pool
	// Verify checks every file against the catalog, and Reindex reads every header again.
	Verify, Reindex bool
	// Progress, if set, is called often while a catalog is built.
	Progress func(index.Progress)
	// Indexed, if set, is called once the catalogs are there. What follows reads no data.
	Indexed func()
	// Unreadable, if set, hears of each utterance, noise or impulse response that cannot be read, even if they are too many for the job to open.
	Unreadable func(message string)
	// Admit, if set, is told how many utterances an epoch has before any is planned, and may refuse the job.
	Admit func(utterances int) error
}

// Dataset is a job with its catalogs. It is safe for concurrent use.
type Dataset struct {
	// options has its CacheDir resolved, and a Log.
	options    Options
	catalogs   catalogSet
	utterances *utterances
	corpora    corpora
	skipped    skipList
	unreadable unreadableList
	measurer   measurer
	summary    overview.Summary
	// selectionDigest goes into checkpoints, beside the summary's digest.
	selectionDigest string
}

// Open indexes the job's data, or maps its cached catalog, and checks the job against it.
func Open(ctx context.Context, j *job.Job, options Options) (d *Dataset, err error) {
	if options.CacheDir, err = cachedir.Resolve(options.CacheDir); err != nil {
		return nil, err
	}
	options.Store.OfferCacheFolder(options.CacheDir)
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	d, err = open(ctx, j, options, func(data []job.Data, channel job.Channel) (*catalog.Catalog, error) {
		return index.Open(ctx, index.Corpus{Root: j.Root, Data: data, Channel: channel}, options.forIndex())
	})
	return d, pathname.Redacted(err)
}

func (o *Options) forIndex() index.Options {
	return index.Options{Store: o.Store, CacheDir: o.CacheDir, Log: o.Log, Verify: o.Verify, Rebuild: o.Reindex, Progress: o.Progress}
}

func open(ctx context.Context, j *job.Job, options Options, indexer indexer) (*Dataset, error) {
	d := &Dataset{options: options, catalogs: catalogSet{indexer: indexer}}
	indexed, err := d.catalogs.open(j.DataToIndex(), j.Channel)
	if err != nil {
		return nil, err
	}
	if err := index.Compute(ctx, indexed, j, options.Python, options.forIndex()); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.unreadable.catalog = indexed
	j, ignoredKeys := withoutRepeatsOrDrops(j)
	err = d.selectRows(j, indexed)
	if err == nil {
		err = d.summarize(ignoredKeys)
	}
	// The unreadable files are listed after an error too, since they may be its cause.
	if options.Unreadable != nil {
		d.unreadable.each(options.Unreadable)
		d.corpora.eachUnreadable(options.Unreadable)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// selectRows finds out all that is the same in every epoch.
//
// The unreadable utterances are held to max_errors whenever more become known. Otherwise
// a wrong root, which makes all of them unreadable, would show as some later and obscure fault.
func (d *Dataset) selectRows(j *job.Job, indexed *catalog.Catalog) (err error) {
	if d.skipped, err = newSkipList(indexed, j.Skip.Keys); err != nil {
		return err
	}
	if _, err := d.unreadable.errorsLeft(j, d.skipped, nil); err != nil {
		return err
	}
	if d.utterances, err = newUtterances(j, indexed); err != nil {
		return err
	}
	if d.utterances.Pipeline.CallsPython() && d.options.Python == nil {
		return runner.ErrOff
	}
	if d.corpora, err = openCorpora(d.utterances.Program, &d.catalogs); err != nil {
		return err
	}
	if d.options.Indexed != nil {
		d.options.Indexed()
	}
	selected, err := cachedSelection(d.utterances, d.options.Log)
	if err != nil {
		return err
	}
	d.unreadable.faults = selected.faults
	if _, err := d.unreadable.errorsLeft(j, d.skipped, nil); err != nil {
		return err
	}
	if err := cmp.Or(checkKeysAreUnique(j, indexed), d.utterances.checkTexts(), checkCoverage(selected)); err != nil {
		return err
	}
	selected.indexSummaries()
	selected.partners = newPartners(d.utterances, selected.rows)
	if err := selected.split(); err != nil {
		return err
	}
	d.measurer.selected = selected
	d.measurer.mix, err = newMix(selected)
	if err != nil || d.options.Admit == nil {
		return err
	}
	return d.options.Admit(d.measurer.turns())
}

// summarize measures the first epoch, and refuses a job that it or a later one would fail.
func (d *Dataset) summarize(ignoredKeys []string) error {
	u := d.utterances
	first, err := d.measurer.measurementOf(0)
	if err != nil {
		return err
	}
	if d.summary.ErrorsLeft, err = d.unreadable.errorsLeft(u.Job, d.skipped, first.leftOut); err != nil {
		return err
	}
	if d.measurer.epochsDiffer() {
		if err := checkEveryDraw(d.measurer.selected, first); err != nil {
			return err
		}
	}
	d.summary.FeatDim, d.summary.VocabSize = first.dimensions()
	d.summary.Warnings = slices.Concat(
		u.catalog.Notes, u.Pipeline.Warnings(), first.windowWarnings(), evaluationWarnings(u.Job, ignoredKeys), d.corpora.warnings(),
		unreadableWarnings("", "utterance", d.unreadable.count(), d.Unreadable(examplesShown)),
		first.leftOut.warnings(u.catalog), first.oversizeWarnings(), first.labelWarnings(), first.perGroupWarnings())
	for i, warning := range d.summary.Warnings {
		d.summary.Warnings[i] = pathname.Redact(warning)
	}
	d.selectionDigest = selectionDigestOf(&d.measurer)
	d.summary.Digest, err = digestOf(&d.measurer, d.corpora, first)
	return err
}

// Epoch plans the rest of the epoch that from points into. A checkpoint without a digest fits any job.
func (d *Dataset) Epoch(from plan.Checkpoint, layout plan.Layout) (*Epoch, error) {
	if err := errors.Join(from.Validate(), layout.Validate()); err != nil {
		return nil, err
	}
	if start := d.startOf(from.Epoch); !from.Fits(start) {
		return nil, overview.ChangedError(from, start)
	}
	measured, err := d.measurer.measurementOf(from.Epoch)
	if err != nil {
		return nil, err
	}
	return newEpoch(d, &ItemList{epoch: from.Epoch, measured: measured, skipped: d.skipped, mix: d.measurer.mix}, from, layout)
}

// startOf returns the checkpoint before an epoch's first step.
func (d *Dataset) startOf(epoch int) plan.Checkpoint {
	start := plan.Start(d.summary.Digest, epoch)
	start.Selection = d.selectionDigest
	return start
}

// Summary returns what a trainer learns when it opens the job.
func (d *Dataset) Summary() overview.Summary { return d.summary }

// Catalog returns that of the job's data. Its strings are valid until Close.
func (d *Dataset) Catalog() *catalog.Catalog { return d.utterances.catalog }

// Program returns the job as it is fitted to the catalog.
func (d *Dataset) Program() *order.Program { return d.utterances.Program }

// Readable counts the utterances that can be read, before any filter.
func (d *Dataset) Readable() int { return d.Catalog().Len() - len(d.unreadable.faults) }

// Unreadable names, with their reasons, up to limit of the utterances that cannot be read.
func (d *Dataset) Unreadable(limit int) []string {
	messages := make([]string, min(limit, d.unreadable.count()))
	for i := range messages {
		messages[i] = pathname.Redact(d.unreadable.describe(i))
	}
	return messages
}

// CorpusCount is the size of what one stage draws from.
type CorpusCount struct {
	Stage                string
	Readable, Unreadable int
}

// Corpora counts the recordings that each stage draws from.
func (d *Dataset) Corpora() (counts []CorpusCount) {
	for _, c := range d.corpora {
		counts = append(counts, CorpusCount{c.Stage, c.listed() - len(c.unreadable), len(c.unreadable)})
	}
	return counts
}

// Fresh checks the files as [Open] does, and reports whether that would give this dataset again.
func (d *Dataset) Fresh(ctx context.Context, options Options) bool {
	return !slices.ContainsFunc(d.catalogs.all, func(c *catalog.Catalog) bool {
		return !index.Fresh(ctx, c, index.Options{Store: options.Store, Log: d.options.Log, Progress: options.Progress})
	})
}

// FFmpeg returns the version of ffmpeg that measured some of the audio, or "" if none needed it.
func (d *Dataset) FFmpeg() string {
	for _, c := range d.catalogs.all {
		if c.FFmpeg != "" {
			return c.FFmpeg
		}
	}
	return ""
}

// Fingerprint sums up the files of all its catalogs, those of noises included.
func (d *Dataset) Fingerprint() overview.Fingerprint {
	var digests []byte
	var written int64
	for _, c := range d.catalogs.all {
		digests, written = append(digests, c.Files.Digest...), max(written, c.Files.Written)
	}
	return overview.Fingerprint{Files: fmt.Sprintf("%.16x", sha256.Sum256(digests)), Written: written, Checked: d.Catalog().Checked.UnixNano(), FFmpeg: d.FFmpeg()}
}

// HoldTo returns an error unless the files are those that a loader began with. The epochs that
// are planned afterwards judge files that indexing has not opened by that loader's time.
func (d *Dataset) HoldTo(began overview.Fingerprint) error {
	if err := began.Admit(d.Fingerprint()); err != nil {
		return err
	}
	for _, c := range d.catalogs.all {
		c.Checked = time.Unix(0, began.Checked)
	}
	return nil
}

// Tokens counts the tokens of the selected rows of one entry of the job's data, and those among them that the vocabulary lacks.
func (d *Dataset) Tokens(entry int) (all, unknown int) {
	count := d.measurer.selected.coverage[entry].Selected
	return count.All, count.Unknown
}

// RecordChange makes the next opening of a changed file's jobs index again. It suits a maker's OnChange.
func (d *Dataset) RecordChange(change order.Change) {
	index.RecordChange(change, d.options.CacheDir, d.options.Log)
}

// Close unmaps the catalogs. The dataset's epochs must not be used afterwards; their orders may.
func (d *Dataset) Close() error { return d.catalogs.close() }
