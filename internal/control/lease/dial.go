package lease

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/speechfeed/speechfeed/internal/control/health"
)

// anyKey is read where only the fact of an answer counts.
const anyKey = "/speechfeed/"

// Target says where etcd is and how to get in. Pool and Endpoints are required.
type Target struct {
	Pool           string
	Endpoints      []string
	TLS            *tls.Config
	User, Password string
}

// Dial connects to etcd, and fails if it has not answered when ctx ends.
func Dial(ctx context.Context, to Target, log hclog.Logger) (*Client, error) {
	config := clientv3.Config{
		Endpoints: to.Endpoints, TLS: to.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second, // gRPC's least
		DialKeepAliveTimeout: callTimeout,
		// By default gRPC sleeps up to two minutes between attempts.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retries.First, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: callTimeout,
		})},
	}
	etcd, err := connect(ctx, config)
	if err == nil && to.User != "" {
		_ = etcd.Close()
		config.Username, config.Password = to.User, to.Password
		etcd, err = logIn(ctx, config)
	}
	if err != nil {
		return nil, err
	}
	c := New(etcd, to.Pool, DefaultTTL, log)
	if err := retryUnlessRefused(ctx, c.tryWriting); err != nil {
		c.Close()
		return nil, err
	}
	go c.distrustAfterOutages()
	return c, nil
}

// distrustAfterOutages runs until the client is closed. Whatever answers after a lost connection may have been restored.
func (c *Client) distrustAfterOutages() {
	conn := c.etcd.ActiveConnection()
	for state := conn.GetState(); conn.WaitForStateChange(c.etcd.Ctx(), state); state = conn.GetState() {
		if state == connectivity.Ready {
			c.distrust()
		}
	}
}

// connect waits for a connection. It calls gRPC directly, because etcd's client
// reports every failure to connect as a timeout.
func connect(ctx context.Context, config clientv3.Config) (*clientv3.Client, error) {
	etcd, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	keys := etcdserverpb.NewKVClient(etcd.ActiveConnection())
	err = retryUnlessRefused(ctx, func(ctx context.Context) error {
		_, err := keys.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(anyKey)})
		switch s := status.Convert(err); {
		case s.Code() == codes.DeadlineExceeded || s.Code() == codes.Canceled:
			return context.DeadlineExceeded
		case s.Code() != codes.Unavailable:
			return nil
		case strings.Contains(s.Message(), "tls: "): // gRPC keeps only the text.
			_, cause, _ := strings.Cut(strings.TrimSuffix(s.Message(), `"`), "tls: ")
			return fmt.Errorf("%w: %s", health.ErrHandshake, cause)
		default:
			return errors.New(s.Message())
		}
	})
	if err != nil {
		_ = etcd.Close()
		return nil, err
	}
	return etcd, nil
}

// logIn returns a client whose token stays valid. etcd's own would have the
// password checked for each stream, so for each renewal of a lease, and would
// add watches to a stream whose token has expired.
func logIn(ctx context.Context, config clientv3.Config) (etcd *clientv3.Client, err error) {
	config.DialTimeout = 5 * callTimeout // A password's hash is slow to check.
	config.DialOptions = append(config.DialOptions, grpc.WithStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			_, _ = etcd.Get(ctx, anyKey, clientv3.WithSerializable()) // It replaces a token that has expired.
			return open(ctx, desc, conn, method, opts...)
		}))
	err = retryUnlessRefused(ctx, func(context.Context) (err error) {
		etcd, err = clientv3.New(config)
		return err
	})
	if err != nil {
		return nil, err
	}
	etcd.Watcher = separateStreams{etcd.Watcher}
	return etcd, nil
}

// separateStreams relies on watches sharing a stream only if their metadata is equal.
type separateStreams struct{ clientv3.Watcher }

func (s separateStreams) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	return s.Watcher.Watch(metadata.AppendToOutgoingContext(ctx, "speechfeed-watch", NewID()), key, opts...)
}

// tryWriting deletes a key that never exists, so that a user who may only read is told at the start.
func (c *Client) tryWriting(ctx context.Context) error {
	_, err := c.etcd.Txn(ctx).Then(clientv3.OpGet(c.root, clientv3.WithPrefix(), clientv3.WithCountOnly()), clientv3.OpDelete(c.root+"probe")).Commit()
	return err
}

// retryUnlessRefused is retry, but ends at a refusal, and prefers any other error to a timeout.
func retryUnlessRefused(ctx context.Context, call func(context.Context) error) (last error) {
	_ = retry(ctx, func(ctx context.Context) error {
		err := call(ctx)
		for _, denial := range []error{rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty, rpctypes.ErrPermissionDenied} {
			if errors.Is(err, denial) {
				err = fmt.Errorf("%w: %w", health.ErrCredentials, err)
			}
		}
		if last == nil || !errors.Is(err, context.DeadlineExceeded) {
			last = err
		}
		if health.IsRefusal(err) {
			return nil
		}
		return err
	})
	return last
}

// Ping fails unless etcd, with a quorum, answers before ctx ends.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.etcd.Get(ctx, c.root+leaderKey)
	return err
}
