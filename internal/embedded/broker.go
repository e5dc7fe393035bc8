package embedded

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/speechfeed/speechfeed/internal/control"
)

// handshakeSeconds is generous, since hundreds of workers may connect at once.
const handshakeSeconds = 10

// BrokerOptions configures a [Broker]. It takes at most one kind of credentials.
type BrokerOptions struct {
	// Listen is HOST:PORT.
	Listen         string
	TLS            *tls.Config
	User, Password string
	Token          string
	// Key admits the holders of a credentials file with the same seed.
	Key nkeys.KeyPair
}

// Broker is a NATS server, on a TCP port, for the batches of one consumer.
type Broker struct{ server *server.Server }

// StartBroker returns once the broker takes connections.
func StartBroker(opts BrokerOptions) (*Broker, error) {
	// The server would only log why it cannot listen.
	trial, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return nil, err
	}
	address := trial.Addr().(*net.TCPAddr)
	if err := trial.Close(); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(opts.Listen)
	config := &server.Options{
		Host: cmp.Or(host, "0.0.0.0"), Port: address.Port, NoSigs: true, NoLog: true, NoSystemAccount: true,
		TLSConfig: opts.TLS, TLSTimeout: handshakeSeconds, AuthTimeout: handshakeSeconds,
		Username: opts.User, Password: opts.Password, Authorization: opts.Token,
	}
	if opts.Key != nil {
		config.AlwaysEnableNonce, config.CustomClientAuthentication = true, keyHolders{opts.Key}
	}
	s, err := server.NewServer(config)
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		s.Shutdown()
		return nil, errors.New("the server was not ready after a minute")
	}
	return &Broker{s}, nil
}

// Dialer returns one that reaches the broker within this process, whatever URL
// it is given, with the credentials of the pool's dialer.
func (b *Broker) Dialer(pool control.Dialer) control.Dialer {
	return control.Dialer{Options: append(slices.Clone(pool.Options), nats.InProcessServer(b.server), func(o *nats.Options) error {
		o.Servers, o.Secure, o.TLSConfig = nil, false, nil
		return nil
	})}
}

// Close drops all connections.
func (b *Broker) Close() { b.server.Shutdown() }

// keyHolders stands in for the operator's accounts, which only the pool's server knows.
type keyHolders struct{ key nkeys.KeyPair }

func (k keyHolders) Check(client server.ClientAuthentication) bool {
	signature, err := base64.RawURLEncoding.DecodeString(client.GetOpts().Sig)
	return err == nil && len(client.GetNonce()) > 0 && k.key.Verify(client.GetNonce(), signature) == nil
}
