package socket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/base/awake"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer"
)

// Client is one rank's feed, for one goroutine. After an error, a context's
// too, it is good only for Close; to go on, Open another from the last
// checkpoint.
type Client struct {
	// Timeout limits each wait, time spent on indexing aside. Zero is no limit.
	Timeout time.Duration

	conn net.Conn
	// epoch is the one whose batches come next. It is nil between epochs.
	epoch *Epoch
	// waiting is the cause that a timeout would name.
	waiting string
	// buf holds the latest frame's body, and is used again for the next.
	buf []byte
}

// lostError is a failure of the connection.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// IsLost reports whether err says that the server is away, so that another connection may succeed.
// After any other error, the same request would fail again.
func IsLost(err error) bool {
	_, ok := errors.AsType[lostError](err)
	return ok
}

// Open connects to the server at path and asks for a feed. What is wrong with
// the job is an error of Epoch and Next.
func Open(ctx context.Context, path string, req Request) (*Client, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, err
	}
	return request(conn, req)
}

// OpenInProcess is like [Open] for a consumer in this process. The frames pass through memory, and no socket is made.
func OpenInProcess(c *consumer.Consumer, req Request) (*Client, error) {
	clientEnd, serverEnd := net.Pipe()
	go serveConn(context.Background(), serverEnd, c, hclog.NewNullLogger()) // It returns when the client is closed.
	return request(clientEnd, req)
}

// request asks for a feed on a new connection, which it closes if that fails.
func request(conn net.Conn, req Request) (*Client, error) {
	job, err := filepath.Abs(req.Job)
	if err != nil {
		conn.Close()
		return nil, err
	}
	req.Job = job
	err = writeFrame(conn, message{Type: typeOpen, Version: Version, Request: &req}, nil)
	if err == nil {
		return &Client{conn: conn}, nil
	}
	conn.Close()
	if errors.Is(err, errFrame) {
		return nil, fmt.Errorf("the request would be a %w", err)
	}
	return nil, lostError{err}
}

func dial(ctx context.Context, path string) (net.Conn, error) {
	path, err := address(path)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, os.ErrPermission) { // A consumer that restarts opens its socket to the group a moment after making it.
		return nil, lostError{fmt.Errorf("%w: run as the consumer's user, or join the group of its --socket-group", err)}
	}
	if err != nil {
		return nil, lostError{fmt.Errorf("cannot reach the server: %w: start `speechfeed serve` or a consumer on that socket", err)}
	}
	return conn, nil
}

// Epoch describes the epoch that Next serves next. Past the last epoch of the
// request it returns io.EOF.
func (c *Client) Epoch(ctx context.Context) (Epoch, error) {
	if c.epoch == nil {
		m, err := c.await(ctx)
		if err != nil {
			return Epoch{}, err
		}
		if m.Epoch == nil {
			return Epoch{}, fmt.Errorf("the server sent %q in place of an epoch", m.Type)
		}
		c.epoch = m.Epoch
	}
	return *c.epoch, nil
}

// Next returns the next batch, or io.EOF past the last epoch of the request.
// The payload is valid until the next call of Epoch or Next.
func (c *Client) Next(ctx context.Context) (Batch, error) {
	asked := time.Now()
	if _, err := c.Epoch(ctx); err != nil {
		return Batch{}, err
	}
	m, err := c.await(ctx)
	if err != nil {
		return Batch{}, err
	}
	if m.Batch == nil {
		return Batch{}, fmt.Errorf("the server sent %q in place of a batch", m.Type)
	}
	if m.Batch.Last {
		c.epoch = nil
	}
	// A server that has sent its last batch may be gone.
	_ = writeFrame(c.conn, message{Type: typeTook, Took: &took{m.Batch.Epoch, m.Batch.Step, time.Since(asked).Seconds()}}, nil)
	m.Batch.Payload = c.buf
	return *m.Batch, nil
}

// Close ends the feed.
func (c *Client) Close() error { return c.conn.Close() }

// await returns the next epoch or batch, deals with the other messages, and skips
// those of a later server.
func (c *Client) await(ctx context.Context) (message, error) {
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	c.waiting = "the server does not answer"
	// With no limit, the timer is one that never fires.
	timeout := awake.AfterFunc(cmp.Or(c.Timeout, math.MaxInt64), func() { _ = c.conn.SetDeadline(time.Now()) })
	defer timeout.Stop()
	for {
		m, body, err := readFrame(c.conn, c.buf, batch.MaxBytes)
		if err != nil {
			return m, c.connectionError(ctx, err)
		}
		c.buf = body
		switch m.Type {
		case typeRead:
			if err := c.sendFile(m.Path, m.Limit); err != nil {
				return m, c.connectionError(ctx, err)
			}
		case typeWaiting:
			c.waiting = m.Cause
			if m.Progressing {
				timeout.Restart()
			}
		case typeEnd:
			return m, io.EOF
		case typeError:
			return m, errors.New(m.Error)
		case typeEpoch, typeBatch:
			return m, nil
		}
	}
}

// connectionError describes a failure of the connection. It never wraps io.EOF, which
// callers take for the feed's end.
func (c *Client) connectionError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted: %w", context.Cause(ctx))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("nothing came for %s: %s", c.Timeout, c.waiting)
	case errors.Is(err, errFrame):
		return fmt.Errorf("the server at %s sent a %w", c.conn.RemoteAddr(), err)
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return lostError{fmt.Errorf("lost the server at %s: %w", c.conn.RemoteAddr(), err)}
}

func (c *Client) sendFile(path string, limit int) error {
	reply := message{Type: typeFile}
	data, err := readAtMost(path, limit)
	if err != nil {
		reply.Error = err.Error()
	}
	return writeFrame(c.conn, reply, data)
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}
