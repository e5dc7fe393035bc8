package control

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/backoff"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
)

const (
	// MaxJob is the size of the largest encoded job, side files included.
	MaxJob = 64 << 20

	maxOrders = 2 << 30
	pageSize  = 512 << 10
	// pageHeader is the bytes of a document's size and checksum, with which each page starts.
	pageHeader = 8 + 4
	// keepPagesFor is how long a document of several pages waits for the next request.
	keepPagesFor = 10 * time.Second
)

// repeats lie between the copies of a request that has no answer yet.
var repeats = backoff.Policy{First: time.Second, Most: 4 * time.Second}

// ErrNoAnswer means that nobody had the document, so a request may succeed when it is made again.
var ErrNoAnswer = errors.New("nobody has answered")

// pageRequest asks for part of a document that may not fit in one message. The
// reply is sealed together with the request, so that it answers no other.
type pageRequest struct {
	Query  json.RawMessage `json:"query"`
	Offset int             `json:"offset"`
}

// A document is built once for all its pages and for repeats of their requests.
type document struct {
	build  sync.Once
	bytes  []byte
	sum    uint32
	key    string
	expiry *time.Timer
}

// serve returns the handler that answers requests for pages. Each has a goroutine, so that a large document delays no other.
// find returns a document and the key that seals it, or no key if it has none.
func serve[Q any](find func(Q) (doc []byte, key string)) nats.MsgHandler {
	return serveAtMost(math.MaxInt32, find)
}

// serveAtMost is serve with a bound on the answers that are being made or sent. Further requests wait.
func serveAtMost[Q any](most int, find func(Q) (doc []byte, key string)) nats.MsgHandler {
	// unanswered has the inboxes of the requests that are in hand, whose repeats need no answer of their own.
	var documents, unanswered sync.Map
	turns := make(chan struct{}, most)
	answer := func(msg *nats.Msg) {
		var request pageRequest
		var query Q
		if json.Unmarshal(msg.Data, &request) != nil || json.Unmarshal(request.Query, &query) != nil || request.Offset < 0 {
			return
		}
		name := string(request.Query)
		found, _ := documents.LoadOrStore(name, &document{})
		d := found.(*document)
		d.build.Do(func() {
			d.bytes, d.key = find(query)
			d.sum, d.expiry = crc32.ChecksumIEEE(d.bytes), time.AfterFunc(keepPagesFor, func() { documents.CompareAndDelete(name, d) })
		})
		d.expiry.Reset(keepPagesFor)
		page := d.bytes[min(request.Offset, len(d.bytes)):]
		if len(page) <= pageSize {
			d.expiry.Stop()
			documents.CompareAndDelete(name, d)
		}
		var reply []byte
		if seal, err := sealer(d.key); err == nil {
			reply = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(len(d.bytes))), d.sum)
			reply = seal.Seal(nil, nil, append(reply, page[:min(pageSize, len(page))]...), msg.Data)
		}
		_ = msg.Respond(reply) // It is asked for again.
	}
	return func(msg *nats.Msg) {
		if _, isRepeat := unanswered.LoadOrStore(msg.Reply, nil); isRepeat {
			return
		}
		go func() {
			defer unanswered.Delete(msg.Reply)
			turns <- struct{}{}
			defer func() { <-turns }()
			answer(msg)
		}()
	}
}

// ask repeats a request until any copy is answered, so a late answer still counts. It fails at once if nobody listens.
func (b *Bus) ask(ctx context.Context, subject string, request []byte) (*nats.Msg, error) {
	replies, err := b.Conn.SubscribeSync(nats.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	for copies := 0; ; copies++ {
		if err := b.Conn.PublishRequest(subject, replies.Subject, request); err != nil {
			return nil, err
		}
		waiting, cancel := context.WithTimeout(ctx, repeats.Pause(copies, rand.Float64()))
		reply, err := replies.NextMsgWithContext(waiting)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return reply, err
		}
	}
}

