package socket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/recipe"
	"github.com/speechfeed/speechfeed/pkg/plan"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// refusal is an error that another try would meet again, so the client is told.
type refusal struct {
	kind string
	err  error
}

func (r *refusal) Error() string { return r.err.Error() }
func (r *refusal) Unwrap() error { return r.err }

// session is the server's side of one connection. One goroutine reads the request and the
// job's files, and then only writes. From there on a second runs readUntilClientLeaves.
type session struct {
	conn net.Conn
	// in is conn, read so that a descriptor that comes with the first byte is kept.
	in *descriptorReader
	// sendBuffer is the size that the socket's buffer was last set to.
	sendBuffer int
	// patience is the time after which a stalled feed says again what it waits for.
	patience func() time.Duration
	// lender is nil unless the client has shared memory.
	lender  *lender
	request Request
	// feed is nil until the job is loaded, and seed is that job's.
	feed *consumer.Feed
	seed int64

	// filesRead and bytesRead count the job and its side files, for their limits.
	filesRead, bytesRead int
	// connErr is the connection's failure while the job was being read.
	connErr error

	// start closes started, once a client that holds its feed wants batches.
	start   func()
	started chan struct{}
}

func newSession(conn net.Conn, c *consumer.Consumer) *session {
	started := make(chan struct{})
	return &session{conn: conn, patience: c.Patience, in: &descriptorReader{conn: conn}, started: started, start: sync.OnceFunc(func() { close(started) })}
}

// open loads the request's job from the client and opens the feed.
func (s *session) open(c *consumer.Consumer) error {
	r := &s.request
	j, err := recipe.LoadWith(r.Job, recipe.Overrides{DefaultMode: r.DefaultMode, Set: r.Set}, s.readFile)
	if s.connErr != nil {
		return s.connErr
	}
	if err != nil {
		return &refusal{kindJob, err}
	}
	r.WorldSize, s.seed = cmp.Or(r.WorldSize, j.WorldSize, 1), j.Seed
	if r.Rank < 0 || r.Rank >= r.WorldSize {
		return &refusal{kindRank, fmt.Errorf("rank %d is not one of %d ranks: give the world size too", r.Rank, r.WorldSize)}
	}
	if err := r.From.Validate(); err != nil {
		return &refusal{kindCheckpoint, err}
	}
	from, fingerprint := r.From, r.Fingerprint
	if r.AllowChanged {
		from.Digest, fingerprint = "", overview.Fingerprint{}
	}
	var memory transport.Memory
	if s.lender != nil {
		memory = s.lender.region
	}
	s.feed, err = c.Open(consumer.Request{
		Job:         j,
		Layout:      plan.Layout{WorldSize: r.WorldSize, Accumulate: cmp.Or(r.Accumulate, 1)},
		Rank:        r.Rank,
		From:        from,
		Epochs:      r.Epochs,
		RunID:       r.RunID,
		Owner:       r.Owner,
		Loader:      r.Loader,
		BadRows:     r.BadRows,
		Name:        r.Job,
		Worst:       r.Worst,
		Memory:      memory,
		Fingerprint: fingerprint,
	})
	if err != nil {
		return classify(err, kindJob)
	}
	return s.conn.SetReadDeadline(time.Time{})
}

func (s *session) readRequest() (message, error) {
	m, _, err := s.receive(0, typeOpen, typeStatus, typeAgree)
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && strings.HasPrefix(bad.Field, "request.from") {
		return m, &refusal{kindCheckpoint, fmt.Errorf("the checkpoint is malformed: %w", bad)}
	}
	switch {
	case err != nil:
		return m, err
	case m.Version != Version:
		return m, &refusal{kindProtocol, fmt.Errorf("the client speaks protocol %d, but the server speaks %d: "+
			"install both from one version", m.Version, Version)}
	case m.Type != typeOpen:
		return m, nil
	case m.Request == nil:
		return m, &refusal{kindProtocol, errors.New(`the "open" message has no request`)}
	}
	s.request = *m.Request
	return m, nil
}

func (s *session) receive(maxBody int, want ...string) (message, []byte, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(answerTimeout)); err != nil {
		return message{}, nil, err
	}
	m, body, err := readFrame(s.in, nil, maxBody)
	switch {
	case errors.Is(err, errFrame):
		err = &refusal{kindProtocol, err}
	case err == nil && !slices.Contains(want, m.Type):
		err = &refusal{kindProtocol, fmt.Errorf("the client sent %q in place of %q", m.Type, want[0])}
	}
	return m, body, err
}

// readFile asks the client for a file, since the server may not see its folders.
func (s *session) readFile(path string) ([]byte, error) {
	s.filesRead++
	if s.filesRead > maxJobFiles {
		return nil, fmt.Errorf("%s: a job may name at most %d side files", path, maxJobFiles)
	}
	// One byte more than there is room for tells a file that is too large.
	limit := maxJobBytes - s.bytesRead + 1
	s.connErr = writeFrame(s.conn, message{Type: typeRead, Path: path, Limit: limit}, nil)
	if s.connErr != nil {
		return nil, s.connErr
	}
	m, data, err := s.receive(limit, typeFile)
	switch {
	case err != nil:
		s.connErr = err
		return nil, err
	case m.Error != "":
		return nil, errors.New(m.Error)
	case len(data) == limit:
		return nil, fmt.Errorf("%s is too large: a job and its side files may have %d MiB together", path, maxJobBytes>>20)
	}
	s.bytesRead += len(data)
	return data, nil
}

