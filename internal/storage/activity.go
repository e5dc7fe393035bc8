package storage

import (
	"container/list"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A read is one wait for storage, with all its attempts.
type read struct {
	store *Store
	path  string
	since time.Time
	// fault is why its last attempt failed.
	fault  atomic.Pointer[error]
	warned bool

	ledger *ledger
	entry  *list.Element
}

// A ledger lists reads in flight, oldest first.
type ledger struct {
	mu    sync.Mutex
	reads list.List
}

var (
	// There are several ledgers so that many cores do not queue for one lock.
	ledgers             [32]ledger
	watching            atomic.Bool
	bytesRead, requests atomic.Int64
)

// Activity is what all stores of this process have done since it started.
type Activity struct {
	// Bytes counts what came from files and servers, and Requests what was asked of servers.
	Bytes, Requests int64
	// Oldest names the read that has been in flight longest, if there is one.
	Oldest    string
	OldestAge time.Duration
}

// Observe returns the activity so far.
func Observe() Activity {
	a := Activity{Bytes: bytesRead.Load(), Requests: requests.Load()}
	eachRead(func(r *read) {
		if age := time.Since(r.since); age > a.OldestAge {
			a.Oldest, a.OldestAge = r.path, age
		}
	})
	a.Oldest = Redact(a.Oldest)
	return a
}

// SlowRead names the oldest read, if it has taken long enough to explain a wait.
func (a Activity) SlowRead() string {
	if a.OldestAge < 500*time.Millisecond {
		return ""
	}
	return fmt.Sprintf("a read of %s has taken %.1f s so far", a.Oldest, a.OldestAge.Seconds())
}

func eachRead(visit func(*read)) {
	for i := range ledgers {
		l := &ledgers[i]
		l.mu.Lock()
		for e := l.reads.Front(); e != nil; e = e.Next() {
			visit(e.Value.(*read))
		}
		l.mu.Unlock()
	}
}

func (s *Store) begin(path string) *read {
	r := &read{store: s, path: path, since: time.Now(), ledger: &ledgers[rand.N(len(ledgers))]}
	r.ledger.mu.Lock()
	r.entry = r.ledger.reads.PushBack(r)
	r.ledger.mu.Unlock()
	watchSoon()
	return r
}

func (r *read) end() {
	r.ledger.mu.Lock()
	r.ledger.reads.Remove(r.entry)
	r.ledger.mu.Unlock()
}

const watchEvery = 250 * time.Millisecond

func watchSoon() {
	if !watching.Load() && !watching.Swap(true) {
		time.AfterFunc(watchEvery, watch)
	}
}

// watch warns once of each slow read. When many turn slow together, it names the oldest.
func watch() {
	watching.Store(false)
	slow := map[*Store][]*read{}
	eachRead(func(r *read) {
		watchSoon()
		if !r.warned && time.Since(r.since) >= r.store.limits.slow {
			r.warned = true
			slow[r.store] = append(slow[r.store], r)
		}
	})
	for store, reads := range slow {
		oldest := reads[0]
		for _, r := range reads {
			if r.since.Before(oldest.since) {
				oldest = r
			}
		}
		details := []any{"path", Redact(oldest.path), "waited", time.Since(oldest.since).Round(time.Second), "others", len(reads) - 1}
		if fault := oldest.fault.Load(); fault != nil {
			details = append(details, "cause", Redact((*fault).Error()))
		}
		store.log.Warn("a read is slow", details...)
	}
}
