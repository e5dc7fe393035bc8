package worker

import (
	"context"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
)

// groupKey finds, in the context of a batch's reads, the group that the batch is for.
type groupKey struct{}

// CopiesFromLeader returns the reader of unpacked archives for the store of a worker that may not share the leader's cache.
func CopiesFromLeader(bus *control.Bus) storage.CopyReader {
	return func(ctx context.Context, name string, p []byte, offset int64) (int, storage.Info, error) {
		return readCopy(ctx, bus, name, p, offset)
	}
}

func readCopy(ctx context.Context, bus *control.Bus, name string, p []byte, offset int64) (n int, info storage.Info, err error) {
	g := ctx.Value(groupKey{}).(*queue.Group)
	for {
		q := control.CopyQuery{Group: g.ID, Name: name, Offset: offset + int64(n), Size: min(len(p)-n, control.MaxCopyRange)}
		r, err := bus.FetchCopy(ctx, g.Record.OrderKey, q)
		if err != nil {
			return 0, info, err
		}
		if r.Failure != "" {
			return 0, info, fmt.Errorf("neither this worker nor the coordinator has this unpacked copy (%s): open the job again", r.Failure)
		}
		n += copy(p[n:], r.Bytes)
		if n == len(p) || len(r.Bytes) < q.Size {
			return n, storage.Info{Size: r.FileSize, Modified: r.Modified}, nil
		}
	}
}
