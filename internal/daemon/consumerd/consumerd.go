// Package consumerd is the consumer as a daemon. Its main function calls Role.Main.
package consumerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"runtime"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/memory"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/daemon"
	"github.com/speechfeed/speechfeed/internal/daemon/broker"
)

// Role is the consumer's command line.
var Role = daemon.Role{
	Name: "consumer", Summary: "Hands batches to the trainers on this host, in order, over a Unix socket.",
	Settings: []string{"socket", "socket-group", "nats-listen", "nats-advertise"}, Serve: serve,
}

// ballastBytes spaces the garbage collections out. Every chunk from NATS is garbage at once, and
// batches lie in shared memory, so the heap alone is so small that it would be collected for each batch.
const ballastBytes = 32 << 20

func serve(ctx context.Context, p *daemon.Process) error {
	defer runtime.KeepAlive(make([]byte, ballastBytes)) // Its pages are never touched, and so take no memory.
	advertised, err := advertisedURL(p.Settings)
	if err != nil {
		return err
	}
	servers, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	defer servers.Close()
	opts := consumer.Options{Etcd: servers.Etcd, Bus: servers.Bus, Dialer: servers.Bus.Dialer, Log: p.Log, Prefetch: memory.Fit(consumer.DefaultPrefetch)}
	if advertised != nil {
		// The consumer's own server has TLS wherever the pool's has it.
		secure := servers.Bus.Conn.TLSRequired() || servers.Bus.Conn.Opts.Secure || advertised.Scheme == "tls"
		own, err := broker.Start(broker.Options{Listen: p.NATSListen, URL: advertised.String(), TLS: secure})
		if err != nil {
			return fmt.Errorf("--nats-listen: %w", err)
		}
		defer own.Close()
		opts.Broker, opts.Dialer = own.Access, own.Dialer()
	}
	listener, err := socket.ListenForGroup(p.Socket, p.SocketGroup)
	if err != nil {
		return err
	}
	defer listener.Close()
	c := consumer.Start(opts)
	defer c.Close()
	p.Metrics.WatchConsumer(c.Sample)
	p.MarkReady(servers)
	p.Log.Info("listening", "socket", p.Socket)
	return socket.Serve(ctx, listener, c, p.Log)
}

// advertisedURL returns the URL of the consumer's own NATS server, or nil if it has none.
func advertisedURL(s daemon.Settings) (*url.URL, error) {
	if s.NATSListen == "" {
		if s.NATSAdvertise != "" {
			return nil, errors.New("--nats-advertise names the server that --nats-listen starts: give both")
		}
		return nil, nil
	}
	_, port, err := net.SplitHostPort(s.NATSListen)
	if number, _ := strconv.ParseUint(port, 10, 64); err != nil || number < 1 || number > 65535 {
		return nil, fmt.Errorf("--nats-listen is %q: give HOST:PORT, such as 0.0.0.0:4223", s.NATSListen)
	}
	address := cmp.Or(s.NATSAdvertise, s.NATSListen)
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.User != nil || u.Scheme != "nats" && u.Scheme != "tls" || strings.Contains(u.Host, ","):
		return nil, errors.New("--nats-advertise must be nats://host:port, with no credentials: the server makes its own")
	case u.Hostname() == "" || net.ParseIP(u.Hostname()).IsUnspecified():
		return nil, fmt.Errorf("workers cannot dial %s: give this host's address as --nats-advertise", u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}, nil
}
