package transport

import "slices"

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
		w.watched, w.overdue = first, 0
		w.restartSilence()
		// The empty want lets senders free what they kept.
		w.changed = w.changed || first == nil
	}
}
