package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// maxNATSOutage is how long a leader keeps its place without NATS. It outlasts a quick restart.
const maxNATSOutage = 2 * time.Second

var errNATSIsLost = errors.New("NATS is unreachable, and a standby may reach it")

// awaitNATS reports false if ctx ends before conn is connected.
func awaitNATS(ctx context.Context, conn *nats.Conn) bool {
	const poll = 100 * time.Millisecond
	for !conn.IsConnected() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(poll):
		}
	}
	return true
}

// untilNATSIsLost returns a context that also ends once conn has been down for maxNATSOutage.
// A leader that reaches only etcd would otherwise keep its place and serve nobody.
func untilNATSIsLost(ctx context.Context, conn *nats.Conn) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(ctx)
	outages := conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED)
	go func() {
		defer conn.RemoveStatusListener(outages)
		for ctx.Err() == nil {
			limited, cancel := context.WithTimeout(ctx, maxNATSOutage)
			if !awaitNATS(limited, conn) {
				end(errNATSIsLost)
			}
			cancel()
			select {
			case <-ctx.Done():
			case <-outages:
			}
		}
	}()
	return ctx, end
}
