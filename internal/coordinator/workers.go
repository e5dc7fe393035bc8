package coordinator

import (
	"cmp"
	"fmt"
	"time"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/lease"
	"github.com/speechfeed/speechfeed/internal/status"
)

func (l *leader) setWorkers(records []lease.Worker) {
	known := l.joined
	l.workers, l.joined = records, make(map[string]time.Time, len(records))
	for _, w := range records {
		l.joined[w.ID] = cmp.Or(known[w.ID], time.Now())
	}
	for id := range known {
		if l.joined[id].IsZero() {
			l.Log.Info("a worker has left", "worker", id)
		}
	}
	l.mu.Lock()
	l.roll.Keep(func(id string) bool { return !l.joined[id].IsZero() })
	l.mu.Unlock()
	l.compareFFmpeg()
}

func (l *leader) compareFFmpeg() {
	versions := make(map[string]string, len(l.workers))
	for _, w := range l.workers {
		versions[w.ID] = w.FFmpeg
	}
	warning := status.MixedFFmpeg(versions)
	if warning != "" && warning != l.mixedFFmpeg {
		l.Log.Warn(warning)
	}
	l.mixedFFmpeg = warning
}

func (l *leader) markAlive(a control.Alive) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roll.Mark(a.Worker, time.Now())
}

func (l *leader) serving(version int) (workers int) {
	for _, w := range l.workers {
		if w.Serves(version) {
			workers++
		}
	}
	return workers
}

func (l *leader) noWorker(version int) string {
	for _, w := range l.workers {
		if !w.Draining {
			return fmt.Sprintf("no worker makes output version %d, and worker %s makes version %d: start a worker of the consumer's release",
				version, w.ID, w.Version)
		}
	}
	return "no worker is running: start one with the same --etcd and --nats"
}
