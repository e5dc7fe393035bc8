// Package workerd is the worker as a daemon. Its main function calls Role.Main.
package workerd

import (
	"context"
	"fmt"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/base/memory"
	"github.com/speechfeed/speechfeed/internal/daemon"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker"
)

// drainLimit matters only while no coordinator leads; otherwise lanes move at once.
const drainLimit = 3 * time.Second

// Role is the worker's command line.
var Role = daemon.Role{
	Name: "worker", Summary: "Makes the batches of the steps that are leased to it, on all its cores.",
	Settings: []string{"allow", "disk-cache", "disk-cache-size", "python"}, Serve: serve,
}

func serve(ctx context.Context, p *daemon.Process) error {
	store, err := storage.Open(p.Allow)
	if err != nil {
		return fmt.Errorf("--allow: %w", err)
	}
	if err := store.UseDiskCache(p.DiskCache, p.DiskCacheSize); err != nil {
		return err
	}
	store.OfferCacheFolder(p.Cache) // A config file that the roles share may name it.
	store.AllowUnpacked(p.Cache)
	store.WarnTo(p.Log)
	python := runner.NewPool(p.Python)
	defer python.Close()
	fingerprint, err := python.Fingerprint(ctx)
	if err != nil {
		return err
	}
	servers, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	defer servers.Close()
	store.ReadUnpackedWith(worker.CopiesFromLeader(servers.Bus))
	p.MarkReady(servers)
	worker.Run(ctx, worker.Options{
		Etcd: servers.Etcd, Bus: servers.Bus, Store: store, Log: p.Log, Drain: drainLimit, Memory: memory.Fit(worker.DefaultMemory),
		Python: python, PythonFingerprint: fingerprint, FFmpeg: audio.FFmpegVersion(), Expose: p.Metrics.WatchWorker,
	})
	return nil
}
