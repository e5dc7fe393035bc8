// Package control carries the messages between the daemons over the pool's NATS server.
//
// A daemon has one [Bus]. Each kind of small message has a [Topic] there. Jobs and work orders may not fit
// in one message, so [Bus.ServeJob] and [Bus.ServeOrders] give them out in pages. [Bus.ServeCopies] gives
// workers the unpacked archives of a cache that they do not share.
//
// Any message may be lost. Whoever needs an answer asks again, so a restart of
// NATS or a change of leader needs no handling of its own.
//
// Jobs, work orders and unpacked archives are sealed. All else is readable to every subscriber, and
// holds no password or signature of a URL.
package control

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
	"github.com/speechfeed/speechfeed/internal/control/health"
	"github.com/speechfeed/speechfeed/internal/control/message"
)

// minPayload is the least max_payload of a server that can carry a chunk or a page with its header.
const minPayload = 576 << 10

// Dialer connects to one NATS server, which alone sees its login. Its connections
// reconnect for ever, and drop what is published meanwhile: a stale message is worth nothing.
type Dialer struct {
	// URL names the server, or several of one cluster with commas between them.
	URL string
	// Options add to the defaults, such as credentials or a server in this process.
	Options []nats.Option
}

// Bus is a daemon's connection to its pool's server. It is safe for concurrent use.
type Bus struct {
	Conn *nats.Conn
	// Dialer reaches the same server.
	Dialer Dialer

	pool   string
	faults health.Monitor
	// copyTurns has an element for each range of a copy that is being fetched.
	copyTurns chan struct{}
}

var retries = backoff.Policy{First: 100 * time.Millisecond, Most: 2 * time.Second}

// Connect returns the bus of a pool, which logs its outages. It fails if the server has not answered when ctx ends.
func (d Dialer) Connect(ctx context.Context, pool string, log hclog.Logger) (b *Bus, err error) {
	b = &Bus{Dialer: d, pool: pool, faults: health.Monitor{Log: log}, copyTurns: make(chan struct{}, copiesInFlight)}
	for failures := 0; ; failures++ {
		b.Conn, err = b.Dial(d, nats.RetryOnFailedConnect(false), nats.NoCallbacksAfterClientClose(),
			nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
				b.faults.Clear() // The server judges all subscriptions anew.
				log.Warn("NATS is gone; waiting for it", "error", err)
			}),
			nats.ReconnectHandler(func(*nats.Conn) { log.Info("NATS is back") }))
		if err == nil {
			if limit := b.Conn.MaxPayload(); limit < minPayload {
				b.Conn.Close()
				return nil, fmt.Errorf("its max_payload is %d bytes: raise it to 1MB, the default", limit)
			}
			return b, nil
		}
		err = classifyRefusal(err)
		if health.IsRefusal(err) || !retries.Sleep(ctx, min(failures, 2)) {
			return nil, err
		}
	}
}

// Dial returns one more connection, whose faults count as the bus's. If the server is down, it starts out reconnecting.
func (b *Bus) Dial(d Dialer, more ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(d.URL, slices.Concat([]nats.Option{
		nats.Name("speechfeed"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectBufSize(-1),
		nats.CustomReconnectDelay(func(attempts int) time.Duration { return retries.Pause(min(attempts-1, 3), rand.Float64()) }),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(3 * time.Second),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(5 * time.Second),
		nats.ErrorHandler(b.noteFault),
	}, d.Options, more)...)
}

func (b *Bus) noteFault(_ *nats.Conn, _ *nats.Subscription, err error) {
	const always, aWhile = 100 * 365 * 24 * time.Hour, 10 * time.Second
	const denial = "NATS denies a subject"
	switch {
	case errors.Is(err, nats.ErrPermissionViolation) && strings.HasPrefix(b.faults.Trouble(), denial): // The first one is logged and stays.
	case errors.Is(err, nats.ErrPermissionViolation):
		b.faults.Note(fmt.Sprintf("%s (%v): let this user publish and subscribe to speechfeed.> and _INBOX.>, and restart the daemon", denial, err), always)
	case errors.Is(err, nats.ErrSlowConsumer):
		b.faults.Note("messages from NATS are dropped because this process reads them too slowly: give it more CPU", aWhile)
	default:
		b.faults.Log.Debug("a connection to NATS has met an error", "error", err) // If the connection is lost, that is logged too.
	}
}

// Trouble says why NATS cannot be used, or returns "".
func (b *Bus) Trouble() string {
	if !b.Conn.IsConnected() {
		return "NATS is unreachable"
	}
	return b.faults.Trouble()
}

// classifyRefusal wraps [health.ErrCredentials] or [health.ErrHandshake] around an error that is of that kind.
func classifyRefusal(err error) error {
	switch text := err.Error(); {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return fmt.Errorf("%w: %w", health.ErrCredentials, err)
	// A handshake that was only cut off has no words of package tls, whose alerts have no type.
	case errors.Is(err, nats.ErrSecureConnWanted), strings.Contains(text, "tls: "):
		return fmt.Errorf("%w: %w", health.ErrHandshake, err)
	}
	return err
}

// BrokerName is the host name in every broker's certificate, whatever its address.
const BrokerName = "consumer.speechfeed.invalid"

// BrokerDialer returns the dialer for a consumer's own server. It has nothing of the pool's login, since any group may name any server.
func BrokerDialer(b message.Broker) Dialer {
	options := []nats.Option{nats.Token(b.Token), nats.IgnoreDiscoveredServers()}
	if b.Certificate != "" {
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM([]byte(b.Certificate)) // If it is malformed, no server is trusted.
		options = append(options, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS13, RootCAs: trusted, ServerName: BrokerName}))
	}
	return Dialer{URL: b.URL, Options: options}
}
