package queue

import "testing"

func TestALongReadAdmitsOtherStepsUntilItsOwnHasKilledMoreWorkers(t *testing.T) {
	for losses, want := range map[int]bool{aloneAfter: true, strictlyAloneAfter - 1: true, strictlyAloneAfter: false} {
		task := &Task{Alone: true, losses: losses}
		if got := task.NoteRead(longRead); got != want {
			t.Errorf("after %d deaths: admits others = %v, want %v", losses, got, want)
		}
	}
}
