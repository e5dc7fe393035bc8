package lease

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEtcd(t *testing.T) *Client {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ListenPeerUrls, cfg.ListenClientUrls = t.TempDir(), nil, nil
	cfg.TickMs, cfg.ElectionMs, cfg.UnsafeNoFsync = 10, 100, true
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(cfg)
	must(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	c := New(v3client.New(etcd.Server), "test", time.Minute, hclog.NewNullLogger())
	t.Cleanup(c.Close)
	return c
}

// background runs a task until stop is called or the test ends.
func background(t *testing.T, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// awaitKeys waits until there are just so many under a prefix.
func awaitKeys(t *testing.T, c *Client, prefix string, keys int) *clientv3.GetResponse {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		held, err := c.etcd.Get(t.Context(), c.root+prefix, clientv3.WithPrefix())
		must(t, err)
		if len(held.Kvs) == keys {
			return held
		}
		if time.Now().After(deadline) {
			t.Fatalf("%q has %d keys, want %d", prefix, len(held.Kvs), keys)
		}
	}
}

func TestADeposedLeaderCannotWriteAndLeasesGoWithTheirWorker(t *testing.T) {
	c := startEtcd(t)
	worker := c.WorkerRegistry("w")
	worker.PutWorker(message.Worker{})
	stopWorker := background(t, func(ctx context.Context) { worker.Run(ctx, func() {}) })
	session := awaitKeys(t, c, workerPrefix, 1).Kvs[0].Lease
	terms := make(chan *Term, 4)
	for range 2 {
		background(t, func(ctx context.Context) {
			c.Lead(ctx, "test", func(context.Context) bool { return true }, func(ctx context.Context, term *Term) {
				terms <- term
				<-ctx.Done()
			})
		})
	}
	key := func(group int) message.LeaseKey { return message.LeaseKey{Worker: "w", Group: fmt.Sprint(group)} }
	first := <-terms
	for group := range 2 * maxOps { // That is more than one transaction holds.
		first.Write(key(group), &message.Lease{}, session)
	}
	awaitKeys(t, c, leasePrefix, 2*maxOps)
	if len(terms) > 0 {
		t.Fatal("two coordinators lead")
	}
	_, err := c.etcd.Delete(t.Context(), c.root+leaderKey)
	must(t, err)
	second := <-terms
	first.Write(key(0), nil, 0)
	if isLeading, err := first.commitSome(t.Context()); isLeading || err != nil {
		t.Errorf("the old leader's write gave %v, %v", isLeading, err)
	}
	awaitKeys(t, c, leasePrefix, 2*maxOps)
	second.Write(key(1), nil, 0)
	awaitKeys(t, c, leasePrefix, 2*maxOps-1)
	stopWorker()
	awaitKeys(t, c, leasePrefix, 0)
}

func TestAPutOnAnEndedSessionHoldsNoOtherBack(t *testing.T) {
	c := startEtcd(t)
	ended, err := c.etcd.Grant(t.Context(), 600)
	must(t, err)
	live, err := c.etcd.Grant(t.Context(), 600)
	must(t, err)
	_, err = c.etcd.Revoke(t.Context(), ended.ID)
	must(t, err)
	background(t, func(ctx context.Context) {
		c.Lead(ctx, "test", func(context.Context) bool { return true }, func(ctx context.Context, term *Term) {
			term.Write(message.LeaseKey{Worker: "ended", Group: "g"}, &message.Lease{}, int64(ended.ID))
			term.Write(message.LeaseKey{Worker: "live", Group: "g"}, &message.Lease{}, int64(live.ID))
			<-ctx.Done()
		})
	})
	awaitKeys(t, c, leasePrefix+"live/", 1)
}

func TestARegistryMendsWhatARestoreHasChanged(t *testing.T) {
	c := startEtcd(t)
	host := c.ConsumerRegistry("h")
	host.PutGroup("h-new", message.Group{})
	background(t, func(ctx context.Context) { host.Run(ctx, func() {}) })
	awaitKeys(t, c, groupPrefix+"h-new", 1)
	_, err := c.etcd.Txn(t.Context()).Then(clientv3.OpDelete(c.root+groupPrefix+"h-new"), clientv3.OpPut(c.root+groupPrefix+"h-old", "{}")).Commit()
	must(t, err)
	c.distrust()
	awaitKeys(t, c, groupPrefix+"h-new", 1)
	awaitKeys(t, c, groupPrefix+"h-old", 0)
}
