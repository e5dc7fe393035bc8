package lease

import (
	"context"
	"encoding/json"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

// watch calls take with all the keys under a prefix, and then with those that change, until ctx ends.
// A deleted key has no version. Whenever changes may have been missed, it gives the whole again.
func (c *Client) watch(ctx context.Context, prefix string, take func(kvs []*mvccpb.KeyValue, isWhole bool)) {
	follow := func() {
		ctx, cancel := c.whileTrusted(clientv3.WithRequireLeader(ctx))
		defer cancel()
		var listing *clientv3.GetResponse
		err := retry(ctx, func(ctx context.Context) (err error) {
			listing, err = c.etcd.Get(ctx, c.root+prefix, clientv3.WithPrefix())
			return err
		})
		if err != nil {
			return
		}
		take(listing.Kvs, true)
		// A watch breaks on compaction, and when etcd loses its leader.
		for reply := range c.etcd.Watch(ctx, c.root+prefix, clientv3.WithPrefix(), clientv3.WithRev(listing.Header.Revision+1)) {
			if reply.Err() != nil {
				return
			}
			kvs := make([]*mvccpb.KeyValue, len(reply.Events))
			for i, event := range reply.Events {
				kvs[i] = event.Kv
			}
			take(kvs, false)
		}
	}
	follow()
	for retries.Sleep(ctx, 0) {
		follow()
	}
}

// WatchPool calls take with all records, and then with their changes, until ctx ends.
func (c *Client) WatchPool(ctx context.Context, take func(message.Records)) {
	c.watchRecords(ctx, "", take)
}

// WatchLeases is WatchPool for the leases of one worker.
func (c *Client) WatchLeases(ctx context.Context, worker string, take func(message.Records)) {
	c.watchRecords(ctx, leasePrefix+worker+"/", take)
}

func (c *Client) watchRecords(ctx context.Context, prefix string, take func(message.Records)) {
	c.watch(ctx, prefix, func(kvs []*mvccpb.KeyValue, isWhole bool) {
		r := message.Records{
			Whole: isWhole, Workers: map[string]*message.Worker{}, Groups: map[string]*message.Group{}, Leases: map[message.LeaseKey]*message.Lease{},
		}
		for _, kv := range kvs {
			switch kind, id, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), c.root), "/"); kind + "/" {
			case workerPrefix:
				r.Workers[id] = decode[message.Worker](c, kv)
				if w := r.Workers[id]; w != nil {
					w.Session = kv.Lease
				}
			case groupPrefix:
				r.Groups[id] = decode[message.Group](c, kv)
			case leasePrefix:
				worker, group, _ := strings.Cut(id, "/")
				r.Leases[message.LeaseKey{Worker: worker, Group: group}] = decode[message.Lease](c, kv)
			}
		}
		take(r)
	})
}

// decode returns nil for a key that was deleted or cannot be read.
func decode[T any](c *Client, kv *mvccpb.KeyValue) *T {
	if kv.Version == 0 {
		return nil
	}
	record := new(T)
	if err := json.Unmarshal(kv.Value, record); err != nil {
		c.log.Warn("ignoring a key in etcd that cannot be read", "key", string(kv.Key), "error", err)
		return nil
	}
	return record
}
