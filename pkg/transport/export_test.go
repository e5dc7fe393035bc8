package transport

import (
	"fmt"
	"slices"
)

// The simulation imports the scheduler, which imports this package, so it stands
// outside and reaches the logic of both ends through these.

const (
	Tick       = tick
	SmallChunk = 16
)

type Window struct{ window }

func NewWindow(credit, steps, inFlight, chunk int) *Window {
	return &Window{window{limits: limits{credit, steps, inFlight, chunk}}}
}

func (w *Window) Extend(first Position, end int) { w.extend(first, end) }
func (w *Window) Handle(message []byte)          { w.handle(message) }
func (w *Window) Hear(n Notice)                  { w.hear(n) }
func (w *Window) Tick() bool                     { return w.tick() }
func (w *Window) Stall() (Stall, bool)           { return w.stall() }
func (w *Window) Empty() bool                    { return len(w.slots) == 0 }

// Want returns nil if senders need none.
func (w *Window) Want() []byte {
	if !w.changed {
		return nil
	}
	return w.want().encode()
}

func (w *Window) Pop() (pos Position, payload []byte, ok bool, err error) {
	if s := w.pop(); s != nil {
		return s.pos, s.payload, true, s.err
	}
	return pos, nil, false, nil
}

func (w *Window) CheckBounds(largest int) error {
	held, granted := 0, 0
	for _, s := range w.slots {
		held += len(s.payload)
		if s.wanted() {
			granted += max(0, s.granted-s.prefix*w.chunk)
		}
	}
	if held > 2*w.credit+largest || granted > w.inFlight+max(w.chunk, w.inFlight/8) || len(w.slots) > w.steps {
		return fmt.Errorf("%d bytes held, %d granted and %d slots, with limits %+v", held, granted, len(w.slots), w.limits)
	}
	return nil
}

type Outbox struct{ outbox }

// NewOutbox also returns the greeting that asks for the current want.
func NewOutbox(chunk int) (*Outbox, []byte) {
	return &Outbox{outbox{chunk: chunk}}, []byte{wireVersion, kindHello}
}

func (o *Outbox) Trim()                            { o.trim() }
func (o *Outbox) Forget(match func(Position) bool) { o.forget(match) }
func (o *Outbox) Explain(queued Notice) []byte     { return o.explain(queued, "").encode() }

func (o *Outbox) Handle(message []byte) (overdue []Position) {
	_, body := split(message)
	w, _ := decodeWant(body)
	return o.update(w)
}

func (o *Outbox) Begin(can func(Position) bool) (Position, bool) {
	e := o.urgent(can)
	if e == nil {
		return Position{}, false
	}
	e.stage, e.notice = making, Notice{}
	return e.Position, true
}

func (o *Outbox) Announce(n Notice) []byte {
	if e := o.find(n.Position); e != nil && e.stage == making {
		e.notice = n
	}
	return n.encode()
}

// Deliver takes the shortcut if there is a window.
func (o *Outbox) Deliver(pos Position, payload []byte, shortcut *Window) {
	payload = slices.Clip(slices.Clone(payload))
	if shortcut != nil {
		o.bypass(pos)
		shortcut.adopt(pos, payload)
	} else {
		o.finish(pos, payload, checksum(payload))
	}
}

// Next returns nil if no chunk may leave.
func (o *Outbox) Next(damaged bool) []byte {
	c, ok := o.next()
	if !ok {
		return nil
	}
	message := c.appendTo(nil)
	if damaged && len(c.data) > 0 {
		message[len(message)-1]++
	}
	return message
}
