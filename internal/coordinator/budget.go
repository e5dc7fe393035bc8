package coordinator

import (
	"fmt"
	"math"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/speechfeed/speechfeed/internal/base/memory"
)

// bytesPerUtterance covers an epoch's measurement and plan, and the next one's while that is being made.
const bytesPerUtterance = 64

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
}

// reserve returns the bytes that a job with so many utterances in an epoch must release, or refuses the job.
func (b *budget) reserve(utterances int) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes := int64(utterances) * bytesPerUtterance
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
