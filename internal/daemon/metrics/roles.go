package metrics

import (
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/speechfeed/speechfeed/internal/control/status"
)

// WatchNATS exports the state of the connection to the pool's server.
func (r Registry) WatchNATS(conn *nats.Conn) {
	r.watch("nats", func(s scrape) {
		s.flag("connected", "1 while the pool's NATS server is connected.", conn.IsConnected())
		s.counter("reconnects", "Connections to it that were made again.", float64(conn.Stats().Reconnects))
	})
}

// WatchCoordinator exports a coordinator's samples.
func (r Registry) WatchCoordinator(sample func() status.Coordinator) {
	r.watch("coordinator", func(s scrape) {
		c := sample()
		s.flag("leading", "1 on the leader. A standby's gauges are 0.", c.Leading)
		s.gauge("feeds", "Feeds in the pool.", float64(c.Feeds))
		s.gauge("workers", "Workers in the pool.", float64(c.Workers))
		s.gauge("cores", "Their cores.", float64(c.Cores))
		s.gauge("ranges", "Leases that workers hold.", float64(c.Leases))
		s.counter("grants", "Leases that were written to etcd.", float64(c.Grants))
	})
}

// WatchWorker exports a worker's samples.
func (r Registry) WatchWorker(sample func() status.Worker) {
	r.watch("worker", func(s scrape) {
		w, unconfirmed := sample(), 0
		for _, bytes := range w.Unconfirmed {
			unconfirmed += bytes
		}
		s.gauge("cores", "Cores that make batches.", float64(w.Cores))
		s.flag("draining", "1 while it hands its lanes over.", w.Draining)
		s.gauge("feeds", "Feeds that it serves.", float64(len(w.Unconfirmed)))
		s.counter("batches", "Batches made.", float64(w.Batches))
		s.counter("batch_bytes", "Their size.", float64(w.Bytes))
		s.counter("failures", "Attempts at a batch that failed.", float64(w.Failures))
		s.counter("compute_seconds", "Time spent on rows, summed over the cores.", w.Computing.Seconds())
		s.counter("storage_wait_seconds", "Time that cores could only wait for reads.", w.AwaitingStorage.Seconds())
		s.counter("read_bytes", "Bytes read from storage.", float64(w.ReadBytes))
		s.gauge("oldest_read_seconds", "Age of the oldest read in flight.", w.OldestReadAge.Seconds())
		s.gauge("unconfirmed_bytes", "Size of the batches that are made but have not arrived.", float64(unconfirmed))
	})
}

// stalledAfter keeps a trainer's ordinary short waits out of the stalled feeds.
const stalledAfter = time.Second

// WatchConsumer exports a consumer's samples.
func (r Registry) WatchConsumer(sample func() status.Consumer) {
	r.watch("consumer", func(s scrape) {
		c, stalled, longest := sample(), map[status.Cause]float64{}, time.Duration(0)
		for _, f := range c.Feeds {
			longest = max(longest, f.Stalled)
			if f.Stalled >= stalledAfter {
				stalled[f.WaitReason.Cause]++
			}
		}
		s.gauge("feeds", "Open feeds.", float64(len(c.Feeds)))
		s.counter("batches", "Batches handed to trainers.", float64(c.Batches))
		s.counter("batch_bytes", "Their size.", float64(c.Bytes))
		s.counter("audio_seconds", "Their audio.", c.Audio)
		s.counter("bad_rows", "Utterances that were replaced.", float64(c.BadRows))
		s.counter("wait_seconds", "Time that trainers waited for batches.", c.Waited.Seconds())
		s.gauge("longest_stall_seconds", "The longest wait that is going on.", longest.Seconds())
		for cause, label := range map[status.Cause]string{
			status.None: "worker", status.Storage: "storage", status.Network: "network", status.Planning: "planning", status.Outage: "outage",
		} {
			s.put(prometheus.GaugeValue, "stalled_feeds", "Feeds whose trainer has waited a second or more.", stalled[cause], prometheus.Labels{"cause": label})
		}
	})
}
