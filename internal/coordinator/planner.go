package coordinator

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/refcount"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// progressInterval is how often the leader hears how an opening stands.
const progressInterval = 400 * time.Millisecond

// A dataVersion is a run's data as it was at one time. Openings that find the files unchanged share it.
type dataVersion struct {
	*dataset.Dataset
	// id is the task that opened it, and reserved its part of the budget.
	id       sched.TaskID
	reserved int64
	// openings counts those that hold it. The last to go closes the dataset.
	openings atomic.Int32
}

// sharedKey holds all that the plan of an epoch depends on, wherever in it a feed begins.
type sharedKey struct {
	data   *dataVersion
	layout plan.Layout
	// start is the checkpoint as text, since a checkpoint cannot be compared.
	start string
}

// A planner runs the leader's tasks in the background, and holds their results until those are dropped.
// The coordinator's lock guards its two maps of tasks.
type planner struct {
	Options
	// step brings the leader an event.
	step   func(event any)
	budget *budget

	openings map[sched.TaskID]*refcount.Ref[*dataVersion]
	plans    map[sched.TaskID]*refcount.Ref[*dataset.Epoch]
	// These keep a result open for as long as a task, or an order that is being cut, needs it.
	openingRefs refcount.Map[sched.TaskID, *dataVersion]
	planRefs    refcount.Map[sched.TaskID, *dataset.Epoch]
	sharedRefs  refcount.Map[sharedKey, *dataset.Epoch]
	// closers has a goroutine for each opening, which closes it once nothing needs it.
	closers sync.WaitGroup
}

func newPlanner(opts Options, step func(event any)) *planner {
	return &planner{
		Options: opts, step: step, budget: newBudget(opts.PlanMemory),
		openings: map[sched.TaskID]*refcount.Ref[*dataVersion]{}, plans: map[sched.TaskID]*refcount.Ref[*dataset.Epoch]{},
	}
}

// closeOpening waits until an opening's context ends, and lets go of its data, which is nil if it has failed.
func (p *planner) closeOpening(ctx context.Context, d *dataVersion) {
	<-ctx.Done()
	defer p.budget.noteClosed()
	if d == nil {
		return
	}
	left := d.openings.Add(-1)
	if left == 0 {
		d.Close()
		p.budget.release(d.reserved)
	}
}

// wait returns when all plans and datasets are closed.
func (p *planner) wait() {
	p.planRefs.Wait()
	p.sharedRefs.Wait()
	p.openingRefs.Wait()
	p.closers.Wait()
}

func (p *planner) perform(actions sched.Actions) {
	for _, task := range actions.Open {
		p.startOpening(task)
	}
	for _, task := range actions.Plan {
		p.startPlan(task)
	}
	for _, id := range actions.Drop {
		if ref := p.openings[id]; ref != nil {
			p.budget.noteDropped()
			ref.Release()
		} else {
			p.plans[id].Release()
		}
		delete(p.openings, id)
		delete(p.plans, id)
	}
}

func (p *planner) startOpening(task sched.OpenTask) {
	previous := p.openings[task.Previous]
	if previous != nil {
		previous.Retain()
	}
	// Both are set once the first file is looked at, and checked is read only when the opening is done.
	var progress atomic.Pointer[indexingProgress]
	var checked time.Time
	ref := p.openingRefs.Acquire(task.ID, func(ctx context.Context) (d *dataVersion, err error) {
		defer func() { p.closers.Go(func() { p.closeOpening(ctx, d) }) }()
		return p.open(ctx, task, previous, func(begun *indexingProgress) {
			checked = time.Now()
			progress.Store(begun)
		})
	})
	p.openings[task.ID] = ref
	go func() {
		for {
			limited, cancel := context.WithTimeout(context.Background(), progressInterval)
			_, _ = ref.Get(limited) // Peek tells the outcome from the timeout.
			cancel()
			if d, done, err := ref.Peek(); done {
				p.step(p.describeData(task.ID, d, checked, err))
				return
			}
			if begun := progress.Load(); begun != nil {
				waiting, advances := begun.describe()
				p.step(sched.Progress{Task: task.ID, Waiting: waiting, Planning: advances})
			}
		}
	}()
}

