package engine

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// cores is shared by all makers of a process, so that the batch that was started first is finished first.
var cores = make(chan struct{}, runtime.GOMAXPROCS(0))

// stallAfter is how long a local read may keep its core. Reads from the page
// cache are far quicker, and would lose more by queueing for a core again.
const stallAfter = 20 * time.Millisecond

// A seat is one goroutine's claim on a core, which it gives up while storage keeps it waiting.
type seat struct {
	// reading is held through a read: a decoder may read from goroutines of its own.
	reading sync.Mutex
	// since is when the time not yet counted began.
	since time.Time
	stall *time.Timer
	// stalled is told when a local read has lost the core, and then left is.
	stalled func()
	left    chan struct{}
}

func (s *seat) take(ctx context.Context) error {
	select {
	case cores <- struct{}{}:
		s.sit(0)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *seat) sit(waiting int) {
	vacancy.change(1, waiting)
	s.since = time.Now()
}

func (s *seat) lap() int64 {
	before := s.since
	s.since = time.Now()
	return int64(s.since.Sub(before))
}

func (s *seat) leave() {
	computing.Add(s.lap())
	vacancy.change(-1, 0)
	<-cores
}

func (s *seat) stepAway() {
	vacancy.change(-1, 1)
	<-cores
}

func (s *seat) comeBack() {
	cores <- struct{}{}
	s.sit(-1)
}

// readAway runs a read that is sure to be slow.
func (s *seat) readAway(read func()) {
	s.reading.Lock()
	defer s.reading.Unlock()
	computing.Add(s.lap())
	s.stepAway()
	defer s.comeBack()
	read()
}

// beginRead starts a read that is probably quick, and endRead ends it.
func (s *seat) beginRead() {
	s.reading.Lock()
	computing.Add(s.lap())
	if s.stall != nil {
		s.stall.Reset(stallAfter)
		return
	}
	s.left = make(chan struct{}, 1)
	s.stall = time.AfterFunc(stallAfter, func() {
		readingOnCore.Add(s.lap())
		s.stepAway()
		s.stalled()
		s.left <- struct{}{}
	})
}

func (s *seat) endRead() {
	defer s.reading.Unlock()
	if s.stall.Stop() {
		readingOnCore.Add(s.lap())
		return
	}
	<-s.left
	s.comeBack()
}

func (s *seat) open(ctx context.Context, store *storage.Store, path string) (storage.File, error) {
	s.beginRead()
	defer s.endRead()
	return store.Open(ctx, path)
}

// A rowFile is a file as a decoder reads it.
type rowFile struct {
	storage.File
	// seat is nil for a fetched file, which gives up the core by itself.
	seat *seat
	// fault is kept because a codec may report a failed read as bad bytes, or as the end.
	fault error
	once  sync.Once
}

func (f *rowFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.seat != nil {
		f.seat.beginRead()
		defer f.seat.endRead()
	}
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.once.Do(func() { f.fault = err })
	}
	return n, err
}
