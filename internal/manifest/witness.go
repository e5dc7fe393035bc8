package manifest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	// Checking every file would make opening a large corpus slow, so a cached catalog
	// checks this many audio files, evenly spread, and as many unreadable ones.
	sampledWitnesses = 1024
	statsInFlight    = 64
)

// fileSample is an even sample of the files that rows name.
type fileSample struct {
	paths        []string
	rows, stride int
}

// add keeps the files of every stride-th row, and doubles the stride when it has too many.
func (s *fileSample) add(row *catalog.Row) {
	s.stride = max(s.stride, 1)
	if s.rows++; s.rows%s.stride != 0 {
		return
	}
	for _, cell := range row.Cells {
		repeated := len(s.paths) > 0 && s.paths[len(s.paths)-1] == cell.Source.Path
		if cell.Kind != catalog.Text && !cell.Source.Declared() && !repeated {
			s.paths = append(s.paths, cell.Source.Path)
		}
	}
	if len(s.paths) > sampledWitnesses {
		half := len(s.paths) / 2
		for i := range half {
			s.paths[i] = s.paths[2*i]
		}
		s.paths, s.stride = s.paths[:half], 2*s.stride
	}
}

func witnessOf(ctx context.Context, store *storage.Store, path string) catalog.Witness {
	info, _ := store.Stat(ctx, path)
	return catalog.Witness{Path: path, Info: info}
}

// sideBySide calls do for 0 to n-1, with enough calls in flight to hide the latency of storage.
func sideBySide(n int, do func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range min(n, statsInFlight) {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	running.Wait()
}

// firstChanged returns the path of a witness that is not as it was, or "".
func firstChanged(ctx context.Context, store *storage.Store, witnesses []catalog.Witness) string {
	var changed atomic.Pointer[string]
	sideBySide(len(witnesses), func(i int) {
		if w := &witnesses[i]; changed.Load() == nil && witnessOf(ctx, store, w.Path) != *w {
			changed.CompareAndSwap(nil, &w.Path)
		}
	})
	if path := changed.Load(); path != nil {
		return *path
	}
	return ""
}
