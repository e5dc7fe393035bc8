package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	tick       = 200 * time.Millisecond
	stepsAhead = 32
	// A broker drops a connection that falls 64 MiB behind, and repeats count too.
	maxInFlight = 24 << 20
)

// ErrClosed is returned by a closed [Receiver].
var ErrClosed = errors.New("the receiver is closed")

// ReceiverOptions configures a [Receiver]. Only Feed is required.
type ReceiverOptions struct {
	// Feed and Rank name the subjects. Feed is letters, digits, - and _, and must be
	// new for each receiver: senders take a second one's wants for stale.
	Feed string
	Rank int
	// Credit is how many bytes to fetch ahead; 64 MiB if zero.
	Credit int
	// Shortcut lets senders with the same one skip the broker.
	Shortcut *Shortcut
	// OnOverdue is called a few times a second while a payload is late. It must not block.
	OnOverdue func()
}

// Stall describes the first payload that has not arrived.
type Stall struct {
	Position
	// Overdue is the time since a part of it came, or since it became the first.
	Overdue time.Duration `json:"overdue"`
	// Silent is the part of Overdue in which no sender has spoken of it.
	Silent time.Duration `json:"silent"`
	// Notice is the last word on it, if its Sender is not empty. A [Pending] one is as old as Silent.
	Notice Notice `json:"notice"`
	// Ahead is how many payloads are here and come before it.
	Ahead int `json:"ahead"`
	// Missing covers the steps behind it in its epoch that are asked for.
	// Missing[i] is true if step Step+1+i has not arrived either.
	Missing []bool `json:"missing"`
}

// Receiver pulls one feed. Its methods are safe for concurrent use.
type Receiver struct {
	conn    *nats.Conn
	sub     *nats.Subscription
	opts    ReceiverOptions
	changed signal
	arrived signal
	closed  chan struct{}
	once    sync.Once

	mu     sync.Mutex
	window window
}

// signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// NewReceiver subscribes to a feed. It asks for nothing before [Receiver.Extend].
// Give each receiver its own connection: the broker's limit is per connection.
func NewReceiver(conn *nats.Conn, opts ReceiverOptions) (*Receiver, error) {
	if err := checkFeed(opts.Feed); err != nil {
		return nil, err
	}
	if opts.Rank < 0 || opts.Credit < 0 {
		return nil, fmt.Errorf("the rank is %d and the credit %d, but neither may be negative", opts.Rank, opts.Credit)
	}
	r := &Receiver{conn: conn, opts: opts, changed: make(signal, 1), arrived: make(signal, 1), closed: make(chan struct{})}
	r.window.limits = limits{cmp.Or(opts.Credit, 64<<20), stepsAhead, maxInFlight, chunkSize}
	var err error
	if r.sub, err = conn.Subscribe(batchSubject(opts.Feed, opts.Rank), r.handle); err != nil {
		return nil, fmt.Errorf("subscribing to feed %s: %w", opts.Feed, err)
	}
	opts.Shortcut.attach(r)
	go r.announce()
	return r, nil
}

// with changes the window and wakes whoever must act on the change.
func (r *Receiver) with(change func(*window)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := &r.window
	change(w)
	if w.changed {
		r.changed.raise()
	}
	if len(w.slots) > 0 && w.slots[0].done {
		r.arrived.raise()
	}
}

func (r *Receiver) handle(msg *nats.Msg) {
	r.with(func(w *window) { w.handle(msg.Data) })
}

// announce publishes each new want, and ticks while something is missing.
func (r *Receiver) announce() {
	subject := wantSubject(r.opts.Feed)
	var ticks <-chan time.Time
	var reconnects uint64
	for {
		select {
		case <-r.closed:
			return
		case <-r.changed:
		case <-ticks:
			ticks = nil
			reconnects = r.tick(reconnects)
		}
		var message []byte
		r.with(func(w *window) {
			if w.changed {
				message = w.want().encode()
			}
			if ticks == nil && w.watched != nil {
				ticks = time.After(tick)
			}
		})
		if message != nil {
			_ = r.conn.Publish(subject, message) // A lost want is repeated on a later tick.
		}
	}
}

func (r *Receiver) tick(knownReconnects uint64) (reconnects uint64) {
	reconnects = r.conn.Stats().Reconnects
	var overdue bool
	r.with(func(w *window) {
		if reconnects != knownReconnects {
			w.askAll()
		}
		overdue = w.tick()
	})
	if overdue && r.opts.OnOverdue != nil {
		r.opts.OnOverdue()
	}
	return reconnects
}

// Extend appends the steps from first to end-1 of first's epoch to the order of
// delivery. They must come after those of all earlier calls.
func (r *Receiver) Extend(first Position, end int) {
	r.with(func(w *window) { w.extend(first, end) })
}

// SetCredit changes how many bytes are fetched ahead.
func (r *Receiver) SetCredit(bytes int) {
	r.with(func(w *window) {
		w.credit = max(1, bytes)
		w.refill()
	})
}

// Fail stops asking for a payload. Next returns the reason when it gets there.
func (r *Receiver) Fail(pos Position, reason string) {
	r.with(func(w *window) { w.hear(Notice{Position: pos, Verdict: Failed, Detail: reason}) })
}

// Next waits for the next payload, which the caller then owns.
// A payload that has failed is an error on this and every later call.
func (r *Receiver) Next(ctx context.Context) (Position, []byte, error) {
	for {
		var s *slot
		r.with(func(w *window) { s = w.pop() })
		if s != nil {
			return s.pos, s.payload, s.err
		}
		select {
		case <-r.arrived:
		case <-r.closed:
			return Position{}, nil, ErrClosed
		case <-ctx.Done():
			return Position{}, nil, context.Cause(ctx)
		}
	}
}

// Stall describes the first payload that is missing. It reports false when all that was asked for has arrived.
func (r *Receiver) Stall() (Stall, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.window.stall()
}

// Close frees what was fetched ahead. It leaves the connection open.
func (r *Receiver) Close() {
	r.once.Do(func() {
		r.opts.Shortcut.detach(r)
		_ = r.sub.Unsubscribe() // It fails only on a closed connection.
		close(r.closed)
		r.with(func(w *window) {
			for _, s := range w.slots {
				s.clear()
			}
			*w = window{limits: w.limits}
		})
	})
}
