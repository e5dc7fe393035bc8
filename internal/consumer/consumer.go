// Package consumer opens feeds and hands their batches over in order.
//
// A process calls [Start] once, and [Consumer.Open] for each rank. It then takes
// turns at [Feed.Epoch] and [Feed.Next], releases each batch, and closes the feed.
// Package socket does that on behalf of trainers in other processes.
//
// A feed waits out any outage of etcd, NATS, coordinators or workers, and can
// say which one it waits for. It gives the right batch or an error, never a short
// epoch. Prefetch is bounded for each feed and for all together.
//
// Package cursor takes all decisions. This one carries the messages of each run (group.go) and the batches of each feed (feed.go).
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/base/refcount"
	"github.com/speechfeed/speechfeed/internal/base/wake"
	"github.com/speechfeed/speechfeed/internal/consumer/cursor"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/lease"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// MaxFeeds is how many feeds one consumer keeps open.
	MaxFeeds = 4096
	// DefaultPrefetch is that of [Options.Prefetch], and feedPrefetch the most that one feed gets of it.
	DefaultPrefetch = 1 << 30
	feedPrefetch    = 64 << 20
	// feedSlots is how many batches a feed fetches ahead. With those in its socket, that makes at most 32.
	feedSlots = 26

	// maxName is the most bytes of a run id, an owner or a loader's id.
	maxName = 1024

	// Batches arrive on leastConns connections, or on more if one would carry over feedsPerConn feeds.
	leastConns   = 8
	feedsPerConn = 32
	// wantsConn is the connection that carries all wants and hellos, where no batch delays them.
	wantsConn = -1
	// bytesInFlight is shared by all feeds, though each may always have one chunk on the way. More would only queue before the batches
	// that trainers wait for. It is well below the 64 MiB by which a broker lets a connection fall behind.
	bytesInFlight = 24 << 20
)

// ErrClosed is returned by a feed that was closed, or whose consumer was.
var ErrClosed = errors.New("the feed is closed")

// ErrClash ends a feed whose rank another process has.
var ErrClash = cursor.ErrClash

// BadRows counts distinct damaged utterances.
type BadRows = cursor.BadRows

// Options configures a consumer. Those up to Log are required.
type Options struct {
	Etcd *lease.Client
	Bus  *control.Bus
	// Dialer reaches the server that carries the batches.
	Dialer control.Dialer
	Log    hclog.Logger
	// Broker is that server as workers reach it, unless it is the pool's.
	Broker message.Broker
	// Shortcut reaches a worker in this process.
	Shortcut *transport.Shortcut
	// Prefetch is the bytes to fetch ahead for all feeds together.
	Prefetch int
}

// Consumer is the trainers' end of a pool. It is safe for concurrent use.
type Consumer struct {
	opts     Options
	id       string
	registry *lease.Registry
	conns    refcount.Map[int, *nats.Conn]
	// life ends with Close. tasks has the goroutines that Close waits for.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// open is the number of feeds.
	open atomic.Int64

	// mu guards what follows. It is taken before a group's lock.
	mu sync.Mutex
	// Each feed that was ever opened is either at its index in feeds or summed up in endedFeeds.
	feeds      []*Feed
	endedFeeds status.Pace
	// groups has those with a feed, by their records without the key of their orders.
	groups map[message.Group]*group
}

// Request says which batches a feed delivers.
type Request struct {
	Job    *job.Job
	Layout plan.Layout
	Rank   int
	From   plan.Checkpoint
	// Epochs ends the feed with io.EOF after so many epochs, From's included,
	// and nothing beyond them is made. Zero runs on for ever.
	Epochs int
	// RunID names the training and Owner the process, such as "pid 7 on gpu1".
	// Two owners with one RunID, job and rank clash. No RunID, no check.
	RunID, Owner string
	// Loader is equal for the feeds of one loader, which all read the data as it was for the first.
	// A feed without one reads the data as it is now, or as the other ranks of its run found it.
	Loader string
	// Fingerprint is that of an epoch which the loader got from an earlier feed, if there was one.
	Fingerprint overview.Fingerprint
	// BadRows are those that the loader has met in From's epoch, before From.
	BadRows BadRows
	// Name is what a status calls the job.
	Name string
	// Worst has each epoch's description name its largest batches.
	Worst bool
	// Memory holds the feed's payloads; the heap if nil.
	Memory transport.Memory
}

