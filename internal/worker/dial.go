package worker

import (
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// dial connects to a feed's server. If that is a consumer's own, it warns once for each outage.
func (w *worker) dial(url string) (*nats.Conn, error) {
	if url == "" {
		return w.Dialer.Dial(url)
	}
	var warned atomic.Bool
	warn := func(_ *nats.Conn, err error) {
		if !warned.Swap(true) {
			w.Log.Warn("cannot reach a consumer's NATS server; trying again", "url", url, "error", err)
		}
	}
	reached := func(*nats.Conn) { warned.Store(false) }
	return w.Dialer.Dial(url, nats.ReconnectErrHandler(warn), nats.ConnectHandler(reached), nats.ReconnectHandler(reached))
}
