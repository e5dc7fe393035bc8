// Package message defines what the daemons tell each other: the records in etcd, and the small messages on NATS.
//
// A run is one training on one job. A group is the feeds of one run on one host. It has one record and one
// report, whatever its ranks. Its steps fall into [LaneCount] lanes, and a [Lease] gives some of those to a worker.
//
// All daemons of a pool are of one release, so any of this may change with the next.
package message

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Records are those of a pool that have changed, by their ids. A nil one was deleted.
type Records struct {
	// Whole means that they are all that there are.
	Whole   bool
	Workers map[string]*Worker
	Groups  map[string]*Group
	Leases  map[LeaseKey]*Lease
}

// Worker is a worker's record.
type Worker struct {
	Cores     int       `json:"cores"`
	Abilities Abilities `json:"abilities"`
	// Draining means that it is about to stop, and wants its lanes taken away.
	Draining bool `json:"draining,omitempty"`
	// Session is the etcd lease that the record lies on. The worker's leases lie on it too, and so go when it does.
	Session int64 `json:"-"`
}

// Abilities has the version of each thing that decides a batch's bytes, by its name. A worker
// states those that it has, and a job's batches go only to workers that have all that it needs.
type Abilities map[string]string

// The names of abilities.
const (
	OutputVersion = "output version"
	FFmpeg        = "ffmpeg"
	Python        = "Python"
)

// Meet reports whether a worker with these abilities can make what has those needs.
func (a Abilities) Meet(needs Abilities) bool {
	for name, version := range needs {
		if a[name] != version {
			return false
		}
	}
	return true
}

// Shortfall says what a worker with these abilities lacks, or returns "".
func (a Abilities) Shortfall(needs Abilities, worker string) string {
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if has := a[name]; has != needs[name] {
			if has == "" {
				has = "none"
			}
			return fmt.Sprintf("the job needs %s %s, which no worker has (worker %s has %s): give the workers the coordinator's", name, needs[name], worker, has)
		}
	}
	return ""
}

// Group is a group's record, which never changes.
type Group struct {
	// Host is the id of its consumer.
	Host string `json:"host"`
	// Job is the SHA-256 of the encoded job, and Run that of the run id. Without a run id, Run is empty and no rank is claimed.
	Job    string      `json:"job"`
	Run    string      `json:"run,omitempty"`
	Layout plan.Layout `json:"layout"`
	// OutputVersion is that of the consumer's release.
	OutputVersion string `json:"output_version"`
	Broker        Broker `json:"broker,omitzero"`
	// JobKey and OrderKey seal the job and the work orders on NATS, so they must never cross it.
	JobKey   string `json:"job_key"`
	OrderKey string `json:"order_key"`
}

// RunKey is equal for the groups of one run.
type RunKey struct {
	job, run  string
	worldSize int
}

// RunKey returns that of the group's run. Each daemon derives it, so the hosts need no rendezvous.
func (g Group) RunKey() RunKey { return RunKey{g.Job, g.Run, g.Layout.WorldSize} }

// Broker is a consumer's own NATS server, which carries its wants and batches. The zero value stands for the pool's server.
type Broker struct {
	URL string `json:"url"`
	// Token opens this server and no other.
	Token string `json:"token"`
	// Certificate is the server's own, in PEM. It is empty if the server has no TLS.
	Certificate string `json:"certificate,omitempty"`
}

// LeaseKey names the one lease that a worker can have of a group.
type LeaseKey struct{ Worker, Group string }

// A Lease gives a worker some lanes of a group, for all steps and epochs to come.
type Lease struct {
	Share
	// Group is a copy of the record, so that a worker needs no other key.
	Group Group `json:"group"`
}

// LaneCount is the number of lanes of every group, and so the most workers that can share one.
const LaneCount = 64

// Lanes is a set, with bit i for lane i.
type Lanes uint64

// AllLanes holds every lane.
const AllLanes = ^Lanes(0)

// Count returns the size of the set.
func (l Lanes) Count() int { return bits.OnesCount64(uint64(l)) }

// Each goes through the lanes in rising order.
func (l Lanes) Each(yield func(lane int) bool) {
	for ; l != 0; l &= l - 1 {
		if !yield(bits.TrailingZeros64(uint64(l))) {
			return
		}
	}
}

// LaneOf returns the lane of a rank's step. With a stride of 1, a rank's neighbouring steps lie in neighbouring lanes.
// A job with a window of shards has its world size for a stride, so that each of its streams keeps to its own lanes.
func LaneOf(stride, rank, step int) int { return int(uint(step*stride+rank) % LaneCount) }

// A Share is some of a group's steps.
type Share struct {
	Lanes  Lanes `json:"lanes"`
	Stride int   `json:"stride"`
}

// Has reports whether the share holds a rank's step.
func (s Share) Has(rank, step int) bool { return s.Lanes>>LaneOf(s.Stride, rank, step)&1 != 0 }
