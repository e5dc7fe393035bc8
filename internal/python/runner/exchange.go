package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	// grace is how long a call that nobody waits for any more may go on, which saves starting another child.
	grace = time.Second
	// tracebackTime is how long a child that hangs gets to say where.
	tracebackTime = 200 * time.Millisecond
)

// exchange sends the line of a request, and returns the answer. The limit holds for each of its rows. After any error
// but one that the child itself reports, the child has ended.
func (c *child) exchange(ctx context.Context, request []byte, limit time.Duration) (string, error) {
	c.memory.setRow(0)
	unsent, reply := c.exchangeQuickly(request)
	if !bytes.HasSuffix(reply, []byte("\n")) {
		rest, err := c.finishExchange(ctx, unsent, limit)
		if err != nil {
			return "", c.endAfter(err, limit)
		}
		reply = append(reply, rest...)
	}
	answer := string(reply[:len(reply)-1])
	failure, failed := strings.CutPrefix(answer, "!")
	if !failed {
		return answer, nil
	}
	if err := json.Unmarshal([]byte(failure), &failure); err != nil {
		return "", c.endGarbled(answer)
	}
	return "", errors.New(failure)
}

// exchangeForJSON is exchange, and decodes the answer.
func (c *child) exchangeForJSON(ctx context.Context, request []byte, into any, limit time.Duration) error {
	answer, err := c.exchange(ctx, request, limit)
	if err == nil && json.Unmarshal([]byte(answer), into) != nil {
		return c.endGarbled(answer)
	}
	return err
}

// endGarbled ends a child whose reply makes no sense, since its next one might belong to another request.
func (c *child) endGarbled(reply string) error {
	c.kill()
	return fmt.Errorf("its process has replied %.80q: see that it writes to no file descriptor that it has not opened", reply)
}

// finishExchange sends the rest of a request, and waits for the rest of the reply.
func (c *child) finishExchange(ctx context.Context, unsent []byte, limit time.Duration) (reply []byte, err error) {
	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(grace):
			c.kill()
		}
	})()
	if len(unsent) > 0 {
		if err := c.requests.SetWriteDeadline(time.Now().Add(limit)); err != nil {
			return nil, err
		}
		if _, err := c.requests.Write(unsent); err != nil {
			return nil, err
		}
	}
	for {
		row := c.memory.row()
		if err := c.replies.SetReadDeadline(time.Now().Add(limit)); err != nil {
			return nil, err
		}
		part, err := c.lines.ReadBytes('\n')
		reply = append(reply, part...)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.memory.row() == row {
			return reply, err
		}
	}
}

// endAfter ends a child whose pipes have failed or timed out, and returns the error for the user.
func (c *child) endAfter(err error, limit time.Duration) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.signalGroup(syscall.SIGUSR1)
		time.Sleep(tracebackTime)
		c.kill()
		return errors.New(withOutput(fmt.Sprintf("it did not return within %v: mend it, or raise its timeout", limit), c.output.take()))
	}
	// A process closes its pipes a moment before it has an exit status.
	select {
	case <-c.ended:
	case <-time.After(grace):
		c.kill()
	}
	return &deathError{c.process.ProcessState.String(), c.output.take()}
}
