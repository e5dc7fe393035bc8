package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/coordinator"
	"github.com/speechfeed/speechfeed/internal/socket"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker"
)

// drainLimit matters only while no coordinator leads; otherwise ranges move at once.
const drainLimit = 3 * time.Second

// The three daemons.
var (
	Coordinator = Role{
		"coordinator", "Plans epochs and leases their steps to workers. One coordinator leads; others stand by.",
		[]string{"allow", "cache"}, runCoordinator,
	}
	Worker = Role{
		"worker", "Makes the batches of the steps that are leased to it, on all its cores.",
		[]string{"allow"}, runWorker,
	}
	Consumer = Role{
		"consumer", "Hands batches to the trainers on this host, in order, over a Unix socket.",
		[]string{"socket"}, runConsumer,
	}
)

func withData(ctx context.Context, s settings, log hclog.Logger, run func(*storage.Store, *servers)) error {
	store, err := storage.Open(s.allow)
	if err != nil {
		return fmt.Errorf("--allow: %w", err)
	}
	servers, err := connect(ctx, s, log)
	if err != nil {
		return err
	}
	defer servers.close()
	run(store, servers)
	return nil
}

func runCoordinator(ctx context.Context, s settings, log hclog.Logger) error {
	return withData(ctx, s, log, func(store *storage.Store, to *servers) {
		coordinator.Run(ctx, coordinator.Options{Etcd: to.etcd, NATS: to.nats, Store: store, CacheDir: s.cache, Log: log})
	})
}

func runWorker(ctx context.Context, s settings, log hclog.Logger) error {
	return withData(ctx, s, log, func(store *storage.Store, to *servers) {
		worker.Run(ctx, worker.Options{Etcd: to.etcd, NATS: to.nats, Dialer: to.dialer, Store: store, Log: log, Drain: drainLimit})
	})
}

func runConsumer(ctx context.Context, s settings, log hclog.Logger) error {
	to, err := connect(ctx, s, log)
	if err != nil {
		return err
	}
	defer to.close()
	listener, err := socket.Listen(s.socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	c := consumer.Start(consumer.Options{Etcd: to.etcd, NATS: to.nats, Dialer: to.dialer, Log: log})
	defer c.Close()
	log.Info("listening", "socket", s.socket)
	return socket.Serve(ctx, listener, c, log)
}
