package consumer

import (
	"fmt"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

// patience is how long a coordinator or worker may be silent and still count as there.
const patience = time.Second

// Waiting says what a stalled feed waits for. Any goroutine may call it.
func (f *Feed) Waiting() string {
	s, _ := f.consumer.current()
	f.mu.Lock()
	defer f.mu.Unlock()
	var stall transport.Stall
	var stalled bool
	if f.receiver != nil {
		stall, stalled = f.receiver.Stall()
	}
	switch n := stall.Notice; {
	case !f.consumer.opts.NATS.IsConnected() || f.conn != nil && !f.conn.IsConnected():
		return "NATS is unreachable"
	case n.Verdict == transport.FailedHere && stall.Silent < patience:
		return fmt.Sprintf("%v failed on worker %s: %s", stall.Position, n.Sender, n.Detail)
	case n.Sender != "" && stall.Silent < patience && !f.leaderless():
		return fmt.Sprintf("%v is with worker %s, which %s", stall.Position, n.Sender, n.Detail)
	case s == nil || !s.Reachable():
		return "etcd is unreachable"
	case f.receiver == nil && f.rival != "":
		return fmt.Sprintf("%s still claims rank %d", f.rival, f.record.Rank)
	case f.receiver == nil:
		return "etcd has not yet taken the feed"
	case !f.answered || f.leaderless():
		return "no coordinator answers: start one with the same --etcd and --nats"
	case f.waiting != "":
		return f.waiting
	case stalled && stall.Silent >= patience:
		return fmt.Sprintf("no worker answers for %v: check that the workers reach NATS", stall.Position)
	case stalled:
		return fmt.Sprintf("%v is on its way", stall.Position)
	}
	return "nothing is overdue"
}

func (f *Feed) leaderless() bool { return !f.asked.IsZero() && time.Since(f.asked) > patience }
