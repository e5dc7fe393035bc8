package transport

import (
	"errors"
	"slices"
	"time"
)

const (
	// ticksPerAttempt is how long a payload may be silent before it is asked for again.
	ticksPerAttempt = 2
	// maxPatience is a rise in attempts that makes every sender send again.
	maxPatience = 8
)

type limits struct {
	credit   int // bytes that the window aims to hold or await
	steps    int
	inFlight int // bytes that may be on the way
	chunk    int
}

// span is the steps of one epoch that have no slot yet.
type span struct {
	next Position
	end  int
}

// window is the receiver's logic: what to ask for, and how chunks become
// payloads in order. It owns no clock, goroutine or socket.
type window struct {
	limits
	spans    []span
	slots    []*slot
	estimate int // of an unseen payload's size; 0 before the first
	serial   int
	changed  bool // senders should hear a new want

	watched *slot // the first slot that has not arrived
	overdue int   // ticks without a chunk of watched
	silent  int   // ticks without a chunk of it or a notice on it
	idle    int   // ticks without any chunk
}

func (w *window) extend(first Position, end int) {
	if first.Step < end {
		w.spans = append(w.spans, span{first, end})
	}
	w.refill()
}

func (w *window) find(pos Position) (int, *slot) {
	i, ok := slices.BinarySearchFunc(w.slots, pos, func(s *slot, p Position) int { return s.pos.Compare(p) })
	if !ok {
		return 0, nil
	}
	return i, w.slots[i]
}

// expected is a slot's size, or a guess that starts four payloads side by side.
func (w *window) expected(s *slot) int {
	switch {
	case s.sized:
		return s.size
	case w.estimate == 0:
		return max(1, w.credit/4)
	}
	return w.estimate
}

// hold counts slot i against the credit if it fits. Twice the credit leaves
// room for wrong guesses, and the head always fits.
func (w *window) hold(i int) bool {
	total := w.slots[i].size
	for _, s := range w.slots {
		if s.held {
			total += s.size
		}
	}
	w.slots[i].held = i == 0 || total <= 2*w.credit
	return w.slots[i].held
}

// refill asks for as much as the limits allow.
func (w *window) refill() {
	reserved := 0
	for i, s := range w.slots {
		if s.parked() && w.hold(i) {
			w.askAfresh(s)
		}
		reserved += w.expected(s)
	}
	for len(w.spans) > 0 && len(w.slots) < w.steps {
		s := &slot{pos: w.spans[0].next}
		if reserved += w.expected(s); reserved > w.credit && len(w.slots) > 0 {
			break
		}
		w.slots, w.changed = append(w.slots, s), true
		if w.spans[0].next.Step++; w.spans[0].next.Step == w.spans[0].end {
			w.spans = w.spans[1:]
		}
	}
	w.grant()
}

// grant shares out the bytes that may be on the way, earliest payload first.
func (w *window) grant() {
	room, least := w.inFlight, max(w.chunk, w.inFlight/8)
	var first *slot
	for _, s := range w.slots {
		if s.wanted() {
			room -= max(0, s.granted-s.prefix*w.chunk)
			if first == nil {
				first = s
			}
		}
	}
	for _, s := range w.slots {
		if !s.wanted() {
			continue
		}
		from := s.prefix * w.chunk
		start := max(s.granted, from)
		all := max(1, (w.expected(s)+w.chunk-1)/w.chunk) * w.chunk
		more := room
		if s == first && start == from {
			more = max(room, least) // Later payloads must not starve the one that is awaited.
		}
		// Small grants would cost a want for each chunk.
		if start < all && more >= min(least, all-start) {
			s.granted = min(all, start+more/w.chunk*w.chunk)
			room -= s.granted - start
			w.changed = true
		}
	}
	// The first payload changes when an earlier one is asked for afresh, and overdrafts must not add up.
	for _, s := range slices.Backward(w.slots) {
		if back := s.granted - s.prefix*w.chunk; room < -least && s != first && s.wanted() && back > 0 {
			s.granted, room, w.changed = s.granted-back, room+back, true
		}
	}
	if first != w.watched {
		w.watched, w.overdue, w.silent = first, 0, 0
		// The empty want lets senders free what they kept.
		w.changed = w.changed || first == nil
	}
}

