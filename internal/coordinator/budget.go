package coordinator

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/speechfeed/speechfeed/internal/base/memory"
)

// bytesPerUtterance covers an epoch's measurement and plan, and the next one's while that is being made.
const bytesPerUtterance = 64

// maxWaitForClosing bounds a job's wait for room. A dropped opening may never close meanwhile, since a live one can share its plans.
const maxWaitForClosing = time.Minute

// ParsePlanMemory returns the [Options.PlanMemory] that a setting names. An empty one is half of the process's memory.
func ParsePlanMemory(setting string) (int64, error) {
	if setting == "" {
		return memory.Limit() / 2, nil
	}
	bytes, err := humanize.ParseBytes(setting)
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return 0, fmt.Errorf("plan-memory is %q: give a size above 0, such as 16GB", setting)
	}
	return int64(bytes), nil
}

// A budget keeps the jobs that are open from planning more than the coordinator can hold. It is safe for concurrent use.
type budget struct {
	// limit is in bytes, or 0 for none.
	limit int64

	mu       sync.Mutex
	reserved int64
	// closing counts the openings that the leader has dropped and that are still open. closed is closed and replaced when one ends.
	closing int
	closed  chan struct{}
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, closed: make(chan struct{})}
}

// reserve returns the bytes that a job with so many utterances in an epoch must release, or refuses the job.
// Before it refuses, it waits for the dropped openings to close: one may be the same job's, with a plan that cannot be stopped.
func (b *budget) reserve(ctx context.Context, utterances int) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes := int64(utterances) * bytesPerUtterance
	waiting, cancel := context.WithTimeout(ctx, maxWaitForClosing)
	defer cancel()
	for bytes <= b.limit && b.reserved+bytes > b.limit && b.closing > 0 && waiting.Err() == nil {
		closed := b.closed
		b.mu.Unlock()
		select {
		case <-closed:
		case <-waiting.Done():
		}
		b.mu.Lock()
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if b.limit > 0 && b.reserved+bytes > b.limit {
		return 0, fmt.Errorf("an epoch has %s utterances, whose plans would take %s, but the coordinator has %s for plans, of which other jobs hold %s: "+
			"lower cycle or mix.hours, or raise --plan-memory (SPEECHFEED_PLAN_MEMORY)",
			humanize.Comma(int64(utterances)), humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(b.limit)), humanize.IBytes(uint64(b.reserved)))
	}
	b.reserved += bytes
	return bytes, nil
}

func (b *budget) release(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved -= bytes
}

// noteDropped says that an opening is about to close. noteClosed must follow, after any release.
func (b *budget) noteDropped() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing++
}

func (b *budget) noteClosed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing--
	close(b.closed)
	b.closed = make(chan struct{})
}