// open takes the data of the previous opening, if there is one and the files are still as it found them. It releases that opening.
func (p *planner) open(ctx context.Context, task sched.OpenTask, previous *refcount.Ref[*dataVersion], begin func(*indexingProgress)) (*dataVersion, error) {
	d, progress := &dataVersion{id: task.ID}, &indexingProgress{store: p.Store, advancedAt: time.Now()}
	options := dataset.Options{Store: p.Store, CacheDir: p.CacheDir, Python: p.Python, Log: p.Log, Progress: progress.advance, Indexed: progress.finish}
	if previous != nil {
		earlier, _, _ := previous.Peek()
		begin(progress)
		isFresh := earlier.Fresh(ctx, options)
		if isFresh {
			earlier.openings.Add(1)
		}
		previous.Release() // The old catalog need not stay open while the new one is built.
		if isFresh {
			return earlier, nil
		}
	}
	j, err := p.Bus.FetchJob(ctx, task.Group)
	if err != nil {
		return nil, err
	}
	begin(progress)
	options.Admit = func(utterances int) (err error) {
		d.reserved, err = p.budget.reserve(ctx, utterances)
		return err
	}
	d.Dataset, err = dataset.Open(ctx, j, options)
	if err != nil {
		p.budget.release(d.reserved)
		return nil, err
	}
	d.openings.Add(1)
	return d, nil
}

func (p *planner) describeData(task sched.TaskID, d *dataVersion, checked time.Time, err error) sched.Opened {
	if err != nil {
		return sched.Opened{Task: task, Err: err}
	}
	opened := sched.Opened{Task: task, Data: d.id, Summary: d.Summary(), Fingerprint: d.Fingerprint()}
	// An earlier opening that found the same data cannot have seen a trusted file that was written between the two.
	opened.Fingerprint.Checked = checked.UnixNano()
	opened.Needs = message.Abilities{message.OutputVersion: strconv.Itoa(order.OutputVersion)}
	if version := d.FFmpeg(); version != "" {
		opened.Needs[message.FFmpeg] = version
	}
	if d.Program().Pipeline.CallsPython() && p.PythonFingerprint != "" {
		opened.Needs[message.Python], opened.Fingerprint.Python = p.PythonFingerprint, p.PythonFingerprint
	}
	return opened
}

func (p *planner) startPlan(task sched.PlanTask) {
	opening := p.openings[task.Opening]
	opening.Retain()
	data, _, _ := opening.Peek()
	start := task.From.SegmentStart(task.Layout)
	if start.Digest == data.Summary().Digest && len(start.Segments) == 0 {
		start.Digest, start.Selection = "", "" // The feeds that began without a checkpoint have the same plan.
	}
	shared := p.sharedRefs.Acquire(sharedKey{data, task.Layout, fmt.Sprint(start)}, func(context.Context) (*dataset.Epoch, error) {
		return data.Epoch(start, task.Layout)
	})
	planned := sched.Planned{Task: task.ID}
	ref := p.planRefs.Acquire(task.ID, func(ctx context.Context) (*dataset.Epoch, error) {
		// Planning cannot be stopped, so the catalog stays mapped until it has ended and the plan is dropped.
		defer func() {
			context.AfterFunc(ctx, func() {
				shared.Release()
				opening.Release()
			})
		}()
		whole, err := shared.Get(context.Background())
		if err != nil {
			return nil, err
		}
		e, err := whole.Resume(task.From)
		if err == nil {
			planned.Info = describeEpoch(e, task.Worst)
		}
		return e, err
	})
	p.plans[task.ID] = ref
	go func() {
		_, err := ref.Get(context.Background())
		planned.Err = err
		p.step(planned)
	}()
}

func describeEpoch(e *dataset.Epoch, withWorst bool) message.EpochInfo {
	info := message.EpochInfo{Start: e.Start(), First: e.First(), Steps: e.Steps(), Summary: e.Dataset().Summary(), LeftOut: e.LeftOut(), Streams: e.Streams()}
	info.Summary.Warnings = control.FitWarnings(info.Summary.Warnings)
	if withWorst {
		info.Worst = e.Worst()
	}
	return info
}

// cutters returns, for each place with a source, the function that cuts its order. They may be called, without the lock, until done is.
func (p *planner) cutters(places []message.Place, sources []sched.Source) (cutters []func() order.Order, done func()) {
	held := map[*refcount.Ref[*dataset.Epoch]]bool{}
	cutters = make([]func() order.Order, len(sources))
	for i, source := range sources {
		ref := p.plans[source.Plan]
		if ref == nil {
			continue
		}
		if !held[ref] {
			held[ref] = true
			ref.Retain()
		}
		cutters[i] = func() order.Order {
			e, _, _ := ref.Peek()
			o := e.Order(source.Rank, places[i].Step)
			o.Index.Checked = source.Checked // It must not move when another leader looks again.
			return o
		}
	}
	return cutters, func() {
		for ref := range held {
			ref.Release()
		}
	}
}
