package lease

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/control/message"
)

// LeaderTTL is how long a dead coordinator leads, in a pool whose other sessions last ttl.
func LeaderTTL(ttl time.Duration) time.Duration { return ttl / 5 * 3 }

// Term is one coordinator's time as leader. It is safe for concurrent use.
type Term struct {
	client *Client
	// revision is the one at which this term's election key was created. Every write is conditional on it.
	revision int64
	changed  wake.Signal

	mu sync.Mutex
	// pending has the latest write of each key that etcd has not yet taken.
	pending map[message.LeaseKey]*pendingWrite
}

type pendingWrite struct {
	op clientv3.Op
	// session is that of a put, and [clientv3.NoLease] for a delete.
	session clientv3.LeaseID
}

// Lead stands for election again and again until ctx ends. Each time it first calls mayStand, and if that
// returns true it waits until no other coordinator leads, and calls lead. lead's context ends with the term.
func (c *Client) Lead(ctx context.Context, name string, mayStand func(context.Context) bool, lead func(context.Context, *Term)) {
	c.keep(ctx, LeaderTTL(c.ttl), func(ctx context.Context, session clientv3.LeaseID) {
		if mayStand(ctx) {
			c.stand(ctx, session, name, lead)
		}
	})
}

func (c *Client) stand(ctx context.Context, session clientv3.LeaseID, name string, lead func(context.Context, *Term)) {
	ctx, end := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end()
	var term *Term // It is nil until this session has won.
	c.watch(ctx, leaderKey, func(kvs []*mvccpb.KeyValue, isWhole bool) {
		if len(kvs) == 0 && !isWhole {
			return
		}
		current := &mvccpb.KeyValue{}
		if len(kvs) > 0 {
			current = kvs[len(kvs)-1]
		}
		switch {
		case term != nil && current.CreateRevision != term.revision:
			end()
		case current.Version == 0:
			vacant := clientv3.Compare(clientv3.CreateRevision(c.root+leaderKey), "=", 0)
			_ = c.write(ctx, func(ctx context.Context) error { // It fails only when ctx ends, and the watch tells who won.
				_, err := c.etcd.Txn(ctx).If(vacant).Then(clientv3.OpPut(c.root+leaderKey, name, clientv3.WithLease(session))).Commit()
				return err
			})
		case term == nil && clientv3.LeaseID(current.Lease) == session:
			term = &Term{client: c, revision: current.CreateRevision, changed: wake.New(), pending: map[message.LeaseKey]*pendingWrite{}}
			for _, task := range []func(){func() { term.writeUntilDeposed(ctx) }, func() { lead(ctx, term) }} {
				running.Go(func() {
					defer end()
					task()
				})
			}
		}
	})
}

// Write has a lease put on its worker's session, or deleted if it is nil. It does not wait for etcd.
func (t *Term) Write(key message.LeaseKey, lease *message.Lease, session int64) {
	name := t.client.root + leasePrefix + key.Worker + "/" + key.Group
	write := &pendingWrite{op: clientv3.OpDelete(name)}
	if lease != nil {
		write.session = clientv3.LeaseID(session)
		write.op = clientv3.OpPut(name, encode(lease), clientv3.WithLease(write.session))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending[key] = write
	t.changed.Notify()
}

func (t *Term) writeUntilDeposed(ctx context.Context) {
	for isLeading := true; isLeading; {
		select {
		case <-ctx.Done():
			return
		case <-t.changed:
		}
		// Each attempt takes the latest writes.
		_ = t.client.write(ctx, func(ctx context.Context) (err error) {
			isLeading, err = t.commitSome(ctx)
			return err
		})
	}
}

// commitSome writes one transaction of what is pending.
func (t *Term) commitSome(ctx context.Context) (isLeading bool, err error) {
	t.mu.Lock()
	taken, ops := map[message.LeaseKey]*pendingWrite{}, []clientv3.Op{}
	for key, write := range t.pending {
		if len(ops) == maxOps {
			t.changed.Notify()
			break
		}
		taken[key], ops = write, append(ops, write.op)
	}
	t.mu.Unlock()
	isElected := clientv3.Compare(clientv3.CreateRevision(t.client.root+leaderKey), "=", t.revision)
	reply, err := t.client.etcd.Txn(ctx).If(isElected).Then(ops...).Commit()
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		t.dropOrphans(ctx, taken)
	}
	if err != nil {
		return true, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, write := range taken {
		if t.pending[key] == write {
			delete(t.pending, key)
		}
	}
	return reply.Succeeded, nil
}

// dropOrphans gives up the puts on those of the writes' sessions that have ended, since one such put fails its whole transaction.
func (t *Term) dropOrphans(ctx context.Context, writes map[message.LeaseKey]*pendingWrite) {
	asked := map[clientv3.LeaseID]bool{clientv3.NoLease: true}
	for key, write := range writes {
		if asked[write.session] {
			continue
		}
		asked[write.session] = true
		reply, err := t.client.etcd.TimeToLive(ctx, write.session)
		if err != nil {
			return // The next attempt asks again.
		}
		if reply.TTL < 0 {
			t.client.log.Debug("a worker has left before its leases were written", "worker", key.Worker)
			t.mu.Lock()
			maps.DeleteFunc(t.pending, func(_ message.LeaseKey, other *pendingWrite) bool { return other.session == write.session })
			t.mu.Unlock()
		}
	}
}
