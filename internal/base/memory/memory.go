// Package memory tells how much a process may use, so that its bounds follow a container's limit.
package memory

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Limit returns the least of the machine's memory, the container's limit and GOMEMLIMIT, in bytes.
func Limit() int64 {
	limit := debug.SetMemoryLimit(-1)
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := source(); err == nil && bytes > 0 {
			limit = min(limit, int64(min(bytes, math.MaxInt64)))
		}
	}
	return limit
}

// Fit returns a bound on batches, lowered to a quarter of the limit where that is less. A bound may be exceeded by as much again.
func Fit(bound int) int { return int(min(int64(bound), Limit()/4)) }
