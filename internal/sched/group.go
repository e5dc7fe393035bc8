package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
)

// A group is what the leader knows of one host's part in a run.
type group struct {
	id     string
	record message.Group
	run    *run
	// serial is that of the latest report.
	serial int
	// feeds are those that reports have described, by rising number.
	feeds []*feed
	laneTable
}

// A feed is one rank's cursor, as its latest description has it.
type feed struct {
	message.Feed
	group *group
	// serial is that of the report which described it.
	serial int
	loader *loader
	// plans has those of the epochs that it needs.
	plans []*epochPlan
	// fingerprint is the one that the feed began with, under this leader or another. It is set before any epoch is planned.
	fingerprint overview.Fingerprint
	// told is the latest answer that it was sent.
	told message.Answer
}

// claimKey is equal for the feeds that only one process may have.
type claimKey struct {
	job, run string
	rank     int
}

func (f *feed) claimKey() claimKey { return claimKey{f.group.record.Job, f.group.record.Run, f.Rank} }

func (g *group) find(number int) (int, bool) {
	return slices.BinarySearchFunc(g.feeds, number, func(f *feed, number int) int { return f.Number - number })
}

// setGroup takes in a group's record, which is nil if the group has ended.
func (l *Leader) setGroup(id string, record *message.Group) {
	g := l.groups[id]
	switch {
	case record == nil && g != nil:
		l.removeFeeds(g, nil)
		l.setHoldings(g, nil)
		l.leaveRun(g)
		delete(l.groups, id)
		delete(l.uncovered, id)
	case record != nil && g == nil:
		g = &group{id: id, record: *record}
		l.groups[id] = g
		l.joinRun(g)
		fallthrough
	case record != nil: // After an outage, what is known of it may be stale.
		l.send(g, message.Status{Answer: message.Answer{Ask: true}})
	}
}

func (l *Leader) takeReport(r message.Report) {
	g := l.groups[r.Group]
	if g == nil || r.Serial <= g.serial {
		return // It is asked for a report once etcd shows it.
	}
	g.serial = r.Serial
	if g.record.OutputVersion != l.outputVersion {
		l.send(g, message.Status{Answer: message.Answer{Serial: g.serial, Waiting: fmt.Sprintf("the consumer has output version %s, "+
			"and the leading coordinator %s: run one release on all daemons", g.record.OutputVersion, l.outputVersion)}})
		return
	}
	// New feeds come first, so that a loader which has replaced one feed with another keeps its data.
	before := len(g.feeds)
	described := make([]*feed, len(r.Feeds))
	for i, description := range r.Feeds {
		described[i] = l.setFeed(g, description)
	}
	removed := l.removeFeeds(g, r.Open)
	l.startOpening(g.run)
	l.visit(g, described)
	if slices.ContainsFunc(described, func(f *feed) bool { return f.told.Counted.Count > 0 && f.told.Failure.Reason != "" }) {
		l.visitRun(g.run) // The run has passed max_errors.
	}
	if removed || len(g.feeds) != before {
		l.setHoldings(g, g.holdings) // The group's weight has changed.
	}
	l.cover(g)
	l.relieve(g, r.Waits)
	l.sendSummary(g)
	unknown := slices.DeleteFunc(slices.Clone(r.Open), func(number int) bool {
		_, known := g.find(number)
		return known
	})
	if len(unknown) > 0 {
		l.send(g, message.Status{Feeds: unknown, Answer: message.Answer{Ask: true}})
	}
}

// setFeed adds or updates a feed.
func (l *Leader) setFeed(g *group, description message.Feed) *feed {
	i, known := g.find(description.Number)
	if !known {
		f := &feed{Feed: description, group: g}
		g.feeds, l.feeds = slices.Insert(g.feeds, i, f), l.feeds+1
		l.joinLoader(f)
		if rivals := l.claims[f.claimKey()]; f.Digest != "" { // An earlier leader has given it the rank.
			l.claims[f.claimKey()] = slices.Insert(rivals, 0, f)
		} else {
			l.claims[f.claimKey()] = append(rivals, f)
		}
	}
	f := g.feeds[i]
	f.Feed, f.serial = description, g.serial
	return f
}

// removeFeeds removes all whose numbers are not open, and reports whether there were any.
func (l *Leader) removeFeeds(g *group, open []int) bool {
	before := len(g.feeds)
	g.feeds = slices.DeleteFunc(g.feeds, func(f *feed) bool {
		if _, isOpen := slices.BinarySearch(open, f.Number); isOpen {
			return false
		}
		l.keepPlans(f, 0, 0)
		l.leaveLoader(f)
		key := f.claimKey()
		l.claims[key] = slices.DeleteFunc(l.claims[key], func(other *feed) bool { return other == f })
		if len(l.claims[key]) == 0 {
			delete(l.claims, key)
		}
		return true
	})
	l.feeds -= before - len(g.feeds)
	return len(g.feeds) < before
}

