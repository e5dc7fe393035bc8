package storage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/awake"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 2 * time.Second
	// A reply that brings less than leastAdvance within the idle timeout is given up, as another may well be faster.
	leastAdvance = 256 << 10
)

// permanent marks a fault that another attempt would meet again.
type permanent struct{ error }

func (l permanent) Unwrap() error { return l.error }

// An attempt calls onData whenever bytes arrive.
type attempt func(ctx context.Context, onData func(bytes int)) error

// retry makes attempts until one succeeds, a fault is permanent, or the time for retries is over.
func (s *Store) retry(ctx context.Context, address string, try attempt) error {
	r := s.begin(address)
	defer r.end()
	// Time is added up, at most an idle timeout for each attempt, so that neither a long transfer nor a suspension uses it up.
	var failing, held time.Duration
	for pause, idleTimeout := firstPause, s.limits.idleTimeout; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		timedOut, err := s.withIdleTimeout(ctx, idleTimeout, try)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isPermanent(err):
			return err
		}
		r.fault.Store(&err)
		wait := pause/2 + rand.N(pause/2)
		failing += min(time.Since(began), idleTimeout) + wait
		if timedOut {
			idleTimeout *= 2
		}
		if asked, ok := errors.AsType[*hold](err); ok {
			wait, held = wait+time.Until(asked.until), held+time.Until(asked.until)
		}
		if failing >= s.limits.retryFor || held > s.limits.holdFor {
			// Only its text is kept: a lost connection is an io.EOF, which callers would take for the file's end.
			return fmt.Errorf("gave up after %v: %s", time.Since(r.since).Round(time.Second), err.Error())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// withIdleTimeout cancels an attempt that is silent or trickles.
func (s *Store) withIdleTimeout(ctx context.Context, idleTimeout time.Duration, try attempt) (timedOut bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := awake.AfterFunc(idleTimeout, cancel)
	defer timer.Stop()
	arrived := 0
	err = try(ctx, func(bytes int) {
		s.monitor.bytes.Add(int64(bytes))
		arrived += bytes
		if arrived >= leastAdvance {
			arrived = 0
			timer.Restart()
		}
	})
	switch {
	case err == nil || ctx.Err() == nil:
		return false, err
	case errors.Is(err, errNoCredentials):
		return true, fmt.Errorf("%w: the login gave no answer for %v", errNoCredentials, idleTimeout)
	case arrived == 0:
		return true, fmt.Errorf("the server sent nothing for %v", idleTimeout)
	default:
		return true, fmt.Errorf("the server sent only %d bytes in %v", arrived, idleTimeout)
	}
}

func isPermanent(err error) bool {
	_, marked := errors.AsType[permanent](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, noTLS := errors.AsType[tls.RecordHeaderError](err)
	lookup, ok := errors.AsType[*net.DNSError](err)
	return marked || untrusted || noTLS || ok && lookup.IsNotFound
}
