package coordinator

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// stuckAfter spans several of a group's reports, so that each advance reaches its trainers.
const stuckAfter = 2 * time.Second

// indexingProgress follows a dataset that is being opened, for the feeds that wait for it. It is safe for concurrent use.
type indexingProgress struct {
	store *storage.Store

	mu sync.Mutex
	// latest is how far indexing had come at advancedAt.
	latest     index.Progress
	advancedAt time.Time
	// indexed means that only computing is left, which cannot get stuck.
	indexed bool
}

func (p *indexingProgress) advance(latest index.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest, p.advancedAt = latest, time.Now()
}

func (p *indexingProgress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.indexed = true
}

// describe exempts a wait from the trainer's timeout only while the work advances.
func (p *indexingProgress) describe() (waiting string, advances bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := time.Since(p.advancedAt)
	switch {
	case p.indexed:
		return "the coordinator is measuring the utterances", true
	case idle < stuckAfter:
		return fmt.Sprintf("%s is indexing the data, and has %d utterances", cmp.Or(p.latest.Builder, "the coordinator"), p.latest.Utterances), true
	}
	cause := cmp.Or(p.store.Activity().SlowRead(), cmp.Or(p.latest.Builder, "another process")+" may hold the catalog's lock in the cache")
	return fmt.Sprintf("indexing has stood at %d utterances for %.0f s: %s", p.latest.Utterances, idle.Seconds(), cause), false
}