// visitRun follows the end of a task.
func (l *Leader) visitRun(r *run) {
	for _, g := range r.groups {
		l.visit(g, g.feeds)
		if g.uncoveredLanes() != 0 {
			l.cover(g)
			l.sendSummary(g)
		}
	}
}

// visit sends some feeds of a group their answers, where those are new. Feeds with one answer share a status.
func (l *Leader) visit(g *group, feeds []*feed) {
	var statuses map[message.Answer]int
	for _, f := range feeds {
		answer := l.answer(f)
		answer.Serial = f.serial
		if answer == f.told {
			continue
		}
		f.told = answer
		if statuses == nil {
			statuses = map[message.Answer]int{}
		}
		i, found := statuses[answer]
		if !found {
			i = len(l.out.Statuses)
			statuses[answer] = i
			l.send(g, message.Status{Answer: answer})
		}
		l.out.Statuses[i].Feeds = append(l.out.Statuses[i].Feeds, f.Number)
	}
}

// answer starts to plan the epochs that a feed needs, drops those that it has passed, and returns what to tell it.
func (l *Leader) answer(f *feed) (a message.Answer) {
	if rivals := l.claims[f.claimKey()]; f.group.record.Run != "" && f.Digest == "" && len(rivals) > 0 && rivals[0].Owner != f.Owner {
		return message.Answer{Rival: message.Rival{Host: rivals[0].group.record.Host, Owner: rivals[0].Owner}}
	}
	opened := f.loader.opening.outcome
	if opened == nil {
		progress := f.group.run.progress
		return message.Answer{Waiting: cmp.Or(progress.Waiting, "the coordinator is loading the job"), Planning: progress.Planning}
	}
	if err := opened.admit(f.Feed); err != nil {
		return message.Answer{Failure: message.Failure{Epoch: f.Epoch, Reason: err.Error()}}
	}
	f.fingerprint = cmp.Or(f.Fingerprint, opened.Fingerprint)
	l.keepPlans(f, f.Epoch, f.End)
	for _, p := range f.plans {
		switch {
		case p.outcome == nil:
			a.Waiting, a.Planning = fmt.Sprintf("the coordinator is planning epoch %d", p.epoch), true
			return a
		case p.outcome.Err != nil:
			a.Failure = message.Failure{Epoch: p.epoch, Reason: p.outcome.Err.Error()}
			return a
		case p.epoch == f.Epoch:
			a.Counted, a.Failure = f.loader.opening.badRows.add(f.Feed, opened.Summary.ErrorsLeft)
		}
		if p.epoch == f.Unknown && a.Failure.Reason == "" {
			a.Epoch, a.Fingerprint = &p.outcome.Info, f.fingerprint
		}
		f.group.need(f.Rank, &p.outcome.Info, opened.Needs)
	}
	return a
}

// sendSummary tells a group how many workers it can have or, if none, why.
func (l *Leader) sendSummary(g *group) {
	s := message.Status{Answer: message.Answer{Serial: g.serial}, Workers: len(l.fitFor(g))}
	if s.Workers == 0 {
		s.Waiting = l.workers.whyNoneMeets(g.needs)
	}
	l.send(g, s)
}

// A Source says where the orders of a place come from.
type Source struct {
	// Plan is 0 if the place is not in an epoch that is planned here.
	Plan TaskID
	Rank int
	// Checked is the time by which the feed judges files that no leader has opened.
	Checked int64
}

// Sources returns the key that seals the answer to a query, and a source for each of its places. It changes nothing.
func (l *Leader) Sources(q message.OrderQuery) (key string, sources []Source) {
	g := l.groups[q.Group]
	if g == nil {
		return "", nil
	}
	sources = make([]Source, len(q.Places))
	for i, place := range q.Places {
		at, known := g.find(place.Feed)
		if !known {
			continue
		}
		f := g.feeds[at]
		for _, p := range f.plans {
			if p.epoch == place.Epoch && p.outcome != nil && place.Step >= p.outcome.Info.First && place.Step < p.outcome.Info.Steps {
				sources[i] = Source{p.id, f.Rank, f.fingerprint.Checked}
			}
		}
	}
	return g.record.OrderKey, sources
}

// HasPlanned reports whether this leader has opened a group's data and planned an epoch of it. It also returns
// the key of the group's orders, which is "" for an unknown group.
func (l *Leader) HasPlanned(group string) (key string, planned bool) {
	g := l.groups[group]
	if g == nil {
		return "", false
	}
	return g.record.OrderKey, slices.ContainsFunc(g.feeds, func(f *feed) bool {
		return slices.ContainsFunc(f.plans, func(p *epochPlan) bool { return p.outcome != nil })
	})
}
