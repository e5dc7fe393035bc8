// Package embedded runs a whole pool in one process that opens no TCP port.
//
// Call [Start], open feeds on the system's Consumer or serve that on a socket, and
// call [System.Close]. etcd and NATS are the real servers, and the roles are the
// daemons' own code, so what works here works on a cluster.
package embedded

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/base/memory"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/coordinator"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// Options configures a System. The zero value works.
type Options struct {
	// Store reads manifests and audio. Nil reads anywhere.
	Store *storage.Store
	// CacheDir holds catalogs. Empty is the user's cache.
	CacheDir string
	// CPUs lets the worker share the cores with other makers in this process. Nil gives it all.
	CPUs *maker.CPUs
	// Python names the interpreter for jobs' functions. Empty is [runner.UsersInterpreter].
	Python string
	// Log is silent when nil.
	Log hclog.Logger
	// ThroughBroker sends payloads through NATS, as between processes.
	ThroughBroker bool
}

// System is etcd, NATS, a coordinator, a worker and a consumer.
type System struct {
	Consumer *consumer.Consumer

	// stops has a function for each part that has started, in that order. Close calls them backwards, once.
	stops []func()
	once  sync.Once
}

// Start brings the system up. ctx bounds only the start; Close ends it.
func Start(ctx context.Context, opts Options) (*System, error) {
	s := &System{}
	if err := s.start(ctx, opts); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *System) start(ctx context.Context, opts Options) error {
	log, store := cmp.Or(opts.Log, hclog.NewNullLogger()), cmp.Or(opts.Store, storage.Unrestricted())
	go audio.FFmpegVersion() // The worker needs the answer, which comes while the servers start.
	planMemory, err := coordinator.ParsePlanMemory(os.Getenv("SPEECHFEED_PLAN_MEMORY"))
	if err != nil {
		return err
	}
	bus, err := s.startNATS(ctx, log)
	if err != nil {
		return fmt.Errorf("starting the embedded NATS server: %w", err)
	}
	etcd, err := s.startEtcd(ctx, log)
	if err != nil {
		return fmt.Errorf("starting the embedded etcd: %w", err)
	}
	python := runner.NewPool(cmp.Or(opts.Python, runner.UsersInterpreter()))
	s.stops = append(s.stops, python.Close)
	var shortcut *transport.Shortcut
	if !opts.ThroughBroker {
		shortcut = &transport.Shortcut{}
	}
	s.run(func(ctx context.Context) {
		coordinator.Run(ctx, coordinator.Options{Etcd: etcd, Bus: bus, Store: store, CacheDir: opts.CacheDir, Python: python, PlanMemory: planMemory, Log: log})
	})
	s.run(func(ctx context.Context) {
		worker.Run(ctx, worker.Options{
			Etcd: etcd, Bus: bus, Store: store, CPUs: opts.CPUs, Python: python, Log: log, Shortcut: shortcut, FFmpeg: audio.FFmpegVersion(),
			Memory: memory.Fit(worker.DefaultMemory),
		})
	})
	s.Consumer = consumer.Start(consumer.Options{Etcd: etcd, Bus: bus, Dialer: bus.Dialer, Log: log, Shortcut: shortcut, Prefetch: memory.Fit(consumer.DefaultPrefetch)})
	s.stops = append(s.stops, s.Consumer.Close)
	return nil
}

// run starts a role, which Close cancels and waits for.
func (s *System) run(role func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { role(ctx) })
	s.stops = append(s.stops, func() {
		cancel()
		running.Wait()
	})
}

// Close stops every part and removes the temporary folder.
func (s *System) Close() {
	s.once.Do(func() {
		for _, stop := range slices.Backward(s.stops) {
			stop()
		}
	})
}
