package dataset

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/base/bug"
)

// rowsPerPart is fixed, so that sums over the parts are rounded alike on every machine.
const rowsPerPart = 4096

// inParts cuts [0, n) into parts, and runs work on them on all cores. It returns their results in order, and the
// error of the earliest part that failed: parts start in order, so every part before a failed one has run too.
func inParts[T any](u *utterances, n int, work func(c *cursor, from, to int) (T, error)) ([]T, error) {
	count := (n + rowsPerPart - 1) / rowsPerPart
	results, errs := make([]T, count), make([]error, count)
	var next atomic.Int64
	doPart := func(c *cursor, i int) {
		defer bug.ToError(&errs[i])
		results[i], errs[i] = work(c, i*rowsPerPart, min(n, (i+1)*rowsPerPart))
	}
	var running sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) {
		running.Go(func() {
			c := newCursor(u)
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				doPart(c, i)
				if errs[i] != nil {
					next.Store(int64(count)) // No further part starts.
				}
			}
		})
	}
	running.Wait()
	return results, cmp.Or(errs...)
}

// partOf returns an empty slice over column[from:to], for one part to append to, or nil if the column is not needed.
//
// Parts thus write side by side into the column's own memory, each leaving a gap for the rows that it leaves out.
// Appending the parts to the column in order then only closes the gaps, and allocates nothing.
func partOf[T any](column []T, from, to int) []T {
	if column == nil {
		return nil
	}
	return column[from:from:to]
}

// reserveIf returns an empty column with room for size entries, or nil if it is not needed.
func reserveIf[T any](needed bool, size int) []T {
	if !needed {
		return nil
	}
	return make([]T, 0, size)
}