// Start returns a consumer that runs until Close.
func Start(opts Options) *Consumer {
	opts.Prefetch = cmp.Or(opts.Prefetch, DefaultPrefetch)
	c := &Consumer{opts: opts, id: lease.NewID(), groups: map[message.Group]*group{}}
	c.registry, c.conns.Close = opts.Etcd.ConsumerRegistry(c.id), (*nats.Conn).Close
	c.life, c.end = context.WithCancel(context.Background())
	context.AfterFunc(c.life, opts.Bus.AnswerSurveys(c.samples))
	c.tasks.Go(func() { c.registry.Run(c.life, func() {}) })
	return c
}

// Close ends all feeds and removes them from etcd.
func (c *Consumer) Close() {
	c.end()
	for _, f := range c.openFeeds() {
		f.Close()
	}
	c.tasks.Wait()
	c.conns.Wait()
}

func (c *Consumer) openFeeds() []*Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.feeds), func(f *Feed) bool { return f == nil })
}

// Open checks the request and returns without waiting for any server. All that
// goes wrong later, a clash of ranks too, is an error of Epoch and Next.
func (c *Consumer) Open(req Request) (*Feed, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	encoded := req.Job.Encode()
	if len(encoded) > control.MaxJob {
		return nil, fmt.Errorf("the job and its side files have %d bytes, and the limit is %d", len(encoded), control.MaxJob)
	}
	record := message.Group{
		Host: c.id, Job: control.Digest(encoded), JobKey: control.JobKey(encoded), OutputVersion: strconv.Itoa(order.OutputVersion), Broker: c.opts.Broker,
		Layout: plan.Layout{WorldSize: max(1, req.Layout.WorldSize), Accumulate: max(1, req.Layout.Accumulate)},
	}
	if req.RunID != "" {
		record.Run = control.Digest([]byte(req.RunID))
	}
	if req.Memory == nil {
		req.Memory = recycle.Mapped{}
	}
	req.Job = nil // Its side files may be large, and the group has them.

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.life.Err() != nil:
		return nil, ErrClosed
	case c.open.Load() >= MaxFeeds:
		return nil, fmt.Errorf("this consumer has %d open feeds, which is its limit: close some loaders", MaxFeeds)
	}
	f := &Feed{consumer: c, group: c.groupOf(record, encoded), request: req, index: slices.Index(c.feeds, nil), changed: wake.New()}
	if f.index < 0 {
		f.index, c.feeds = len(c.feeds), append(c.feeds, nil)
	}
	f.life, f.end = context.WithCancel(context.Background())
	c.feeds[f.index], f.pace.opened = f, time.Now()
	c.open.Add(1)
	f.group.feeds++
	f.group.locked(func() {
		described := message.Feed{Rank: req.Rank, From: req.From, Owner: req.Owner, Loader: req.Loader, Worst: req.Worst, Fingerprint: req.Fingerprint}
		f.cursor = f.group.logic.Add(cursor.Start{Feed: described, Epochs: req.Epochs, RunID: req.RunID, BadRows: req.BadRows}, c.limits(), req.Memory)
		f.cursor.OnChange = f.changed.Notify
	})
	return f, nil
}

// groupOf returns the group with a record, which it starts if there is none.
func (c *Consumer) groupOf(key message.Group, encodedJob []byte) *group {
	if c.groups[key] == nil {
		record := key
		record.OrderKey = control.NewOrderKey()
		g := newGroup(c, c.id+"-"+lease.NewID()[:8], record)
		c.groups[key] = g
		c.tasks.Go(func() { g.run(encodedJob) })
	}
	return c.groups[key]
}

