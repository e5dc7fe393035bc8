package engine

import (
	"sync"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage"
)

type hungFile struct {
	storage.File
	answer chan struct{}
}

func (f hungFile) ReadAt(p []byte, _ int64) (int, error) {
	<-f.answer
	return len(p), nil
}

func TestStalledLocalReadsGiveUpTheirCores(t *testing.T) {
	hung, before := hungFile{answer: make(chan struct{})}, Usage()
	var stalled, running sync.WaitGroup
	// One more than there are cores: it gets to read only if another has made way.
	for range cap(cores) + 1 {
		stalled.Add(1)
		running.Go(func() {
			s := &seat{stalled: stalled.Done}
			if err := s.take(t.Context()); err != nil {
				t.Error(err)
				return
			}
			defer s.leave()
			_, _ = (&rowFile{File: hung, seat: s}).ReadAt(nil, 0)
		})
	}
	stalled.Wait()
	during := Usage()
	time.Sleep(stallAfter)
	if len(cores) != 0 || during.AwaitingStorage-before.AwaitingStorage < stallAfter || Usage().AwaitingStorage-during.AwaitingStorage < stallAfter {
		t.Errorf("%d cores are held, and the wait went from %v to %v to %v", len(cores), before.AwaitingStorage, during.AwaitingStorage, Usage().AwaitingStorage)
	}
	close(hung.answer)
	running.Wait()
	if after := Usage(); len(cores) != 0 || Usage().AwaitingStorage != after.AwaitingStorage {
		t.Error("a core is still held, or the wait goes on")
	}
}
