package socket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/status"
)

const (
	// MaxWindow is the longest that a status may watch the pool.
	MaxWindow = time.Minute

	maxReportBytes = 256 << 20
	// reportTimeout is how long after its window a report may come.
	reportTimeout = 15 * time.Second
)

// took is a client's word that its trainer has a batch.
type took struct {
	Epoch int `json:"epoch"`
	Step  int `json:"step"`
	// Waited is in seconds.
	Waited float64 `json:"waited"`
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// listen passes on what the client says of its start and its pace, and returns when it leaves.
func (s *session) listen() {
	for {
		m, _, err := readFrame(s.conn, nil, 0)
		if err != nil {
			_, _ = io.Copy(io.Discard, s.conn) // Batches do not depend on it.
			return
		}
		if m.Type == typeStart {
			s.start()
		}
		if m.Took != nil {
			s.feed.Took(m.Took.Epoch, m.Took.Step, duration(m.Took.Waited))
		}
	}
}

func (s *session) sendStatus(ctx context.Context, c *consumer.Consumer, seconds float64) error {
	if seconds <= 0 || seconds > MaxWindow.Seconds() {
		return &refusal{kindProtocol, fmt.Errorf("the window is %g s: give more than 0 and at most %g s", seconds, MaxWindow.Seconds())}
	}
	report, err := c.Status(ctx, duration(seconds))
	if err != nil {
		return err
	}
	body, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return writeFrame(s.conn, message{Type: typeStatus}, body)
}

// Status asks the server at path to watch its pool for window.
func Status(ctx context.Context, path string, window time.Duration) (report status.Report, err error) {
	if path, err = address(path); err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, max(0, window)+reportTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return report, fmt.Errorf("cannot reach the server: %w: start `speechfeed serve` or a consumer on that socket", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if err := writeFrame(conn, message{Type: typeStatus, Version: Version, Window: window.Seconds()}, nil); err != nil {
		return report, err
	}
	m, body, err := readFrame(conn, nil, maxReportBytes)
	switch {
	case err != nil && ctx.Err() != nil:
		return report, fmt.Errorf("the server at %s gave no status: %w", path, context.Cause(ctx))
	case err != nil:
		return report, fmt.Errorf("lost the server at %s: %w", path, err)
	case m.Type == typeError:
		return report, errors.New(m.Error)
	}
	err = json.Unmarshal(body, &report)
	report.Socket = path
	return report, err
}
