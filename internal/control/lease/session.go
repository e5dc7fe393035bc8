package lease

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// keep calls use with one session after another until ctx ends. A session is a lease of etcd's own. use's
// context ends with ctx, or when etcd says that the session has expired. An etcd that is merely unreachable
// ends nothing: after a restart it renews all sessions. When use returns, the session's keys are removed.
func (c *Client) keep(ctx context.Context, ttl time.Duration, use func(context.Context, clientv3.LeaseID)) {
	for ctx.Err() == nil {
		var granted *clientv3.LeaseGrantResponse
		err := c.write(ctx, func(ctx context.Context) (err error) {
			granted, err = c.etcd.Grant(ctx, int64(ttl/time.Second))
			c.noteAnswer(ctx, err)
			return err
		})
		if err != nil {
			return
		}
		alive, end := context.WithCancel(ctx)
		go func() {
			defer end()
			c.renew(alive, granted.ID, ttl)
		}()
		use(alive, granted.ID)
		end()
		revoking, cancel := context.WithTimeout(context.Background(), time.Second)
		_, _ = c.etcd.Revoke(revoking, granted.ID) // Otherwise it expires.
		cancel()
	}
}

// renew keeps a session alive, and returns when ctx ends or the session has expired.
func (c *Client) renew(ctx context.Context, session clientv3.LeaseID, ttl time.Duration) {
	var revision int64
	for failures := 0; ; failures++ {
		attempt, cancel := withCallLimit(ctx, ttl/4)
		reply, err := c.etcd.KeepAliveOnce(attempt, session)
		if err == nil || failures > 0 { // One late answer says no more than that this host is busy.
			c.noteAnswer(attempt, err)
		}
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			c.log.Warn("the etcd lease has expired; taking a new one")
			return
		case err != nil:
			retries.Sleep(ctx, min(failures, 2)) // A longer pause could cost the session.
			continue
		case reply.Revision < revision:
			c.log.Info("etcd is at an earlier revision than before, as after a restore; reading its keys again")
			c.distrust()
		}
		revision, failures = reply.Revision, -1
		select {
		case <-ctx.Done():
		case <-time.After(ttl / 4):
		}
	}
}

// noteAnswer takes the outcome of a call for a sign of whether etcd is there.
func (c *Client) noteAnswer(call context.Context, err error) {
	if errors.Is(call.Err(), context.Canceled) {
		return
	}
	isAway := err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) && !errors.Is(err, rpctypes.ErrNoSpace)
	switch wasAway := c.unreachable.Swap(isAway); {
	case isAway && !wasAway:
		c.log.Warn("etcd does not answer; waiting for it", "error", err)
	case wasAway && !isAway:
		c.log.Info("etcd answers again")
	}
}
