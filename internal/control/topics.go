package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A Topic is a subject that carries one kind of message.
type Topic[T any] struct {
	conn    *nats.Conn
	subject string
}

// Send publishes a message, which may be lost.
func (t Topic[T]) Send(m T) {
	data, _ := json.Marshal(m) // Messages hold only strings and finite numbers.
	_ = t.conn.Publish(t.subject, data)
}

// Listen calls handle for each message, one at a time, until stop is called.
func (t Topic[T]) Listen(handle func(T)) (stop func()) {
	return Subscribe(t.conn, t.subject, func(msg *nats.Msg) {
		var m T
		if json.Unmarshal(msg.Data, &m) == nil {
			handle(m)
		}
	})
}

// Subscribe is Listen for messages of any form.
func Subscribe(conn *nats.Conn, subject string, handle nats.MsgHandler) (stop func()) {
	sub, _ := conn.Subscribe(subject, handle) // Both calls fail only on a connection that its owner has closed.
	return func() { _ = sub.Unsubscribe() }
}

// subject returns that of one kind of message in this pool.
func (b *Bus) subject(kind, name string) string { return "speechfeed." + kind + "." + b.Name(name) }

// Name returns a name within the pool as it stands in a subject.
func (b *Bus) Name(name string) string { return b.pool + "." + name }

// Reports carries all groups' reports to the leader.
func (b *Bus) Reports() Topic[message.Report] {
	return Topic[message.Report]{b.Conn, b.subject("report", "leader")}
}

// Heartbeats carries all workers' heartbeats to the leader.
func (b *Bus) Heartbeats() Topic[message.Heartbeat] {
	return Topic[message.Heartbeat]{b.Conn, b.subject("heartbeat", "leader")}
}

// Statuses carries the leader's statuses to one group. Their texts must have passed [FitText].
func (b *Bus) Statuses(group string) Topic[message.Status] {
	return Topic[message.Status]{b.Conn, b.subject("status", group)}
}

// Hellos carries workers' greetings to one group, on the server that carries its batches.
func (b *Bus) Hellos(conn *nats.Conn, group string) Topic[message.Hello] {
	return Topic[message.Hello]{conn, b.subject("hello", group)}
}

// Changes tells all coordinators that a file is not as it was indexed.
func (b *Bus) Changes() Topic[order.Change] {
	return Topic[order.Change]{b.Conn, b.subject("changed", "all")}
}

// ShowLife keeps a subscription by which HasDied knows that a worker's process exists, until stop is called.
func (b *Bus) ShowLife(worker string) (stop func()) {
	return Subscribe(b.Conn, b.subject("alive", worker), func(msg *nats.Msg) { _ = msg.Respond(nil) })
}

// HasDied reports whether a worker's process has ended. The system then closes its connection, so that NATS finds
// nobody to ask. A worker that is paused or cut off keeps its connection for minutes, and merely gives no answer.
func (b *Bus) HasDied(worker string) bool {
	const patience = 200 * time.Millisecond
	_, err := b.Conn.Request(b.subject("alive", worker), nil, patience)
	return errors.Is(err, nats.ErrNoResponders)
}

// Errors and warnings quote keys and paths of any length, and JSON may take six
// bytes for one. A status that NATS refused would leave its feed waiting for ever.
const (
	maxText     = 4 << 10
	maxWarnings = 16 << 10 // of one epoch together
)

// FitText returns a text that fits in a status, and holds no secret of a URL.
// It redacts first, since a URL that has lost its middle is no longer known for one.
func FitText(text string) string { return status.Shorten(pathname.Redact(text), maxText) }

// FitWarnings is FitText for an epoch's warnings.
func FitWarnings(warnings []string) []string {
	kept, size := slices.Clone(warnings), 0
	for i, warning := range warnings {
		if size >= maxWarnings {
			return append(kept[:i], fmt.Sprintf("%d more warnings: speechfeed plan shows them", len(warnings)-i))
		}
		kept[i] = FitText(warning)
		size += len(kept[i])
	}
	return kept
}
