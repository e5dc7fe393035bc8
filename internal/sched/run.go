package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A TaskID names a piece of slow work, and its result until that is dropped. It is never 0.
type TaskID int

// An OpenTask is one look at the files of a group's job. If they are still as the opening Previous found them, it takes that one's data.
type OpenTask struct {
	ID, Previous TaskID
	Group        message.Group
}

// Progress says, in users' words, how an opening stands. Planning means that it advances.
type Progress struct {
	Task     TaskID
	Waiting  string
	Planning bool
}

// Opened ends an [OpenTask].
type Opened struct {
	Task TaskID
	Err  error
	// Data is the task that first opened this version of the data.
	Data        TaskID
	Summary     overview.Summary
	Fingerprint overview.Fingerprint
	Needs       message.Abilities
}

// A PlanTask describes an epoch of an opening's data from one position on. Those that
// lie in one epoch of a run differ in little, and are to share one plan.
type PlanTask struct {
	ID, Opening TaskID
	Layout      plan.Layout
	From        plan.Checkpoint
	Worst       bool
}

// Planned ends a [PlanTask].
type Planned struct {
	Task TaskID
	Err  error
	Info message.EpochInfo
}

// A run is the groups that may share a version of their data, its plans, and its count of bad rows.
type run struct {
	groups  []*group
	loaders map[string]*loader
	// openings are those with at least one loader, the latest last. They take their turns, and only the last can be waiting for its own.
	openings []*opening
	// progress is the latest word of the opening that is under way.
	progress Progress
	plans    map[planKey]*epochPlan
}

// A loader keeps its opening for as long as it has a feed.
type loader struct {
	opening *opening
	feeds   int
}

// An opening is one look at a job's files, on behalf of a new loader on each rank of a run.
type opening struct {
	// id is 0 until it has begun, and outcome is nil until it has ended.
	id      TaskID
	outcome *Opened
	run     *run
	// ranks has every rank that has ever joined, and loaders counts those that are still there.
	ranks   map[int]bool
	loaders int
	// badRows is shared by the openings of one version of the data.
	badRows badRowSums
}

// An epochPlan is shared by the feeds that began an epoch at one position.
type epochPlan struct {
	id    TaskID
	run   *run
	key   planKey
	epoch int
	feeds int
	// outcome is nil until it is planned.
	outcome *Planned
}

// planKey holds all that a [PlanTask] depends on.
type planKey struct {
	data   TaskID
	layout plan.Layout
	// from is the checkpoint as text, since a checkpoint cannot be compared.
	from  string
	worst bool
}

func (l *Leader) joinRun(g *group) {
	key := g.record.RunKey()
	if l.runs[key] == nil {
		l.runs[key] = &run{loaders: map[string]*loader{}, plans: map[planKey]*epochPlan{}}
	}
	g.run = l.runs[key]
	g.run.groups = append(g.run.groups, g)
}

func (l *Leader) leaveRun(g *group) {
	g.run.groups = slices.DeleteFunc(g.run.groups, func(other *group) bool { return other == g })
	if len(g.run.groups) == 0 {
		delete(l.runs, g.record.RunKey())
	}
	l.startOpening(g.run)
}

// admits reports whether a feed's new loader may take the opening's data. As a rule a new loader must see today's
// files, so it joins only an opening that has not begun. The exception is a rank's first loader in a named run, which
// must agree with the other ranks however late it comes. Without a run id, nothing says that the others are its peers.
func (o *opening) admits(f *feed) bool {
	isLateRank := f.group.record.Run != "" && !o.ranks[f.Rank]
	return o.id == 0 || isLateRank && (o.outcome == nil || o.outcome.Err == nil)
}

func (l *Leader) joinLoader(f *feed) {
	r := f.group.run
	if r.loaders[f.Loader] == nil {
		if len(r.openings) == 0 || !r.openings[len(r.openings)-1].admits(f) {
			r.openings = append(r.openings, &opening{run: r, ranks: map[int]bool{}})
		}
		o := r.openings[len(r.openings)-1]
		o.ranks[f.Rank], o.loaders = true, o.loaders+1
		r.loaders[f.Loader] = &loader{opening: o}
	}
	f.loader = r.loaders[f.Loader]
	f.loader.feeds++
}

func (l *Leader) leaveLoader(f *feed) {
	f.loader.feeds--
	if f.loader.feeds == 0 {
		delete(f.group.run.loaders, f.Loader)
		f.loader.opening.loaders--
	}
}