// fetch asks for one page after another. It refuses a document of more than limit bytes, and a reply that is not sealed with key.
func (b *Bus) fetch(ctx context.Context, subject, key string, query any, limit uint64) (doc []byte, err error) {
	seal, err := sealer(key)
	if err != nil {
		return nil, err
	}
	encoded, _ := json.Marshal(query) // Queries hold only strings and integers.
	var header string
	for {
		request, _ := json.Marshal(pageRequest{encoded, len(doc)})
		reply, err := b.ask(ctx, subject, request)
		if err != nil || len(reply.Data) == 0 {
			return nil, ErrNoAnswer
		}
		page, err := seal.Open(nil, nil, reply.Data, request)
		if err != nil || len(page) < pageHeader {
			return nil, errSeal
		}
		size := binary.LittleEndian.Uint64(page)
		if size > limit {
			return nil, fmt.Errorf("it has %d bytes, and the limit is %d", size, limit)
		}
		if len(doc) > 0 && string(page[:pageHeader]) != header {
			return nil, ErrNoAnswer // Another leader has answered, with another document.
		}
		header, doc = string(page[:pageHeader]), append(doc, page[pageHeader:]...)
		if uint64(len(doc)) >= size {
			return doc, nil
		}
	}
}

// Digest returns the name under which an encoded job travels.
func Digest(encoded []byte) string { return fmt.Sprintf("%x", sha256.Sum256(encoded)) }

// ServeJob offers a group's encoded job under its digest, until stop is called. Any consumer that has the job may answer.
func (b *Bus) ServeJob(g message.Group, encoded []byte) (stop func()) {
	handle := serve(func(struct{}) ([]byte, string) { return encoded, g.JobKey })
	sub, _ := b.Conn.QueueSubscribe(b.subject("job", g.Job), "consumers", handle) // See Subscribe.
	return func() { _ = sub.Unsubscribe() }
}

// FetchJob waits for a group's job.
func (b *Bus) FetchJob(ctx context.Context, g message.Group) (*job.Job, error) {
	for failures := 0; ; failures++ {
		encoded, err := b.fetch(ctx, b.subject("job", g.Job), g.JobKey, struct{}{}, MaxJob)
		switch {
		case errors.Is(err, ErrNoAnswer) && retries.Sleep(ctx, failures):
		case err != nil:
			return nil, fmt.Errorf("fetching the job: %w", err)
		case Digest(encoded) != g.Job:
			return nil, fmt.Errorf("the job arrived with the SHA-256 %s instead of %s", Digest(encoded), g.Job)
		default:
			return job.Decode(encoded)
		}
	}
}

// ServeOrders answers queries until stop is called. find returns the group's key, or "" if it knows no such group, and for each
// place the function that cuts its order, or nil. An answer ends once it fills half a page, so it costs little whatever the job.
func (b *Bus) ServeOrders(find func(message.OrderQuery) (key string, cutters []func() order.Order, done func())) (stop func()) {
	return Subscribe(b.Conn, b.subject("orders", "leader"), serve(func(q message.OrderQuery) ([]byte, string) {
		key, cutters, done := find(q)
		defer done()
		// The document starts with a byte for each place, which is 1 if its order follows.
		answered, orders := make([]byte, len(q.Places)), order.NewEncoder()
		for i, cut := range cutters {
			if cut != nil && len(orders.Bytes()) < pageSize/2 {
				answered[i] = 1
				orders.Add(cut())
			}
		}
		return append(answered, orders.Bytes()...), key
	}))
}

// FetchOrders asks the leader. It returns an order or nil for each place, and the bytes that they took together.
func (b *Bus) FetchOrders(ctx context.Context, key string, q message.OrderQuery) (orders []*order.Order, size int, err error) {
	doc, err := b.fetch(ctx, b.subject("orders", "leader"), key, q, maxOrders)
	if err != nil {
		return nil, 0, fmt.Errorf("fetching work orders: %w", err)
	}
	answered := doc[:min(len(doc), len(q.Places))]
	decoded, err := order.Decode(doc[len(answered):])
	orders = make([]*order.Order, len(q.Places))
	for i := range answered {
		if answered[i] == 1 && len(decoded) > 0 {
			orders[i], decoded = new(decoded[0]), decoded[1:]
		}
	}
	return orders, len(doc), err
}