// readUntilClientLeaves passes on what the client says of its start, its pace and its memory.
func (s *session) readUntilClientLeaves() {
	for {
		m, _, err := readFrame(s.conn, nil, 0)
		if errors.Is(err, errFrame) && s.lender == nil {
			// Batches in the socket do not depend on what it says, once they no longer await its "start".
			s.start()
			_, _ = io.Copy(io.Discard, s.conn)
		}
		if err != nil {
			return
		}
		if m.Type == typeStart {
			s.start()
		}
		if m.Type == typeRelease && s.lender != nil {
			s.lender.release(m.Read, m.Offsets)
		}
		if m.Took != nil {
			s.feed.Took(m.Took.Epoch, m.Took.Step, duration(m.Took.Waited))
		}
	}
}

// stream sends epochs until the request's last. The client sets the pace by
// how fast it reads.
func (s *session) stream(ctx context.Context) error {
	for {
		info, err := await(ctx, s, kindJob, s.feed.Epoch)
		if errors.Is(err, errFeedEnded) {
			return writeFrame(s.conn, message{Type: typeEnd}, nil)
		}
		if err != nil {
			return err
		}
		if err := writeFrame(s.conn, message{Type: typeEpoch, Epoch: s.describe(info)}, nil); err != nil {
			return err
		}
		if err := s.awaitStart(ctx); err != nil {
			return err
		}
		for step := info.First; step < info.Steps; step++ {
			if err := s.sendBatch(ctx, step == info.Steps-1); err != nil {
				return err
			}
		}
	}
}

// awaitStart waits for the "start" of a request with Hold, before the first epoch only.
func (s *session) awaitStart(ctx context.Context) error {
	if !s.request.Hold {
		return nil
	}
	s.request.Hold = false
	s.feed.SetPaused(true)
	defer s.feed.SetPaused(false)
	select {
	case <-s.started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) describe(info consumer.EpochInfo) *Epoch {
	var changed string
	if saved := &s.request.From; !saved.Fits(info.Start) {
		changed = overview.ChangedWarning(*saved, info.Start, info.First)
		saved.Digest = "" // Later epochs are whole.
	}
	return &Epoch{
		Changed:     changed,
		LeftOut:     info.LeftOut,
		Worst:       info.Worst,
		Seed:        s.seed,
		Epoch:       info.Start.Epoch,
		First:       info.First,
		Steps:       info.Steps,
		Start:       info.Start,
		WorldSize:   s.request.WorldSize,
		Digest:      info.Summary.Digest,
		Selection:   info.Start.Selection,
		Fingerprint: info.Fingerprint,
		FeatDim:     info.Summary.FeatDim,
		VocabSize:   info.Summary.VocabSize,
		Warnings:    info.Summary.Warnings,
	}
}

func (s *session) sendBatch(ctx context.Context, last bool) error {
	if err := s.lender.awaitReader(ctx); err != nil {
		return err
	}
	b, err := await(ctx, s, kindFeed, s.feed.Next)
	if err != nil {
		return err
	}
	m := message{Type: typeBatch, Batch: &Batch{Epoch: b.Epoch, Step: b.Step, Last: last, After: b.After}}
	m.Block = s.lender.lend(b.Payload)
	if m.Block != nil {
		return writeFrame(s.conn, m, nil)
	}
	defer b.Release()
	s.fitSendBuffer(len(b.Payload))
	return writeFrame(s.conn, m, b.Payload)
}

// fitSendBuffer keeps the socket from holding more than a few batches, however small they are. Linux grants twice what is asked.
func (s *session) fitSendBuffer(batchBytes int) {
	size := min(batchBytes, maxSendBuffer)
	if unix, ok := s.conn.(*net.UnixConn); ok && (size > s.sendBuffer || size < s.sendBuffer*2/3) {
		s.sendBuffer = size
		_ = unix.SetWriteBuffer(size) // It fails only on a closed connection, as the write that follows will say.
	}
}

// await returns what get does, and meanwhile tells the client why it waits.
// kind is that of an error about which nothing more is known.
func await[T any](ctx context.Context, s *session, kind string, get func(context.Context) (T, error)) (T, error) {
	for {
		limited, cancel := context.WithTimeout(ctx, s.patience())
		value, err := get(limited)
		expired := limited.Err()
		cancel()
		if err == nil {
			return value, nil
		}
		if ctx.Err() != nil || !errors.Is(err, expired) {
			return value, classify(err, kind)
		}
		reason := s.feed.WaitReason()
		waiting := message{Type: typeWaiting, Cause: reason.Text, Progressing: reason.Cause == status.Planning}
		if err := writeFrame(s.conn, waiting, nil); err != nil {
			return value, err
		}
	}
}

// errFeedEnded keeps the feed's io.EOF apart from the connection's.
var errFeedEnded = errors.New("the feed has ended")

// classify says what a feed's error means to the client.
func classify(err error, kind string) error {
	switch {
	case err == io.EOF: //nolint:errorlint // A wrapped EOF is a failure.
		return errFeedEnded
	case errors.Is(err, consumer.ErrClosed):
		return err
	case errors.Is(err, consumer.ErrClash):
		kind = kindRank
	}
	return &refusal{kind, err}
}