// startOpening begins a run's last opening once those before it have ended, so that all loaders
// that come meanwhile share one look at the files. It then drops the openings without a loader.
func (l *Leader) startOpening(r *run) {
	var previous TaskID
	for _, o := range r.openings {
		if o.id == 0 && o.loaders > 0 {
			o.id, r.progress = l.newTask(), Progress{}
			l.openings[o.id] = o
			l.out.Open = append(l.out.Open, OpenTask{o.id, previous, r.groups[0].record})
		}
		if o.outcome == nil && o.loaders > 0 {
			break
		}
		if o.outcome != nil && o.outcome.Err == nil {
			previous = o.id
		}
	}
	r.openings = slices.DeleteFunc(r.openings, func(o *opening) bool {
		if o.loaders == 0 && o.id != 0 {
			delete(l.openings, o.id)
			l.out.Drop = append(l.out.Drop, o.id)
		}
		return o.loaders == 0
	})
}

func (l *Leader) takeOpened(e Opened) {
	o := l.openings[e.Task]
	if o == nil {
		return
	}
	o.badRows = badRowSums{}
	for _, earlier := range o.run.openings {
		if earlier.outcome != nil && earlier.outcome.Data == e.Data {
			o.badRows = earlier.badRows
		}
	}
	o.outcome = &e
	l.startOpening(o.run)
	l.visitRun(o.run)
}

// admit returns an error unless the feed may go on with the data that was opened.
func (o *Opened) admit(f message.Feed) error {
	if err := cmp.Or(o.Err, message.SameData(f.Digest, o.Summary.Digest)); err != nil {
		return err
	}
	if f.From.Digest != "" && f.From.Digest != o.Summary.Digest {
		return nil // Planning refuses it, with advice that fits it better than the fingerprint's.
	}
	return f.Fingerprint.Admit(o.Fingerprint)
}

// keepPlans makes a feed hold those of the epochs from first up to end, and no others.
func (l *Leader) keepPlans(f *feed, first, end int) {
	f.plans = slices.DeleteFunc(f.plans, func(p *epochPlan) bool {
		if p.epoch >= first && p.epoch < end {
			return false
		}
		p.feeds--
		if p.feeds == 0 {
			delete(l.plans, p.id)
			delete(p.run.plans, p.key)
			l.out.Drop = append(l.out.Drop, p.id)
		}
		return true
	})
	for epoch := first + len(f.plans); epoch < min(end, first+2); epoch++ {
		from := plan.Checkpoint{Epoch: epoch}
		if epoch == f.From.Epoch {
			from = f.From
		}
		o, r := f.loader.opening, f.group.run
		key := planKey{o.outcome.Data, f.group.record.Layout, fmt.Sprint(from), f.Worst}
		if r.plans[key] == nil {
			p := &epochPlan{id: l.newTask(), run: r, key: key, epoch: epoch}
			r.plans[key], l.plans[p.id] = p, p
			l.out.Plan = append(l.out.Plan, PlanTask{p.id, o.id, key.layout, from, f.Worst})
		}
		r.plans[key].feeds++
		f.plans = append(f.plans, r.plans[key])
	}
}

// badRowSums has, by epoch, the bad utterances of a run. Ranks report their own
// totals, so a repeated report counts once and a new leader catches up.
type badRowSums map[int]*badRowSum

type badRowSum struct {
	// byRank has each rank's highest count, if that is above 0, and total is their sum.
	byRank map[int]int
	total  int
	// last describes the utterance that raised the total last.
	last string
}

// add counts a feed's bad rows. It returns what it has counted, and a failure if the feed's epoch has more than are allowed.
func (sums badRowSums) add(f message.Feed, allowed int) (counted message.BadRows, _ message.Failure) {
	if f.Bad.Epoch == f.Epoch && f.Bad.Count > 0 {
		if sums[f.Epoch] == nil {
			sums[f.Epoch] = &badRowSum{byRank: map[int]int{}}
		}
		counted = f.Bad
	}
	sum := sums[f.Epoch]
	if sum == nil {
		return counted, message.Failure{}
	}
	if more := counted.Count - sum.byRank[f.Rank]; more > 0 {
		sum.byRank[f.Rank], sum.total, sum.last = counted.Count, sum.total+more, counted.Last
	}
	if sum.total <= allowed {
		return counted, message.Failure{}
	}
	return counted, message.Failure{Epoch: f.Epoch, Reason: fmt.Sprintf("%d ranks met %d bad utterances in epoch %d, and max_errors leaves room for %d; "+
		"the last is %s: mend or skip them, or raise max_errors", len(sum.byRank), sum.total, f.Epoch, allowed, sum.last)}
}
