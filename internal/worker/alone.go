package worker

import (
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// Batches that take longer than quietLimit wait for storage, and can do little harm.
	quietLimit = 5 * time.Second
	quietPoll  = 10 * time.Millisecond
)

// makeAlone makes a step that may have killed two workers, and nothing beside it.
// The consumer hears of it first, so that a third death has one possible cause.
func (w *worker) makeAlone(t task) {
	for deadline, busy := time.Now().Add(quietLimit), true; busy && time.Now().Before(deadline); {
		time.Sleep(quietPoll)
		w.mu.Lock()
		busy = w.making > 1
		w.mu.Unlock()
	}
	keys := strings.Join(t.order.Keys(), ", ")
	w.Log.Warn("making a step alone, as two workers that had it were lost", "feed", t.feed.id, "epoch", t.pos.Epoch, "step", t.pos.Step, "keys", keys)
	t.feed.sender.Announce(t.pos, transport.Isolated, keys)
	w.make(t, func() {})
	t.feed.sender.Announce(t.pos, transport.Pending, "has made it")
	w.change(func() { w.alone = false })
}
