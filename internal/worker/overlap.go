package worker

import "context"

// maxOverlapped bounds the batches that wait for storage, however small they are.
const maxOverlapped = 256

// start makes a batch, and returns when it is made or when it has left the cores
// free to wait for storage. Such batches may take up half as much again as Memory.
func (w *worker) start(t task) {
	making, made := context.WithCancel(context.Background())
	waiting := make(chan struct{}, 1)
	w.tasks.Go(func() {
		defer made()
		w.make(t, func() {
			select {
			case waiting <- struct{}{}:
			default:
			}
		})
	})
	select {
	case <-making.Done():
	case <-waiting:
		room := w.Memory / 2
		size := int64(min(max(t.size, room/maxOverlapped), room))
		if w.overlapped.Acquire(making, size) == nil {
			context.AfterFunc(making, func() { w.overlapped.Release(size) })
		}
	}
}
