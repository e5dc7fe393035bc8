package coordinator

import (
	"context"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/engine"
	"github.com/speechfeed/speechfeed/internal/lease"
	"github.com/speechfeed/speechfeed/internal/refcount"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

type (
	datasetRef = *refcount.Ref[*engine.Dataset]
	epochRef   = *refcount.Ref[*engine.Epoch]
)

// datasetKey includes the run, so that a new training sees today's manifest
// while an older one goes on with the catalog that it began with.
type datasetKey struct{ job, run string }

type epochKey struct {
	dataset datasetRef
	layout  plan.Layout
	from    string
}

// planner opens datasets and plans epochs in the background, once for all the
// feeds that share them.
type planner struct {
	opts     Options
	news     chan struct{}
	datasets refcount.Map[datasetKey, *engine.Dataset]
	epochs   refcount.Map[epochKey, *engine.Epoch]
}

func newPlanner(opts Options) *planner {
	p := &planner{opts: opts, news: make(chan struct{}, 1)}
	announce := func() {
		select {
		case p.news <- struct{}{}:
		default:
		}
	}
	p.datasets.OnOpen, p.epochs.OnOpen = announce, announce
	p.datasets.Close = func(d *engine.Dataset) { d.Close() }
	return p
}

func (p *planner) wait() {
	p.epochs.Wait()
	p.datasets.Wait()
}

func (p *planner) dataset(f lease.Feed) datasetRef {
	return p.datasets.Acquire(datasetKey{f.Job, f.Run}, func(ctx context.Context) (*engine.Dataset, error) {
		j, err := control.FetchJob(ctx, p.opts.NATS, f.Job)
		if err != nil {
			return nil, err
		}
		return engine.Open(ctx, j, engine.Options{Store: p.opts.Store, CacheDir: p.opts.CacheDir, Log: p.opts.Log})
	})
}

// epoch plans one epoch of a feed whose dataset is open.
func (p *planner) epoch(f lease.Feed, dataset datasetRef, epoch int) epochRef {
	from := plan.Checkpoint{Epoch: epoch}
	if epoch == f.From.Epoch {
		from = f.From
	}
	// Planning cannot be stopped, so the catalog must stay mapped until it ends.
	dataset.Retain()
	ref := p.epochs.Acquire(epochKey{dataset, f.Layout, fmt.Sprintf("%#v", from)}, func(context.Context) (*engine.Epoch, error) {
		d, _, _ := dataset.Peek()
		return d.Epoch(from, f.Layout)
	})
	go func() {
		defer dataset.Release()
		_, _ = ref.Get(context.Background()) // The feed reads the outcome.
	}()
	return ref
}
