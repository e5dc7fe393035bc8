package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/consumer/sharedmem"
)

const (
	// maxSendBuffer lets a usual batch cross in one write. The kernel may grant less.
	maxSendBuffer = 4 << 20
	// answerTimeout limits how long a client may take over a request or a file.
	answerTimeout = time.Minute
)

// Serve gives each connection to listener a feed of c, until ctx ends. It then
// closes the listener and the connections, and returns nil once their feeds are
// closed. Clients see a lost connection, and so may wait for a restart.
func Serve(ctx context.Context, listener net.Listener, c *consumer.Consumer, log hclog.Logger) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer listener.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			sessions.Go(func() { serveConn(ctx, conn, c, log) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			log.Warn("cannot accept a trainer until another leaves", "error", err)
			time.Sleep(time.Second)
		default:
			return fmt.Errorf("accepting trainers: %w", err)
		}
	}
}

func serveConn(ctx context.Context, conn net.Conn, c *consumer.Consumer, log hclog.Logger) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	s := newSession(conn, c)
	first, err := s.readRequest()
	if s.in.passed != nil {
		region, err := sharedmem.Map(s.in.passed)
		if err != nil {
			log.Debug("sending batches through the socket", "error", err)
		} else {
			defer region.Close()
			s.lender = newLender(region)
		}
	}
	switch {
	case err != nil:
	case first.Type == typeStatus:
		err = s.sendStatus(ctx, c, first.Window)
	case first.Type == typeAgree:
		err = s.agree(ctx, c, first)
	default:
		err = s.open(c)
	}
	if err == nil && s.feed != nil {
		defer s.feed.Close()
		go func() {
			s.readUntilClientLeaves()
			cancel()
		}()
		err = s.stream(ctx)
	}
	// Any other error is the connection's or a shutdown, and the client may come back.
	if refused, ok := errors.AsType[*refusal](err); ok && ctx.Err() == nil {
		log.Warn("a feed failed", "job", s.request.Job, "rank", s.request.Rank, "error", refused.err)
		// If this is lost, so is the client.
		_ = writeFrame(conn, message{Type: typeError, Kind: refused.kind, Error: refused.err.Error()}, nil)
	}
}
