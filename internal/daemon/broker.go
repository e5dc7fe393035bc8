package daemon

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/embedded"
)

// advertised returns the URL of the consumer's own NATS server, or nil if it has none.
func (s settings) advertised() (*url.URL, error) {
	if s.natsListen == "" {
		if s.natsAdvertise != "" {
			return nil, errors.New("--nats-advertise names the server that --nats-listen starts: give both")
		}
		return nil, nil
	}
	_, port, err := net.SplitHostPort(s.natsListen)
	if number, _ := strconv.ParseUint(port, 10, 64); err != nil || number < 1 || number > 65535 {
		return nil, fmt.Errorf("--nats-listen is %q: give HOST:PORT, such as 0.0.0.0:4223", s.natsListen)
	}
	address := cmp.Or(s.natsAdvertise, s.natsListen)
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.User != nil || u.Scheme != "nats" && u.Scheme != "tls" || strings.Contains(u.Host, ","):
		return nil, errors.New("--nats-advertise is kept in etcd and must be nats://host:port, with no credentials: workers use their own")
	case u.Hostname() == "" || net.ParseIP(u.Hostname()).IsUnspecified():
		return nil, fmt.Errorf("workers cannot dial %s: give this host's address as --nats-advertise", u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}, nil
}

// startBroker starts a server that asks of workers what the pool's server asked of this process.
func (p *process) startBroker(pool *servers, host string) (*embedded.Broker, error) {
	opts := embedded.BrokerOptions{Listen: p.natsListen, User: p.nats.user, Password: p.nats.password, Token: p.nats.token, Key: pool.natsKey}
	if pool.nats.TLSRequired() || pool.natsTLS != nil || strings.HasPrefix(p.natsAdvertise, "tls://") {
		if p.nats.cert == "" {
			return nil, fmt.Errorf("workers expect TLS: give --nats-cert and --nats-key of a certificate for %s", host)
		}
		if err := p.nats.vouchedFor(host, pool.natsTLS.RootCAs); err != nil {
			return nil, fmt.Errorf("workers would refuse %s: %w: use a server certificate for the host of --nats-advertise", p.nats.cert, err)
		}
		opts.TLS = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.nats.certificate() },
		}
		if pool.natsChecksClient.Load() {
			opts.TLS.ClientAuth, opts.TLS.ClientCAs = tls.RequireAndVerifyClientCert, pool.natsTLS.RootCAs
		}
	}
	return embedded.StartBroker(opts)
}

// vouchedFor checks the certificate as a client of host would.
func (a access) vouchedFor(host string, authorities *x509.CertPool) error {
	pair, err := a.certificate()
	if err != nil {
		return err
	}
	between := x509.NewCertPool()
	for _, encoded := range pair.Certificate[1:] {
		cert, err := x509.ParseCertificate(encoded)
		if err != nil {
			return err
		}
		between.AddCert(cert)
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: authorities, Intermediates: between})
	return err
}
