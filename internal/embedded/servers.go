package embedded

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/lease"
)

// No role can die alone here, so leases and pings may be rare.
const (
	leaseTTL     = 10 * time.Minute
	pingInterval = 10 * time.Minute
)

func init() {
	// etcd allocates two log segments at once, and 128 MB may not fit in a container's /tmp.
	wal.SegmentSizeBytes = 2 << 20
}

func (s *System) startNATS() (control.Dialer, error) {
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true})
	if err != nil {
		return control.Dialer{}, err
	}
	broker.Start()
	s.stops = append(s.stops, broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		return control.Dialer{}, errors.New("it was not ready after a minute")
	}
	return control.Dialer{Options: []nats.Option{nats.InProcessServer(broker), nats.PingInterval(pingInterval)}}, nil
}

func (s *System) startEtcd(ctx context.Context, log hclog.Logger) (*lease.Client, error) {
	dir, err := os.MkdirTemp("", "speechfeed-etcd-")
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, func() {
		if err := os.RemoveAll(dir); err != nil {
			log.Warn("a temporary folder is left behind", "error", err)
		}
	})
	etcd, err := embed.StartEtcd(etcdConfig(dir))
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, etcd.Close)
	select {
	case <-etcd.Server.ReadyNotify():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	client := lease.New(v3client.New(etcd.Server), leaseTTL, log)
	s.stops = append(s.stops, client.Close)
	return client, nil
}

func etcdConfig(dir string) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.UnsafeNoFsync = true // Nothing in it outlives the process.
	// The start waits one to six ticks for an election, and each tick wakes the idle process.
	cfg.TickMs, cfg.ElectionMs = 20, 100
	cfg.BackendBatchInterval = time.Second
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 100
	return cfg
}
