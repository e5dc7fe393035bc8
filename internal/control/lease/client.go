// Package lease keeps a pool's control state in etcd, and is etcd's only client. The keys lie under /speechfeed/v2/<pool>/:
//
//	leader                   the coordinator that leads
//	workers/<id>             a [message.Worker]
//	groups/<id>              a [message.Group], whose id starts with that of its consumer
//	leases/<worker>/<group>  a [message.Lease]
//	agreements/<topic>       the first value that a rank proposed
//
// Every key lies on a session, a lease on that of its worker, so a dead process leaves
// nothing behind. Only the leader writes leases, and a deposed leader's writes
// fail. Calls that take a context wait out an outage until it ends.
//
// A daemon gets a [Client] from [Dial]. A worker or a consumer keeps its keys with a
// [Registry], and a coordinator calls [Client.Lead] for a [Term].
package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
	"github.com/speechfeed/speechfeed/internal/control/health"
)

const (
	leaderKey       = "leader"
	workerPrefix    = "workers/"
	groupPrefix     = "groups/"
	leasePrefix     = "leases/"
	agreementPrefix = "agreements/"

	// DefaultTTL outlasts an election within etcd. A dead worker loses its lanes sooner.
	DefaultTTL = 5 * time.Second

	callTimeout = 2 * time.Second
	// maxOps is etcd's default limit on one transaction.
	maxOps = 128
)

var retries = backoff.Policy{First: 100 * time.Millisecond, Most: time.Second}

// Client is a connection to one pool's part of etcd. It is safe for concurrent use.
type Client struct {
	etcd *clientv3.Client
	root string
	ttl  time.Duration
	log  hclog.Logger
	// unreachable means that the last renewal of a session failed, and refusals has why etcd takes no writes.
	unreachable atomic.Bool
	refusals    health.Monitor
	// trusted ends when etcd may have gone back to an older state. mu guards it and endTrust.
	mu       sync.Mutex
	trusted  context.Context
	endTrust context.CancelFunc
}

// New takes over an etcd client. Its sessions last ttl, in whole seconds.
func New(etcd *clientv3.Client, pool string, ttl time.Duration, log hclog.Logger) *Client {
	c := &Client{etcd: etcd, root: "/speechfeed/v2/" + pool + "/", ttl: ttl, log: log, refusals: health.Monitor{Log: log}}
	c.trusted, c.endTrust = context.WithCancel(context.Background())
	return c
}

// Close ends the connection.
func (c *Client) Close() { _ = c.etcd.Close() } // It reports only the cancellation that it causes.

// Trouble says why etcd cannot be used, or returns "".
func (c *Client) Trouble() string {
	if c.unreachable.Load() {
		return "etcd is unreachable"
	}
	return c.refusals.Trouble()
}

// NewID returns a random name that is safe in a key and in a subject.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// distrust makes all who follow or keep keys start again from a listing. An etcd that was restored from a copy
// has lost keys without a word, and a watch would wait for a revision that may never come again.
func (c *Client) distrust() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endTrust()
	c.trusted, c.endTrust = context.WithCancel(context.Background())
}

// whileTrusted returns a context that also ends at the next call of distrust.
func (c *Client) whileTrusted(ctx context.Context) (context.Context, context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(c.trusted, cancel)
	return ctx, func() {
		unlink()
		cancel()
	}
}

// withCallLimit returns the context for one call. A member of etcd that is cut off from its peers still
// gets its part of the calls, and this makes it refuse them at once rather than let them time out.
func withCallLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(clientv3.WithRequireLeader(ctx), limit)
}

// retry repeats call until it succeeds or ctx ends, and then returns its last error. A call that timed out gets longer the next time.
func retry(ctx context.Context, call func(context.Context) error) error {
	for failures := 0; ; failures++ {
		attempt, cancel := withCallLimit(ctx, callTimeout+time.Duration(min(failures, 6))*callTimeout/4)
		err := call(attempt)
		cancel()
		if err == nil || !retries.Sleep(ctx, failures) {
			return err
		}
	}
}

// write is retry for a call that changes etcd. It notes a refusal that only an operator can end.
func (c *Client) write(ctx context.Context, call func(context.Context) error) error {
	return retry(ctx, func(ctx context.Context) error {
		err := call(ctx)
		switch {
		case errors.Is(err, rpctypes.ErrNoSpace):
			c.refusals.Note("etcd has reached its space quota and takes no writes: compact and defragment it, "+
				"run `etcdctl alarm disarm`, and start it with --auto-compaction-retention 5m", 3*retries.Most)
		case errors.Is(err, rpctypes.ErrPermissionDenied):
			c.refusals.Note("etcd denies this user a write under "+c.root+": give its role that right", 3*retries.Most)
		}
		return err
	})
}

func encode(record any) string {
	value, err := json.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("lease: a %T does not marshal: %v", record, err))
	}
	return string(value)
}
