// Package broker runs a consumer's own NATS server, so that its batches need not pass through the pool's.
//
// [Start] returns a [Broker]. Workers connect with its Access, and the consumer with its Dialer.
package broker

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
)

// handshakeSeconds is generous, since hundreds of workers may connect at once.
const handshakeSeconds = 10

// Options configures a [Broker].
type Options struct {
	// Listen is HOST:PORT, and URL is where workers reach that.
	Listen, URL string
	TLS         bool
}

// Broker is a NATS server, on a TCP port, for the batches of one consumer. It makes
// its own token and certificate, which workers learn from etcd, and which end with it.
type Broker struct {
	// Access is what a worker needs to connect.
	Access message.Broker

	server *server.Server
}

// Start returns once the broker takes connections.
func Start(opts Options) (*Broker, error) {
	// The server would only log why it cannot listen.
	trial, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return nil, err
	}
	address := trial.Addr().(*net.TCPAddr)
	if err := trial.Close(); err != nil {
		return nil, err
	}
	b := &Broker{Access: message.Broker{URL: opts.URL, Token: rand.Text()}}
	host, _, _ := net.SplitHostPort(opts.Listen)
	config := &server.Options{
		Host: cmp.Or(host, "0.0.0.0"), Port: address.Port, NoSigs: true, NoLog: true, NoSystemAccount: true,
		TLSTimeout: handshakeSeconds, AuthTimeout: handshakeSeconds, Authorization: b.Access.Token,
	}
	if opts.TLS {
		certificate, err := selfSigned()
		if err != nil {
			return nil, err
		}
		config.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}}
		b.Access.Certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
	}
	b.server, err = server.NewServer(config)
	if err != nil {
		return nil, err
	}
	b.server.Start()
	if !b.server.ReadyForConnections(time.Minute) {
		b.Close()
		return nil, errors.New("the server was not ready after a minute")
	}
	return b, nil
}

// selfSigned returns a certificate that holds on any clock. Its key never leaves the process.
func selfSigned() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		DNSNames: []string{control.BrokerName}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: private}, err
}

// Dialer returns one that reaches the broker within this process.
func (b *Broker) Dialer() control.Dialer {
	return control.Dialer{Options: []nats.Option{nats.InProcessServer(b.server), nats.Token(b.Access.Token)}}
}

// Close drops all connections.
func (b *Broker) Close() { b.server.Shutdown() }