func (w *window) askAfresh(s *slot) {
	s.attempt += maxPatience
	s.granted = 0
	w.changed = true
}

// askAll makes senders repeat whatever a broken connection may have lost.
func (w *window) askAll() {
	for _, s := range w.slots {
		s.attempt += maxPatience
	}
	w.silent, w.changed = 0, true
}

// admit learns the size of slot i and reports whether there is room for it.
func (w *window) admit(i, size int) bool {
	s := w.slots[i]
	w.estimate = max(1, size, w.estimate-w.estimate/8)
	s.size, s.sized, s.held = size, true, false
	if !w.hold(i) {
		w.changed = true
	}
	return s.held
}

func (w *window) handle(message []byte) {
	switch kind, body := split(message); kind {
	case kindChunk:
		if c, ok := decodeChunk(body); ok {
			w.receive(c)
		}
	case kindNotice:
		if n, ok := decodeNotice(body); ok {
			w.hear(n)
		}
	case kindHello:
		w.changed = true
	}
}

func (w *window) receive(c chunk) {
	i, s := w.find(c.Position)
	if s == nil || !s.wanted() || c.offset%w.chunk != 0 || len(c.data) != min(w.chunk, c.size-c.offset) {
		return
	}
	defer w.refill()
	if s.have != nil && (s.sum != c.sum || s.size != c.size) {
		s.clear()
		w.askAfresh(s)
	}
	if s.have == nil && (!s.held || s.size != c.size) && !w.admit(i, c.size) {
		return
	}
	if !s.put(c, w.chunk) {
		return
	}
	if w.idle = 0; s == w.watched {
		w.overdue, w.silent = 0, 0
	}
	if s.prefix == len(s.have) {
		if s.done = checksum(s.payload) == s.sum; !s.done {
			s.clear()
			w.askAfresh(s)
		}
	}
}

// adopt takes a whole payload and its memory from a sender in this process.
func (w *window) adopt(pos Position, payload []byte) {
	i, s := w.find(pos)
	if s == nil || !s.wanted() {
		Recycle(payload)
		return
	}
	s.clear()
	if s.held && i > 0 || w.admit(i, cap(payload)) {
		s.payload, s.done, w.idle = payload, true, 0
	} else {
		Recycle(payload)
	}
	w.refill()
}

func (w *window) hear(n Notice) {
	_, s := w.find(n.Position)
	if s == nil || s.done {
		return
	}
	if s.notice = n; s == w.watched {
		w.silent = 0
	}
	if n.Verdict == Failed {
		s.clear()
		s.done, s.err = true, errors.New(n.Detail)
		w.refill()
	}
}

// tick reports whether the first missing payload was asked for again.
func (w *window) tick() bool {
	if w.watched == nil {
		return false
	}
	w.overdue++
	w.silent++
	w.idle++
	if w.overdue%ticksPerAttempt != 0 {
		return false
	}
	for _, s := range w.slots {
		// While chunks arrive, later payloads may only be queued behind them.
		if s == w.watched || w.idle >= ticksPerAttempt {
			s.attempt++
		}
	}
	w.changed = true
	return true
}

func (w *window) stall() (Stall, bool) {
	if w.watched == nil {
		return Stall{}, false
	}
	s := Stall{Position: w.watched.pos, Overdue: time.Duration(w.overdue) * tick, Silent: time.Duration(w.silent) * tick, Notice: w.watched.notice}
	s.Ahead, _ = w.find(s.Position)
	for _, later := range w.slots[s.Ahead+1:] {
		if later.pos.Epoch != s.Epoch || s.Later == 64 {
			break
		}
		if later.wanted() {
			s.Missing |= 1 << s.Later
		}
		s.Later++
	}
	return s, true
}

// pop returns the head once it has arrived or failed. A failed head stays.
func (w *window) pop() *slot {
	if len(w.slots) == 0 || !w.slots[0].done {
		return nil
	}
	s := w.slots[0]
	if s.err == nil {
		w.slots = slices.Delete(w.slots, 0, 1)
		w.refill()
	}
	return s
}

func (w *window) want() want {
	w.serial++
	w.changed = false
	out := want{serial: w.serial}
	for i, s := range w.slots {
		if s.wanted() {
			out.items = append(out.items, wanted{s.pos, i, s.attempt, s.prefix * w.chunk, s.granted})
		}
	}
	return out
}
