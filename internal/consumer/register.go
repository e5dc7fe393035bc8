package consumer

import (
	"context"
	"fmt"
	"time"
)

const (
	// A restarted trainer may arrive just before its predecessor's socket is seen to close.
	localGrace = time.Second
	rivalPoll  = 100 * time.Millisecond
)

// hold keeps the feed in etcd, through one session after another, until it ends.
// It closes registered once the rank is this feed's.
func (f *Feed) hold(registered chan<- struct{}) {
	for f.life.Err() == nil {
		s, renewed := f.consumer.current()
		if s == nil {
			select {
			case <-renewed:
			case <-f.life.Done():
			}
			continue
		}
		ctx, cancel := context.WithCancel(f.life)
		unlink := context.AfterFunc(s.alive, cancel)
		if s.PutFeed(ctx, f.record) == nil && registered != nil && f.outlastRival(ctx, s) {
			close(registered)
			registered = nil
		}
		<-ctx.Done()
		cancel()
		unlink()
		_ = s.DeleteFeed(s.alive, f.record) // It fails only when the lease, and so the key, is going.
	}
}

// outlastRival waits as long as a dead process's claim can stay, and then ends
// the feed. It reports true if no other process claims the rank.
func (f *Feed) outlastRival(ctx context.Context, s *session) bool {
	for start := time.Now(); ; {
		rival, err := s.Rival(ctx, f.record)
		if rival == nil {
			return err == nil
		}
		f.mu.Lock()
		f.rival = rival.Owner
		f.mu.Unlock()
		grace := localGrace
		if !rival.Local {
			grace += s.TTL()
		}
		if time.Since(start) > grace {
			f.end(fmt.Errorf("%w over rank %d of run %q: %s has it, and %s asks for it too: "+
				"give each process its own rank, or each training its own run id", ErrClash, f.record.Rank, f.record.Run, rival.Owner, f.record.Owner))
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(rivalPoll):
		}
	}
}
