package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
)

var errGroupEnded = errors.New("the training for which it was read ahead has ended")

// CopiesFromLeader returns the reader of unpacked archives for the store of a worker that may not share the leader's cache.
func CopiesFromLeader(bus *control.Bus) storage.CopyReader {
	return func(ctx context.Context, name string, p []byte, offset int64) (int, storage.Info, error) {
		return readCopy(ctx, bus, name, p, offset)
	}
}

func readCopy(ctx context.Context, bus *control.Bus, name string, p []byte, offset int64) (n int, info storage.Info, err error) {
	// A file that was read ahead for one group may pass to another, but the leader answers only while the first lasts.
	g := queue.GroupOf(ctx)
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.Context, cancel)()
	for {
		q := control.CopyQuery{Group: g.ID, Name: name, Offset: offset + int64(n), Size: min(len(p)-n, control.MaxCopyRange)}
		r, err := bus.FetchCopy(asking, g.Record.OrderKey, q)
		if err != nil && ctx.Err() == nil && asking.Err() != nil {
			return 0, info, errGroupEnded // The step is tried again, with reads of its own.
		}
		if err != nil {
			return 0, info, err
		}
		if r.Failure != "" {
			return 0, info, fmt.Errorf("this worker lacks the unpacked copy, and the coordinator cannot read it (%s): open the job again", r.Failure)
		}
		n += copy(p[n:], r.Bytes)
		if n == len(p) || len(r.Bytes) < q.Size {
			return n, storage.Info{Size: r.FileSize, Modified: r.Modified}, nil
		}
	}
}
