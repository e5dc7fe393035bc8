// Package embedded runs a whole pool in one process that opens no TCP port.
package embedded

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// Options configures a System. The zero value works.
type Options struct {
	// Store reads manifests and audio. Nil reads anywhere.
	Store *storage.Store
	// CacheDir holds catalogs. Empty is the user's cache.
	CacheDir string
	// Log is silent when nil.
	Log hclog.Logger
	// ThroughBroker sends payloads through NATS, as between processes.
	ThroughBroker bool
}

// System is etcd, NATS, a coordinator, a worker and a consumer.
type System struct {
	Consumer *consumer.Consumer
}

// Start brings the system up. ctx bounds only the start; Close ends it.
func Start(ctx context.Context, opts Options) (*System, error) {
	return nil, errors.ErrUnsupported
}

// Close stops every part and removes the temporary folder.
func (s *System) Close() {}
