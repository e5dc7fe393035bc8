package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/health"
	"github.com/speechfeed/speechfeed/internal/control/lease"
)

// Servers are a daemon's connections.
type Servers struct {
	Etcd *lease.Client
	Bus  *control.Bus
}

// Connect reaches etcd and NATS, or says in one line why it cannot.
func (p *Process) Connect(ctx context.Context) (*Servers, error) {
	servers := &Servers{}
	etcdTLS, err := p.etcd.clientTLS()
	if err != nil {
		return nil, err
	}
	dialer, err := p.nats.dialer()
	if err != nil {
		return nil, err
	}
	etcdCtx, cancel := context.WithTimeout(ctx, p.connectTimeout)
	defer cancel()
	target := lease.Target{Pool: p.pool, Endpoints: p.etcd.urls, TLS: etcdTLS, User: p.etcd.user, Password: p.etcd.password}
	servers.Etcd, err = lease.Dial(etcdCtx, target, p.Log)
	if err != nil {
		return nil, p.connectError("etcd", p.etcd, err)
	}
	natsCtx, cancel := context.WithTimeout(ctx, p.connectTimeout)
	defer cancel()
	servers.Bus, err = dialer.Connect(natsCtx, p.pool, p.Log)
	if err != nil {
		servers.Etcd.Close()
		return nil, p.connectError("NATS", p.nats, err)
	}
	p.Metrics.WatchNATS(servers.Bus.Conn)
	return servers, nil
}

func (a serverAccess) dialer() (control.Dialer, error) {
	options := []nats.Option{nats.UserInfo(a.user, a.password), nats.Token(a.token)}
	config, err := a.clientTLS()
	if err != nil {
		return control.Dialer{}, err
	}
	if config != nil {
		options = append(options, nats.Secure(config))
	}
	if a.creds != "" {
		_, _, err = a.credentials()
		options = append(options, nats.UserJWT(a.userJWT, a.sign))
	}
	return control.Dialer{URL: strings.Join(a.urls, ","), Options: options}, err
}

func (p *Process) connectError(server string, a serverAccess, cause error) error {
	urls := strings.Join(a.urls, ",")
	switch {
	case errors.Is(cause, health.ErrCredentials) && a.flag == "etcd":
		return fmt.Errorf("etcd at %s: %w: give --etcd-user and --etcd-password of a user who may read and write under /speechfeed/", urls, cause)
	case errors.Is(cause, health.ErrCredentials):
		return fmt.Errorf("NATS at %s: %w: check --nats-user and --nats-password, --nats-token or --nats-creds", urls, cause)
	case errors.Is(cause, health.ErrHandshake):
		return fmt.Errorf("%s at %s: %w: check --%s-ca, --%[4]s-cert and --%[4]s-key", server, urls, cause, a.flag)
	}
	return fmt.Errorf("cannot reach %s at %s within %v (%w): start it, or correct --%s", server, urls, p.connectTimeout, cause, a.flag)
}

// Close drops both connections.
func (s *Servers) Close() {
	s.Bus.Conn.Close()
	s.Etcd.Close()
}
