package dsp

import (
	"slices"
	"sync"
	"sync/atomic"
)

const cacheSize = 128

// Cache keeps the last tables that were built. A hit takes no lock. The zero Cache is empty.
type Cache[K comparable, V any] struct {
	entries atomic.Pointer[[]cacheEntry[K, V]]
	mu      sync.Mutex
}

type cacheEntry[K comparable, V any] struct {
	key   K
	value V
}

// Get returns the value for key, which build makes if it is not there.
func (c *Cache[K, V]) Get(key K, build func(K) V) V {
	if value, found := c.find(key); found {
		return value
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, found := c.find(key); found {
		return value
	}
	value, kept := build(key), c.snapshot()
	entries := append(slices.Clone(kept[max(0, len(kept)+1-cacheSize):]), cacheEntry[K, V]{key, value})
	c.entries.Store(&entries)
	return value
}

func (c *Cache[K, V]) snapshot() []cacheEntry[K, V] {
	if entries := c.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}

func (c *Cache[K, V]) find(key K) (value V, found bool) {
	for _, entry := range c.snapshot() {
		if entry.key == key {
			return entry.value, true
		}
	}
	return value, false
}
