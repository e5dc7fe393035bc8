package message

import (
	"fmt"
	"time"

	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// HeartbeatInterval is the time between a worker's heartbeats.
const HeartbeatInterval = 300 * time.Millisecond

// A Heartbeat tells the leader that a worker lives, and how much room it has. Its figures are recent means.
type Heartbeat struct {
	Worker string `json:"worker"`
	// Busy is the share of its time in which it had a batch in hand, or 1 while its batches are slow to arrive.
	Busy float64 `json:"busy"`
	// StepTime is that time for each batch, or 0 before the first.
	StepTime time.Duration `json:"step_time"`
}

// A Hello tells a group which share a worker has now, and asks for the current wants.
type Hello struct {
	Worker string `json:"worker"`
	Share
}

// A Report tells the leader how a group stands. A group that needs nothing sends none.
type Report struct {
	Group string `json:"group"`
	// Serial rises with each report.
	Serial int `json:"serial"`
	// Open has the numbers of all its feeds, in rising order.
	Open []int `json:"open"`
	// Feeds describes those that have changed or await an answer.
	Feeds []Feed `json:"feeds,omitempty"`
	// Waits are the lanes for which trainers have waited since the last report.
	Waits []Wait `json:"waits,omitempty"`
}

// A Wait sums up the waiting for one lane.
type Wait struct {
	Lane int `json:"lane"`
	// Total is summed over the trainers.
	Total time.Duration `json:"total"`
	// Stuck is the longest that one of the steps has made no progress, and Failed the workers on which one has failed.
	Stuck  time.Duration `json:"stuck,omitempty"`
	Failed []string      `json:"failed,omitempty"`
}

// Feed describes one rank's cursor in a run.
type Feed struct {
	// Number is new for each feed of a group.
	Number int             `json:"number"`
	Rank   int             `json:"rank"`
	From   plan.Checkpoint `json:"from"`
	// Owner names the process, and Loader is equal for the feeds that must read one version of the data.
	Owner  string `json:"owner,omitempty"`
	Loader string `json:"loader"`
	// Worst asks for each epoch's largest batches.
	Worst bool `json:"worst,omitempty"`

	// Epoch is the cursor's. The feed needs the plans from there up to, but without, End,
	// and Unknown is the first of which it has no [EpochInfo].
	Epoch   int `json:"epoch"`
	Unknown int `json:"unknown"`
	End     int `json:"end"`
	// Digest is that of the data delivered so far, if any. A new leader must find the same.
	Digest string `json:"digest,omitempty"`
	// Fingerprint is the one that the feed's loader began with, if it has begun. A new leader's must be admitted by it.
	Fingerprint overview.Fingerprint `json:"fingerprint,omitzero"`
	// Bad is this rank's own count, which the leader adds to the other ranks'.
	Bad BadRows `json:"bad,omitzero"`
}

// BadRows is how many bad utterances a feed has met in its cursor's epoch.
type BadRows struct {
	Epoch int `json:"epoch"`
	Count int `json:"count"`
	// Last describes the latest of them, by its key and the reason.
	Last string `json:"last"`
}

// A Status is what the leader tells a group: after each report, and whenever something has changed.
// It is one answer to the feeds that it lists or, if it lists none, speaks of the group as a whole.
type Status struct {
	Feeds []int `json:"feeds,omitempty"`
	Answer
	// Workers is how many can make the group's batches.
	Workers int `json:"workers,omitempty"`
}

// An Answer is the part of a status that feeds can share.
type Answer struct {
	// Serial is that of the report which it answers.
	Serial int `json:"serial"`
	// Ask means that the leader needs a report, which describes the feeds that are listed or, if none is, all.
	Ask bool `json:"ask,omitempty"`
	// Epoch is the feeds' first unknown one, once that is planned, and Fingerprint theirs, or else that of the leader's data.
	Epoch       *EpochInfo           `json:"epoch,omitempty"`
	Fingerprint overview.Fingerprint `json:"fingerprint,omitzero"`
	Failure     Failure              `json:"failure,omitzero"`
	// Counted is the report of bad rows that the leader has added to the other ranks'.
	Counted BadRows `json:"counted,omitzero"`
	Rival   Rival   `json:"rival,omitzero"`
	// Waiting says, in users' words, why steps are not with a worker.
	Waiting string `json:"waiting,omitempty"`
	// Planning means that the wait is for the leader's own work, and counts against no timeout.
	Planning bool `json:"planning,omitempty"`
}

// EpochInfo describes one epoch of a feed, which delivers steps First to Steps-1.
type EpochInfo struct {
	Start   plan.Checkpoint    `json:"start"`
	First   int                `json:"first"`
	Steps   int                `json:"steps"`
	Summary overview.Summary   `json:"summary"`
	LeftOut []overview.LeftOut `json:"left_out,omitempty"`
	Worst   []overview.Worst   `json:"worst,omitempty"`
	// Streams is how many streams of shards take turns, or 0 if the job has no window. It is a power of two.
	Streams int `json:"streams,omitempty"`
	// Fingerprint is filled in by the feed.
	Fingerprint overview.Fingerprint `json:"-"`
}

// Stride returns that of the epoch's lanes. See [LaneOf].
func (e *EpochInfo) Stride(worldSize int) int {
	if e.Streams > 0 {
		return worldSize
	}
	return 1
}

// A Failure ends a feed when its trainer gets to Epoch, unless its Reason is empty.
type Failure struct {
	Epoch  int    `json:"epoch"`
	Reason string `json:"reason"`
}

// A Rival is another process with an earlier claim to a feed's run, job and rank, unless its Host is empty.
type Rival struct {
	Host  string `json:"host"`
	Owner string `json:"owner"`
}

// An OrderQuery asks the leader for the work orders of some steps of a group, the most urgent first.
type OrderQuery struct {
	Group  string  `json:"group"`
	Places []Place `json:"places"`
}

// A Place is one step of one feed.
type Place struct {
	Feed  int `json:"f"`
	Epoch int `json:"e"`
	Step  int `json:"s"`
}

// FeedID returns the name of a feed within its pool.
func FeedID(group string, number int) string { return fmt.Sprintf("%s.%d", group, number) }

// SameData refuses data whose digest differs from that of the batches so far.
func SameData(delivered, found string) error {
	if delivered == "" || delivered == found {
		return nil
	}
	return fmt.Errorf("the data changed while it was being read (its digest was %s and is now %s): "+
		"put the old manifest and audio back, or start a new training", delivered, found)
}
