package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/sched"
)

// etcdLatency lies between a write and the watches that see it.
const etcdLatency = 10 * time.Millisecond

// etcd holds the records, and tells the leader and the workers of each change, in order.
type etcd struct {
	*world
	records  message.Records
	sessions int64
	writes   int
}

func emptyRecords() message.Records {
	return message.Records{Workers: map[string]*message.Worker{}, Groups: map[string]*message.Group{}, Leases: map[message.LeaseKey]*message.Lease{}}
}

func newEtcd(w *world) etcd { return etcd{world: w, records: emptyRecords()} }

func (e *etcd) keys() int {
	return 1 + len(e.records.Workers) + len(e.records.Groups) + len(e.records.Leases)
}

func (e *etcd) list() message.Records {
	return message.Records{Whole: true, Workers: maps.Clone(e.records.Workers), Groups: maps.Clone(e.records.Groups), Leases: maps.Clone(e.records.Leases)}
}

func merge[K comparable, V any](into, changes map[K]*V) {
	for key, value := range changes {
		into[key] = value
		if value == nil {
			delete(into, key)
		}
	}
}

func (e *etcd) commit(change message.Records) {
	e.writes += len(change.Workers) + len(change.Groups) + len(change.Leases)
	merge(e.records.Workers, change.Workers)
	merge(e.records.Groups, change.Groups)
	merge(e.records.Leases, change.Leases)
	l := e.leader
	l.later(etcdLatency, 20*time.Microsecond, func() { l.step(change) })
	for _, key := range slices.SortedFunc(maps.Keys(change.Leases), func(a, b message.LeaseKey) int { return cmp.Compare(a.Group, b.Group) }) {
		w := e.workerNamed(key.Worker)
		w.later(etcdLatency, 50*time.Microsecond, func() { w.setLease(key.Group, change.Leases[key]) })
	}
}

func (e *etcd) write(w sched.Write) {
	if worker := e.records.Workers[w.Key.Worker]; w.Lease == nil && e.records.Leases[w.Key] != nil || w.Lease != nil && worker != nil && worker.Session == w.Session {
		e.commit(message.Records{Leases: map[message.LeaseKey]*message.Lease{w.Key: w.Lease}})
	}
}

// expire ends a worker's session, and its leases with it.
func (e *etcd) expire(worker string) {
	change := emptyRecords()
	change.Workers[worker] = nil
	for key := range e.records.Leases {
		if key.Worker == worker {
			change.Leases[key] = nil
		}
	}
	e.commit(change)
}
