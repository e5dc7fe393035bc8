package coordinator

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestAJobWaitsForWhatADroppedOneHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100 * bytesPerUtterance)
		held, err := b.reserve(t.Context(), 60)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := b.reserve(t.Context(), 60); err == nil {
			t.Fatal("a job was admitted beside one that leaves it no room")
		}
		b.noteDropped()
		if _, err := b.reserve(t.Context(), 101); err == nil {
			t.Fatal("a job above the limit was admitted")
		}
		outcome := make(chan error, 1)
		go func() {
			_, err := b.reserve(t.Context(), 60)
			outcome <- err
		}()
		synctest.Wait()
		b.release(held)
		b.noteClosed()
		if err := <-outcome; err != nil {
			t.Errorf("the dropped job's successor was refused: %v", err)
		}
	})
}

func TestAJobIsRefusedIfADroppedOneStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100 * bytesPerUtterance)
		if _, err := b.reserve(t.Context(), 60); err != nil {
			t.Fatal(err)
		}
		b.noteDropped()
		if _, err := b.reserve(t.Context(), 60); err == nil || !strings.Contains(err.Error(), "raise --plan-memory") {
			t.Errorf("error = %v, want a refusal", err)
		}
	})
}
