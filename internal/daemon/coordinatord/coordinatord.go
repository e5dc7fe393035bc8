// Package coordinatord is the coordinator as a daemon. Its main function calls Role.Main.
package coordinatord

import (
	"context"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/coordinator"
	"github.com/speechfeed/speechfeed/internal/daemon"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// Role is the coordinator's command line.
var Role = daemon.Role{
	Name: "coordinator", Summary: "Plans epochs and leases their steps to workers. One coordinator leads; others stand by.",
	Settings: []string{"allow", "cache", "plan-memory", "python"}, Serve: serve,
}

func serve(ctx context.Context, p *daemon.Process) error {
	planMemory, err := coordinator.ParsePlanMemory(p.PlanMemory)
	if err != nil {
		return err
	}
	store, err := storage.Open(p.Allow)
	if err != nil {
		return fmt.Errorf("--allow: %w", err)
	}
	store.AllowUnpacked(p.Cache)
	store.WarnTo(p.Log)
	python := runner.NewPool(p.Python)
	fingerprint, err := python.Fingerprint(ctx)
	if err != nil {
		return err
	}
	servers, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	defer servers.Close()
	p.MarkReady(servers)
	coordinator.Run(ctx, coordinator.Options{
		Etcd: servers.Etcd, Bus: servers.Bus, PlanMemory: planMemory, Store: store, CacheDir: p.Cache,
		Python: python, PythonFingerprint: fingerprint, Log: p.Log, Expose: p.Metrics.WatchCoordinator,
	})
	return nil
}
