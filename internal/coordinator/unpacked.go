package coordinator

import (
	"context"
	"errors"
	"io"

	"github.com/speechfeed/speechfeed/internal/control"
)

// readCopy serves a worker that does not share this coordinator's cache. A new leader may still have to
// unpack what the last one's orders name, so a failure counts only once it has opened the group's data.
func (c *coordinator) readCopy(ctx context.Context, q control.CopyQuery) (r control.CopyRange, key string) {
	c.mu.Lock()
	key, hasPlanned := c.leader.HasPlanned(q.Group)
	c.mu.Unlock()
	if key == "" {
		return r, ""
	}
	r, err := c.readRange(ctx, q)
	switch {
	case err == nil:
		return r, key
	case hasPlanned:
		return control.CopyRange{Failure: err.Error()}, key
	}
	return r, ""
}

func (c *coordinator) readRange(ctx context.Context, q control.CopyQuery) (control.CopyRange, error) {
	file, err := c.Store.OpenUnpacked(ctx, q.Name)
	if err != nil {
		return control.CopyRange{}, err
	}
	defer file.Close()
	bytes := make([]byte, q.Size)
	n, err := file.ReadAt(bytes, q.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return control.CopyRange{}, err
	}
	return control.CopyRange{FileSize: file.Info().Size, Modified: file.Info().Modified, Bytes: bytes[:n]}, file.Unchanged()
}
