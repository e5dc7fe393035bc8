package maker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/base/bug"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const (
	// roundingSeconds is what a duration may lose by being written with two decimals.
	roundingSeconds = 0.01
	// shortfallSeconds covers the padding of codecs. Audio that lacks more is not what its text describes.
	shortfallSeconds = 0.5
	probesInFlight   = 32
)

// errEmptyWindow has a stand-in take the place of a window that only the declared length has. That is no damage.
var errEmptyWindow = errors.New("the recording ends before this window")

// A prober reads the headers of an order's declared sources. Under trust_lengths, indexing has opened no file, and the
// plan rests on the manifest's word. A batch is laid out before its rows are decoded, so their true lengths must be known first.
//
// A row that is slightly shorter than declared gets its true length. One that is slightly longer keeps the
// declared length and loses its end, so no batch outgrows its budget. A larger difference is damage.
type prober struct {
	job   *compiledJob
	epoch int
	check *fileCheck
}

// confirmRows gives each declared row its true prediction, or else an err of its own.
// It counts the valid rows that proved shorter than declared, and those that lose their end.
func (p *prober) confirmRows(ctx context.Context, rows []Row) (shorter, trimmed int, err error) {
	var probes errgroup.Group
	probes.SetLimit(probesInFlight)
	excess := make([]int64, len(rows))
	for i := range rows {
		if rows[i].declared() {
			probes.Go(func() error {
				excess[i], rows[i].err = p.confirmRow(ctx, &rows[i])
				return ctx.Err()
			})
		}
	}
	err = probes.Wait()
	for i, samples := range excess {
		switch {
		case !rows[i].Valid:
		case samples < 0:
			shorter++
		case samples > 0:
			trimmed++
		}
	}
	return shorter, trimmed, err
}

// confirmRow predicts a row again from its files' headers, and returns an excess of theirs that is not 0, if there is one.
// After an error the row is as it was.
func (p *prober) confirmRow(ctx context.Context, row *Row) (excess int64, err error) {
	defer bug.ToError(&err)
	// The order's own row must not change: the order may be made again.
	confirmed, path := *row.Row, ""
	confirmed.Cells = slices.Clone(confirmed.Cells)
	for k := range confirmed.Cells {
		source := &confirmed.Cells[k].Source
		if !source.Declared() {
			continue
		}
		found, err := p.confirmSource(ctx, source)
		if err != nil {
			return 0, err
		}
		path = source.Path
		if found != 0 {
			excess = found
		}
	}
	r := p.job.takeRowMaker()
	defer p.job.putRowMaker(r)
	again, err := r.input.PredictRow(p.epoch, &confirmed, 0)
	if featurize.IsEmptyWindow(row.Piece, err) {
		return excess, errEmptyWindow
	}
	if err != nil {
		return 0, &DamageError{path, fmt.Errorf("at its true length the stages cannot use it: %w", err)}
	}
	row.Prediction = again
	return excess, nil
}

// confirmSource fills in a declared source as indexing would have. It returns
// by how many samples the audio is longer than declared, which is negative if it is shorter.
func (p *prober) confirmSource(ctx context.Context, source *catalog.Source) (excess int64, err error) {
	file, err := p.job.store.Open(ctx, source.Path)
	if errors.Is(err, fs.ErrNotExist) && p.folderIsThere(source.Path) {
		// Indexing would have left the file out, so it counts as damaged and not as a fault of storage.
		return 0, &DamageError{source.Path, fs.ErrNotExist}
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := p.check.trusted(file.Info(), source.Path); err != nil {
		return 0, p.check.classify(source.Path, err)
	}
	size := file.Info().Size
	info, err := audio.Probe(file, size)
	if err == nil {
		excess, err = p.compare(source, info)
	}
	switch {
	case Retryable(err):
		return 0, err
	case err != nil:
		return 0, &DamageError{source.Path, err}
	}
	source.Length, source.Width = uint32(int64(source.Length)+min(excess, 0)), uint32(info.Channels)
	source.Location = catalog.Location{FileSize: size, Modified: file.Info().Modified, Size: size, Start: source.Start}
	if info.Int16 {
		source.PCM16 = 1
	}
	return excess, nil
}

// folderIsThere tells a missing file from a missing mount. A server that says it has no such file is there.
func (p *prober) folderIsThere(path string) bool {
	return pathname.IsURL(path) || p.job.store.HasSiblings(path)
}

// compare refuses a file that is not what its manifest declares, and else returns its excess in samples.
func (p *prober) compare(declared *catalog.Source, info audio.Info) (excess int64, err error) {
	const mend = "mend the manifest, or remove trust_lengths"
	rate, end, channel := float64(declared.Rate), declared.Start+int64(declared.Length), p.job.Job.Channel
	excess = info.Frames - end
	if !declared.DeclaredWhole() {
		excess = min(excess, 0) // A file may go on after a segment.
	}
	switch {
	case info.Rate != int(declared.Rate):
		return 0, fmt.Errorf("it is at %d Hz, but is declared at %d Hz: %s", info.Rate, declared.Rate, mend)
	case float64(excess) > roundingSeconds*rate || float64(-excess) > shortfallSeconds*rate || info.Frames <= declared.Start:
		return 0, fmt.Errorf("it ends at %.6g s, but is declared to end at %.6g s: %s", float64(info.Frames)/rate, float64(end)/rate, mend)
	case declared.Channel != catalog.AllChannels && int(declared.Channel) > info.Channels:
		return 0, fmt.Errorf("it has %d channels, counted from 0, and the manifest names channel %d", info.Channels, declared.Channel-1)
	case declared.Channel == 0 && len(channel.AppendFor(nil, info.Channels)) == 0:
		return 0, fmt.Errorf("it has %d channels, counted from 0, and the job takes channel %v", info.Channels, channel.Numbers)
	}
	return excess, nil
}
