package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// A trainer that waits for less of its time than this counts as not waiting.
	minWaiting = 0.05
	// A worker that computes for this much of its cores' time is the limit.
	saturated = 0.75
	// A worker whose cores spend this much of their time on one thing is noticeably held by it.
	noticeable = 0.25
	// A read or a stall that lasts this long is no accident of timing.
	longWait = time.Second
)

// Diagnose describes a pool from two rounds of samples, taken a second or more apart. It first finds
// each rank's own reason for waiting, and then the ranks that only wait for another of their training.
func Diagnose(before, after []Sample) Report {
	p := newPool(before, after)
	p.estimateCores()
	r := Report{Version: Version, Coordinators: p.coordinators, Workers: []WorkerReport{}, Feeds: []FeedReport{}, Warnings: p.missingAnswers()}
	for _, f := range p.feeds {
		f.Verdict = p.verdictFor(f)
	}
	for _, ranks := range p.trainings() {
		reviseForOtherRanks(ranks)
	}
	ffmpeg := map[string]string{}
	for _, w := range p.workers {
		r.Workers, ffmpeg[w.ID] = append(r.Workers, w.WorkerReport), w.after.FFmpeg
	}
	if warning := MixedFFmpeg(ffmpeg); warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	for _, s := range after {
		if s.Trouble != "" {
			r.Warnings = append(r.Warnings, s.Trouble)
		}
	}
	for _, f := range p.feeds {
		r.Feeds = append(r.Feeds, f.FeedReport)
		if f.Cause == WorkerCPU {
			r.MoreCores = p.moreCores
		}
	}
	return r
}

// verdictFor says why a trainer waits for its own batches, if it does.
func (p *pool) verdictFor(f *feedWindow) Verdict {
	reason := f.after.WaitReason
	switch {
	case f.Waiting < minWaiting:
		return Verdict{Cause: None}
	case reason.Cause != None && (f.after.Stalled >= longWait || len(f.workers) == 0):
		return Verdict{Cause: reason.Cause, Why: reason.Text}
	case len(f.workers) == 0:
		return Verdict{Cause: Network, Why: "none of its workers answers"}
	}
	// A rank takes its steps in order, so its slowest worker sets the pace.
	most := func(of func(*workerWindow) float64) *workerWindow {
		return slices.MaxFunc(f.workers, func(a, b *workerWindow) int { return cmp.Compare(of(a), of(b)) })
	}
	busiest := most(func(w *workerWindow) float64 { return w.Computing })
	mostStorageWait := most(func(w *workerWindow) float64 { return w.AwaitingStorage })
	oldestRead := most(func(w *workerWindow) float64 { return w.OldestReadSeconds })
	largestBacklog := most(func(w *workerWindow) float64 { return float64(w.backlog(f.ID)) })
	mostCPUWait := most(func(w *workerWindow) float64 { return w.awaitingCPU })
	switch age := oldestRead.after.OldestReadAge; {
	case f.after.Stalled >= longWait && age >= f.after.Stalled && oldestRead.Computing < saturated:
		return oldestRead.storageVerdict()
	case busiest.Computing >= saturated:
		return p.cpuVerdict(busiest)
	case mostStorageWait.AwaitingStorage >= noticeable:
		return mostStorageWait.storageVerdict()
	case mostCPUWait.awaitingCPU >= noticeable && busiest.Computing < 2*noticeable: // Its idle cores are not really free.
		return Verdict{Cause: WorkerCPU, Why: fmt.Sprintf("worker %s waits for a core %s of the time: its host is overloaded, "+
			"so give it cores of its own", mostCPUWait.ID, percent(min(1, mostCPUWait.awaitingCPU)))}
	case largestBacklog.backlog(f.ID) > 0 && busiest.Computing < 2*noticeable:
		return Verdict{Cause: Network, Why: fmt.Sprintf("worker %s has cores to spare, and its batches are slow to arrive: "+
			"use a smaller dtype, faster links or the consumer's --nats-listen", largestBacklog.ID)}
	case max(mostStorageWait.AwaitingStorage*float64(mostStorageWait.Cores), busiest.Computing*float64(busiest.Cores)) < noticeable: // Not even a part of one core is in use.
		return Verdict{Cause: Network, Why: "its workers are idle, so requests or batches are slow on their way"}
	case mostStorageWait.AwaitingStorage > busiest.Computing:
		return mostStorageWait.storageVerdict()
	}
	return p.cpuVerdict(busiest)
}

// backlog is zero unless batches were on their way at both ends of the window.
func (w *workerWindow) backlog(feed string) int {
	return min(w.before.Unconfirmed[feed], w.after.Unconfirmed[feed])
}

func (w *workerWindow) storageVerdict() Verdict {
	why := fmt.Sprintf("worker %s awaits reads %s of the time", w.ID, percent(w.AwaitingStorage))
	if w.OldestRead != "" {
		why += fmt.Sprintf(", and the slowest, of %s, has taken %v so far", w.OldestRead, w.after.OldestReadAge.Round(time.Millisecond))
	}
	return Verdict{Cause: Storage, Why: why + "; more cores would not help"}
}

func (p *pool) cpuVerdict(busiest *workerWindow) Verdict {
	return Verdict{Cause: WorkerCPU, Why: fmt.Sprintf("worker %s computes %s of the time; %s", busiest.ID, percent(busiest.Computing), p.advice)}
}

// missingAnswers names what etcd lists and the survey did not hear from.
func (p *pool) missingAnswers() []string {
	i := slices.IndexFunc(p.coordinators, func(c Coordinator) bool { return c.Leading })
	if i < 0 {
		return []string{"no leading coordinator answers, so the lists may be incomplete"}
	}
	warnings, leader := []string{}, p.coordinators[i]
	if silent := leader.Workers - len(p.workers); silent > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d workers did not answer", silent, leader.Workers))
	}
	if silent := leader.Feeds - len(p.feeds); silent > 0 {
		warnings = append(warnings, fmt.Sprintf("the consumers of %d of %d feeds did not answer", silent, leader.Feeds))
	}
	return warnings
}

// Complete reports whether a round holds a leader and all that it knows of.
func Complete(round []Sample) bool { return len(newPool(nil, round).missingAnswers()) == 0 }
