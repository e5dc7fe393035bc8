package queue

import (
	"time"

	"github.com/speechfeed/speechfeed/internal/control/message"
)

// congestionLasts outlasts the pause between two questions after an overdue batch.
const congestionLasts = 3 * time.Second

// A meter measures how busy a worker is, for its heartbeats.
type meter struct {
	// elapsed, busy and batches are sums up to the time at, in which the past counts for less with each reading.
	elapsed, busy time.Duration
	batches       float64
	at            time.Time
	// stepTime is the latest that could be told. It outlasts an idle time.
	stepTime time.Duration
	// congestedAt is when a batch that had left was last overdue.
	congestedAt time.Time
}

// advance adds the time since the last call, in which the worker either had a batch in hand or had none.
func (m *meter) advance(now time.Time, wasBusy bool) {
	passed := min(now.Sub(m.at), 10*message.HeartbeatInterval)
	m.elapsed, m.at = m.elapsed+passed, now
	if wasBusy {
		m.busy += passed
	}
}

func (m *meter) read(now time.Time, isBusy bool) message.Heartbeat {
	m.advance(now, isBusy)
	if m.batches >= 1 {
		m.stepTime = time.Duration(float64(m.busy) / m.batches)
	}
	beat := message.Heartbeat{Busy: float64(m.busy) / float64(max(1, m.elapsed)), StepTime: m.stepTime}
	if now.Sub(m.congestedAt) < congestionLasts {
		beat.Busy = 1 // Its cores may idle, but more lanes would only lengthen the queue on its link.
	}
	m.elapsed, m.busy, m.batches = m.elapsed*3/4, m.busy*3/4, m.batches*3/4
	return beat
}
