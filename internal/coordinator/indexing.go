package coordinator

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	// stuckAfter spans several of a feed's reports, so that each advance reaches its trainer.
	stuckAfter = 2 * time.Second
	// cacheStatusFor bounds the statuses, since each new wording goes to every feed that waits.
	cacheStatusFor = 500 * time.Millisecond
)

// indexingProgress follows a dataset that is being opened, for the feeds that wait for it. It is safe for concurrent use.
type indexingProgress struct {
	store *storage.Store

	mu sync.Mutex
	// latest is how far indexing had come at advancedAt.
	latest     index.Progress
	advancedAt time.Time
	// indexed means that only computing is left, which cannot get stuck.
	indexed bool
	// cached is the status that was worked out at cachedAt.
	cached   control.Status
	cachedAt time.Time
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

// status exempts a wait from the trainer's timeout only while the work advances.
func (p *indexingProgress) status() control.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.cachedAt) < cacheStatusFor {
		return p.cached
	}
	p.cachedAt = time.Now()
	switch idle := time.Since(p.advancedAt); {
	case p.indexed:
		p.cached = control.Status{Waiting: "the coordinator is measuring the utterances", Planning: true}
	case idle < stuckAfter:
		who := cmp.Or(p.latest.Builder, "the coordinator")
		p.cached = control.Status{Waiting: fmt.Sprintf("%s is indexing the data, and has %d utterances", who, p.latest.Utterances), Planning: true}
	default:
		cause := p.store.Activity().SlowRead()
		if cause == "" {
			cause = cmp.Or(p.latest.Builder, "another process") + " may hold the catalog's lock in the cache"
		}
		p.cached = control.Status{Waiting: fmt.Sprintf("indexing has stood at %d utterances for %.0f s: %s", p.latest.Utterances, idle.Seconds(), cause)}
	}
	return p.cached
}
