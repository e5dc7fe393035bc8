package lease

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/control/message"
)

// A Registry keeps one daemon's records in etcd, through any outage, expiry or restore. Its owner says what
// they are to be, and never waits for etcd. It is safe for concurrent use.
type Registry struct {
	*Client
	// prefix is the start of all its keys, and of nobody else's.
	prefix  string
	changed wake.Signal

	mu sync.Mutex
	// records is by key. session is the latest, or 0.
	records map[string]string
	session clientv3.LeaseID
}

// WorkerRegistry returns the registry of a worker.
func (c *Client) WorkerRegistry(worker string) *Registry { return c.newRegistry(workerPrefix + worker) }

// ConsumerRegistry returns the registry of a consumer, with whose id those of its groups start.
func (c *Client) ConsumerRegistry(host string) *Registry { return c.newRegistry(groupPrefix + host) }

func (c *Client) newRegistry(prefix string) *Registry {
	return &Registry{Client: c, prefix: c.root + prefix, changed: wake.New(), records: map[string]string{}}
}

// PutWorker sets a worker's own record.
func (r *Registry) PutWorker(w message.Worker) { r.set(r.prefix, encode(w)) }

// PutGroup sets the record of one of a consumer's groups.
func (r *Registry) PutGroup(id string, g message.Group) { r.set(r.root+groupPrefix+id, encode(g)) }

// DeleteGroup undoes PutGroup.
func (r *Registry) DeleteGroup(id string) { r.set(r.root+groupPrefix+id, "") }

func (r *Registry) set(key, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records[key] = value
	if value == "" {
		delete(r.records, key)
	}
	r.changed.Notify()
}

// Run keeps the records in etcd until ctx ends, and then removes them. It calls onWritten when a new session has them all.
func (r *Registry) Run(ctx context.Context, onWritten func()) {
	r.keep(ctx, r.ttl, func(alive context.Context, session clientv3.LeaseID) {
		r.mu.Lock()
		r.session = session
		r.mu.Unlock()
		onWritten := sync.OnceFunc(onWritten)
		for alive.Err() == nil {
			trusted, cancel := r.whileTrusted(alive)
			err := r.write(trusted, func(ctx context.Context) error { return r.sync(ctx, session) })
			if err == nil {
				onWritten()
			}
			select {
			case <-r.changed:
			case <-trusted.Done():
			}
			cancel()
		}
	})
}

// sync writes the difference between the records and what etcd holds.
func (r *Registry) sync(ctx context.Context, session clientv3.LeaseID) error {
	held, err := r.etcd.Get(ctx, r.prefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	r.mu.Lock()
	missing := maps.Clone(r.records)
	r.mu.Unlock()
	var ops []clientv3.Op
	for _, kv := range held.Kvs {
		key := string(kv.Key)
		if missing[key] == "" {
			ops = append(ops, clientv3.OpDelete(key))
		} else if missing[key] == string(kv.Value) && clientv3.LeaseID(kv.Lease) == session {
			delete(missing, key)
		}
	}
	for key, value := range missing {
		ops = append(ops, clientv3.OpPut(key, value, clientv3.WithLease(session)))
	}
	for part := range slices.Chunk(ops, maxOps) {
		if _, err := r.etcd.Txn(ctx).Then(part...).Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Propose records value for a topic that has none, and returns the topic's value. If that is
// this one, it stands until withdraw is called or the registry's session ends.
func (r *Registry) Propose(ctx context.Context, topic, value string) (first string, withdraw func(), err error) {
	key := fmt.Sprintf("%s%s%x", r.root, agreementPrefix, sha256.Sum256([]byte(topic))) // No topic can alter a hashed key.
	first = value
	err = r.write(ctx, func(ctx context.Context) error {
		r.mu.Lock()
		session := r.session
		r.mu.Unlock()
		if session == 0 {
			return context.DeadlineExceeded // The first session is still to come.
		}
		isNew := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
		reply, err := r.etcd.Txn(ctx).If(isNew).Then(clientv3.OpPut(key, value, clientv3.WithLease(session))).Else(clientv3.OpGet(key)).Commit()
		if err == nil && !reply.Succeeded {
			first = string(reply.Responses[0].GetResponseRange().Kvs[0].Value)
		}
		return err
	})
	return first, func() {
		_ = retry(ctx, func(ctx context.Context) error { // It fails only when the session, and so the key, is going.
			_, err := r.etcd.Txn(ctx).If(clientv3.Compare(clientv3.Value(key), "=", value)).Then(clientv3.OpDelete(key)).Commit()
			return err
		})
	}, err
}
