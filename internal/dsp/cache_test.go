package dsp

import (
	"sync"
	"testing"
)

func TestCacheBuildsOnceAndStaysBounded(t *testing.T) {
	var cache Cache[int, int]
	var group sync.WaitGroup
	builds := 0
	square := func(n int) int { builds++; return n * n }
	for range 4 {
		group.Go(func() {
			for n := range cacheSize {
				if got := cache.Get(n, square); got != n*n {
					t.Errorf("Get(%d) = %d", n, got)
				}
			}
		})
	}
	group.Wait()
	cache.Get(cacheSize, square)
	if size := len(cache.snapshot()); builds != cacheSize+1 || size != cacheSize {
		t.Errorf("%d builds left %d entries", builds, size)
	}
}
