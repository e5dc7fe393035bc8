package embedded

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/lease"
)

const poolName = "local"

// No role can die alone here, so pings may be rare, and a lease must outlast the longest suspension of the process.
const (
	leaseTTL     = 365 * 24 * time.Hour
	pingInterval = 10 * time.Minute
)

// shrinkEtcd is needed because etcd allocates 128 MB of log, which may not fit in a container's /tmp, and maps 10 GiB,
// which a limit on address space forbids. The sizes hold for every etcd in the process, so a program that starts no
// system keeps its own. They are written only once, since running servers read them.
var shrinkEtcd = sync.OnceFunc(func() { wal.SegmentSizeBytes, backend.InitialMmapSize = 2<<20, 16<<20 })

func (s *System) startNATS(ctx context.Context, log hclog.Logger) (*control.Bus, error) {
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true})
	if err != nil {
		return nil, err
	}
	broker.Start()
	s.stops = append(s.stops, broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		return nil, errors.New("it was not ready after a minute")
	}
	bus, err := control.Dialer{Options: []nats.Option{nats.InProcessServer(broker), nats.PingInterval(pingInterval)}}.Connect(ctx, poolName, log)
	if err == nil {
		s.stops = append(s.stops, bus.Conn.Close)
	}
	return bus, err
}

func (s *System) startEtcd(ctx context.Context, log hclog.Logger) (*lease.Client, error) {
	folder, err := newDataFolder()
	if err != nil {
		return nil, folderError(err)
	}
	s.stops = append(s.stops, func() {
		if err := folder.remove(); err != nil {
			log.Warn("a temporary folder is left behind", "error", err)
		}
	})
	shrinkEtcd()
	failures := newEtcdFailures()
	etcd, err := startOrFail(ctx, etcdConfig(folder.path, zap.New(failures)), failures.whileStarting)
	if err != nil {
		return nil, err
	}
	failures.started.Store(true)
	s.stops = append(s.stops, etcd.Close)
	client := lease.New(v3client.New(etcd.Server), poolName, leaseTTL, log)
	s.stops = append(s.stops, client.Close)
	return client, nil
}

// startOrFail returns an etcd that is ready. It starts it in another goroutine, which stops for good if etcd fails.
func startOrFail(ctx context.Context, cfg *embed.Config, fatal <-chan error) (*embed.Etcd, error) {
	ready, failed := make(chan *embed.Etcd), make(chan error, 1)
	go func() {
		etcd, err := embed.StartEtcd(cfg)
		if err != nil {
			failed <- folderError(err)
			return
		}
		if err := elect(ctx, etcd.Server); err != nil {
			etcd.Close()
			failed <- err
			return
		}
		ready <- etcd
	}()
	select {
	case etcd := <-ready:
		return etcd, nil
	case err := <-failed:
		return nil, err
	case err := <-fatal:
		return nil, err
	}
}

// elect tells the only member to campaign now instead of after some ticks. It
// ignores that until it has applied its own membership, hence the loop.
func elect(ctx context.Context, member *etcdserver.EtcdServer) error {
	id := uint64(member.MemberID())
	for {
		if member.Lead() != id {
			if err := member.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id}); err != nil {
				return err
			}
		}
		select {
		case <-member.ReadyNotify():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func etcdConfig(dir string, log *zap.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log)
	cfg.UnsafeNoFsync = true               // Nothing in it outlives the process.
	cfg.TickMs, cfg.ElectionMs = 500, 2500 // Each tick wakes the idle process.
	cfg.BackendBatchInterval = time.Second
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 100
	return cfg
}
