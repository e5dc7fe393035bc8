package coordinator

import (
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/sched"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// ledger is the leader's copy of the grants in etcd. It needs no watch, because
// only the leader writes them and they vanish only with their worker.
type ledger struct {
	byFeed map[string][]sched.Grant
	since  map[sched.Grant]time.Time
}

// reset starts from a listing, and keeps the ages that are known.
func (l *ledger) reset(grants []sched.Grant, now time.Time) {
	known := l.since
	l.byFeed, l.since = map[string][]sched.Grant{}, map[sched.Grant]time.Time{}
	l.add(grants, now)
	for _, g := range grants {
		if since, ok := known[g]; ok {
			l.since[g] = since
		}
	}
}

func (l *ledger) add(grants []sched.Grant, now time.Time) {
	for _, g := range grants {
		l.byFeed[g.Feed], l.since[g] = append(l.byFeed[g.Feed], g), now
	}
}

func (l *ledger) remove(grants []sched.Grant) {
	for _, g := range grants {
		delete(l.since, g)
		l.byFeed[g.Feed] = slices.DeleteFunc(l.byFeed[g.Feed], func(held sched.Grant) bool { return held == g })
		if len(l.byFeed[g.Feed]) == 0 {
			delete(l.byFeed, g.Feed)
		}
	}
}

func (l *ledger) holder(feed string, pos transport.Position) (sched.Tenure, bool) {
	for _, g := range l.byFeed[feed] {
		if g.Has(pos) {
			return sched.Tenure{Worker: g.Worker, Since: l.since[g]}, true
		}
	}
	return sched.Tenure{}, false
}