func (r Request) check() error {
	if err := cmp.Or(r.Layout.Validate(), r.From.Validate()); err != nil {
		return err
	}
	switch world := max(1, r.Layout.WorldSize); {
	case r.Rank < 0 || r.Rank >= world:
		return fmt.Errorf("rank %d is outside a world of %d: ranks count from 0 to %d", r.Rank, world, world-1)
	case r.Epochs < 0:
		return fmt.Errorf("a feed cannot last %d epochs", r.Epochs)
	case len(r.RunID) > maxName || len(r.Owner) > maxName || len(r.Loader) > maxName:
		return fmt.Errorf("a run id, an owner or a loader's id has at most %d bytes", maxName)
	case len(r.Fingerprint.Files)+len(r.Fingerprint.FFmpeg)+len(r.Fingerprint.Python) > maxName:
		return errors.New("the request's fingerprint is not that of an epoch: send it back as it came")
	}
	return nil
}

// limits returns those of each open feed.
func (c *Consumer) limits() transport.Limits {
	feeds := max(1, int(c.open.Load()))
	return transport.Limits{
		Credit: max(1, min(feedPrefetch, c.opts.Prefetch/feeds)), Slots: feedSlots, ChunkSize: transport.ChunkSize,
		InFlight: bytesInFlight / feeds,
	}
}

// Patience is how long a trainer may wait before it is told why. It grows with
// the feeds, so that the telling adds little to the load of a host that has thousands.
func (c *Consumer) Patience() time.Duration {
	const least, most, feedsAtLeast = 250 * time.Millisecond, 4 * time.Second, 16
	return min(most, max(least, least*time.Duration(c.open.Load())/feedsAtLeast))
}

// connOfFeed returns the number of the connection that carries the batches of the feed at an index.
func connOfFeed(index int) int { return index/(leastConns*feedsPerConn)*leastConns + index%leastConns }

// acquireConn returns one of the connections to the server of the batches. Its feeds ask again for what an outage has lost.
func (c *Consumer) acquireConn(number int) *refcount.Ref[*nats.Conn] {
	askAgain := func(*nats.Conn) {
		for _, f := range c.openFeeds() {
			if number == wantsConn || number == connOfFeed(f.index) {
				f.alter((*transport.Window).AskAgain)
			}
		}
	}
	return c.conns.Acquire(number, func(context.Context) (*nats.Conn, error) {
		return c.opts.Bus.Dial(c.opts.Dialer, nats.ReconnectHandler(askAgain))
	})
}

func (c *Consumer) forget(f *Feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endedFeeds.Add(f.pace.sample(time.Now()).Pace)
	c.feeds[f.index] = nil
	c.open.Add(-1)
	f.group.feeds--
	if f.group.feeds == 0 {
		key := f.group.logic.Record
		key.OrderKey = ""
		delete(c.groups, key)
		close(f.group.ended)
	}
}

// Agree proposes value for a topic, and returns the value of the first proposal
// in the pool that still stands. This one stands until ctx ends. It lets the
// ranks of a run compare what they do without waiting for each other.
// While etcd is away, the call waits until ctx ends.
func (c *Consumer) Agree(ctx context.Context, topic, value string) (string, error) {
	answer := make(chan string, 1)
	go func() {
		defer close(answer)
		// etcd may still take a proposal that was cut short, so this one runs to its end and is withdrawn then.
		first, withdraw, err := c.registry.Propose(c.life, topic, value)
		if err != nil {
			return
		}
		if first == value {
			context.AfterFunc(ctx, withdraw)
		}
		answer <- first
	}()
	select {
	case first, ok := <-answer:
		if !ok {
			return "", ErrClosed
		}
		return first, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
