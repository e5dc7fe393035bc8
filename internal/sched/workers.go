package sched

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

// silenceLimit finds a dead or frozen worker long before its session in etcd ends.
const silenceLimit = 4*message.HeartbeatInterval + 100*time.Millisecond

// A worker is one session of a worker process.
type worker struct {
	id string
	message.Worker
	// beat is its latest heartbeat, which came at heardAt of the set's clock.
	beat    message.Heartbeat
	heardAt time.Duration
	// groups are those of which it holds lanes, and load is the number of feeds that those lanes amount to.
	groups map[string]*group
	load   float64
	// gainedAt is when it was last given lanes for having room, which its heartbeats show only later.
	gainedAt time.Time
}

func (w *worker) perCore(load float64) float64 { return load / float64(max(1, w.Cores)) }

// A workerSet is the workers that etcd lists.
type workerSet struct {
	byID map[string]*worker
	// all is sorted by id, so that ties are broken alike on each run. version rises whenever a record changes.
	all     []*worker
	version int
	cores   int
	// clock runs only while heartbeats come, so nobody falls silent while the leader itself is deaf.
	clock    time.Duration
	lastBeat time.Time
}

func (s *workerSet) takeHeartbeat(beat message.Heartbeat, now time.Time) {
	s.clock, s.lastBeat = s.clock+min(now.Sub(s.lastBeat), message.HeartbeatInterval), now
	if w := s.byID[beat.Worker]; w != nil {
		w.beat, w.heardAt = beat, s.clock
	}
}

func (s *workerSet) isSilent(w *worker) bool { return s.clock-w.heardAt > silenceLimit }

// whyNoneMeets tells the user why no worker can serve a group.
func (s *workerSet) whyNoneMeets(needs message.Abilities) string {
	for _, w := range s.all {
		if !w.Draining {
			return w.Abilities.Shortfall(needs, w.id)
		}
	}
	return "no worker is running: start one with the same --etcd, --nats and --pool"
}

// setWorker takes in a worker's record, which is nil if it has left. The lanes that it gives up become uncovered.
func (l *Leader) setWorker(id string, record *message.Worker) {
	s := &l.workers
	s.version++
	i, known := slices.BinarySearchFunc(s.all, id, func(w *worker, id string) int { return cmp.Compare(w.id, id) })
	if known {
		w := s.all[i]
		hasLeft := record == nil || record.Session != w.Session
		if hasLeft || record.Draining {
			for _, name := range slices.Sorted(maps.Keys(w.groups)) {
				l.takeAway(w.groups[name], w, message.AllLanes)
			}
		}
		if !hasLeft {
			w.Draining = record.Draining
			return
		}
		s.all, s.cores = slices.Delete(s.all, i, i+1), s.cores-w.Cores
		delete(s.byID, id)
	}
	if record != nil {
		w := &worker{id: id, Worker: *record, heardAt: s.clock, groups: map[string]*group{}}
		s.all, s.cores, s.byID[id] = slices.Insert(s.all, i, w), s.cores+w.Cores, w
	}
}

// fitFor returns the workers that can make a group's batches and take work. The caller must not change the list.
func (l *Leader) fitFor(g *group) []*worker {
	if g.fitVersion != l.workers.version {
		g.fitVersion = l.workers.version
		g.fit = slices.DeleteFunc(slices.Clone(l.workers.all), func(w *worker) bool { return w.Draining || !w.Abilities.Meet(g.needs) })
	}
	return g.fit
}
