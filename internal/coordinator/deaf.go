package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// deafLimit outlasts a quick restart of NATS.
const deafLimit = 2 * time.Second

var errDeaf = errors.New("NATS is unreachable, and a standby may reach it")

// awaitNATS reports false if ctx ends before conn is connected.
func awaitNATS(ctx context.Context, conn *nats.Conn) bool {
	for !conn.IsConnected() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(retryPause):
		}
	}
	return true
}

// untilDeaf returns a context that also ends once conn has been down for deafLimit.
// A leader that reaches only etcd would otherwise keep its place and serve nobody.
func untilDeaf(ctx context.Context, conn *nats.Conn) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(ctx)
	outages := conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED)
	go func() {
		defer conn.RemoveStatusListener(outages)
		for ctx.Err() == nil {
			brief, cancel := context.WithTimeout(ctx, deafLimit)
			if !awaitNATS(brief, conn) {
				end(errDeaf)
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
