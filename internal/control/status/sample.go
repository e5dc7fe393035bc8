// Package status tells how a pool stands and why a trainer waits.
//
// Daemons describe themselves in samples, whose counters only rise. [Diagnose]
// is a pure function of two rounds of them, and compares no two hosts' clocks.
package status

import "time"

// Sample describes one part of a pool: exactly one field is set.
type Sample struct {
	// Trouble names a daemon, and says why it cannot work.
	Trouble     string       `json:"trouble,omitempty"`
	Coordinator *Coordinator `json:"coordinator,omitempty"`
	Worker      *Worker      `json:"worker,omitempty"`
	Feed        *Feed        `json:"feed,omitempty"`
}

// Troubles returns a sample for each of a daemon's troubles that is not empty.
func Troubles(daemon string, troubles ...string) (samples []Sample) {
	for _, trouble := range troubles {
		if trouble != "" {
			samples = append(samples, Sample{Trouble: daemon + ": " + Clip(trouble)})
		}
	}
	return samples
}

// Coordinator is a coordinator's sample. A standby's gauges are zero.
type Coordinator struct {
	ID      string `json:"id"`
	Leading bool   `json:"leading"`
	// Feeds are those that hosts have reported, and Workers and Cores those that etcd lists.
	Feeds   int `json:"feeds"`
	Workers int `json:"workers"`
	Cores   int `json:"cores"`
	// Leases counts those that there are now, and Grants those that this process ever wrote. The key "ranges" is part of a report's format.
	Leases int   `json:"ranges"`
	Grants int64 `json:"grants"`
}

// Worker is a worker's sample.
type Worker struct {
	ID       string        `json:"id"`
	Age      time.Duration `json:"age"`
	Cores    int           `json:"cores"`
	Draining bool          `json:"draining"`
	FFmpeg   string        `json:"ffmpeg,omitempty"`
	Batches  int64         `json:"batches"`
	Bytes    int64         `json:"bytes"`
	Failures int64         `json:"failures"`
	// Computing and AwaitingStorage are summed over the cores.
	Computing       time.Duration `json:"computing"`
	AwaitingStorage time.Duration `json:"awaiting_storage"`
	// AwaitingCPU is the time that its threads could run and got no core.
	AwaitingCPU time.Duration `json:"awaiting_cpu"`
	ReadBytes   int64         `json:"read_bytes"`
	// OldestRead is the file that has been awaited longest, if any is.
	OldestRead    string        `json:"oldest_read,omitempty"`
	OldestReadAge time.Duration `json:"oldest_read_age,omitempty"`
	// Unconfirmed has, for each feed that it serves, the bytes that are made but have not arrived.
	Unconfirmed map[string]int `json:"unconfirmed"`
}

// Feed is the sample of one rank's feed.
type Feed struct {
	ID  string        `json:"id"`
	Age time.Duration `json:"age"`
	// Training is equal on the ranks of one run and job.
	Training  string `json:"training"`
	Job       string `json:"job"`
	Run       string `json:"run"`
	Owner     string `json:"owner"`
	Rank      int    `json:"rank"`
	WorldSize int    `json:"world_size"`
	Pace
	// Asks are those for the last few batches that the trainer has, oldest first.
	Asks []Ask `json:"asks"`
	// Stalled is how long the trainer has been waiting now, and WaitReason for what.
	Stalled    time.Duration `json:"stalled"`
	WaitReason WaitReason    `json:"wait_reason"`
}

// Pace counts what a feed, or all of a consumer's, has delivered.
type Pace struct {
	// Batches, with their Bytes and their seconds of Audio, have left for the trainer.
	Batches int64   `json:"batches"`
	Bytes   int64   `json:"bytes"`
	Audio   float64 `json:"audio"`
	BadRows int64   `json:"bad_rows"`
	// Steps are the times that the trainer came back for more, after Stepping in all.
	Steps    int64         `json:"steps"`
	Stepping time.Duration `json:"stepping"`
	Waited   time.Duration `json:"waited"`
}

// Add adds the counts that only ever rise. A feed's steps start again when its trainer first reports a step itself.
func (p *Pace) Add(q Pace) {
	p.Batches += q.Batches
	p.Bytes += q.Bytes
	p.Audio += q.Audio
	p.BadRows += q.BadRows
	p.Waited += q.Waited
}

// Ask says how long ago a trainer asked for a batch.
type Ask struct {
	Epoch int           `json:"epoch"`
	Step  int           `json:"step"`
	Ago   time.Duration `json:"ago"`
}

// WaitReason is what a feed's next missing batch waits for, as far as its consumer knows.
type WaitReason struct {
	// Cause is None while the batch is with a worker: only the worker knows more.
	Cause Cause  `json:"cause"`
	Text  string `json:"text"`
}

// Cause is why a trainer waits.
type Cause string

// The causes.
const (
	None      Cause = "none"
	Storage   Cause = "storage"
	WorkerCPU Cause = "worker_cpu"
	Network   Cause = "network"
	OtherRank Cause = "rank"
	// Planning means that the coordinator is indexing or planning, which no timeout should cut short.
	Planning Cause = "planning"
	// Outage means that etcd, the coordinators or the workers are missing.
	Outage Cause = "outage"
)

// Consumer is a consumer's totals, which outlast its feeds.
type Consumer struct {
	Pace
	Feeds []Feed
}
