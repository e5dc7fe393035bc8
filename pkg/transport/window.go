package transport

import (
	"errors"
	"iter"
	"slices"
)

// maxUpcoming bounds [Want.Upcoming].
const maxUpcoming = 256

// Memory is where payloads lie. It must be safe for concurrent use.
type Memory interface {
	// Get returns an empty slice with room for n bytes.
	Get(n int) []byte
	// Put takes a slice that nothing refers to any more. It may be nil, or come from elsewhere.
	Put(b []byte)
}

// Limits are the bounds within which a window works. All are above 0.
type Limits struct {
	// Credit is how many bytes of payloads the window aims to fetch ahead. It bounds the receiver's memory.
	Credit int
	// Slots is how many payloads those may be. It is at most [MaxSlots].
	Slots int
	// InFlight is how many bytes may be granted but not yet here. It bounds what the broker must buffer.
	InFlight int
	// ChunkSize is the same as the senders'.
	ChunkSize int
}

// A Window is the receiver's side of one feed: what to ask for, and how chunks become payloads in order.
//
// Its owner calls Extend with the positions to come, Handle with each message, and Tick every
// [TickInterval] unless IsIdle. After any call, the owner publishes NextWant if WantChanged,
// and may take payloads with Pop.
//
// A position passes through these states:
//
//  1. It waits in upcoming until its expected size fits in the credit.
//  2. It gets a slot, and wants list it, so that a sender starts to make it.
//  3. grant lets senders send it, some chunks at a time.
//  4. Its first chunk tells its true size. If that fits, its memory is reserved. If not, the
//     slot is postponed: its sender keeps the payload until earlier ones have made room.
//  5. With all chunks present and the checksum right it is done, and Pop hands it over in its turn.
type Window struct {
	limits Limits
	memory Memory
	// upcoming holds the positions that have no slot yet, in order. No span is empty.
	upcoming []Span
	// slots is in the order of delivery, and all of it comes before upcoming.
	slots []*slot
	// sizeEstimate is the expected size of a payload of which no chunk has come. It rises to
	// a larger payload at once, and falls by an eighth at most. It is 0 until a size is known.
	sizeEstimate int
	// holdsLast means that the owner is taken to hold the payload that was handed over last, until it calls Pop again.
	holdsLast bool

	// serial and attempt are those of the last want, and wantChanged is set while senders need a new one.
	serial, attempt int
	wantChanged     bool
	// awaited is the first slot that is not done, or nil. Only refill changes it.
	awaited *slot
	timer   retryTimer
}

// NewWindow returns a window that asks for nothing before Extend.
func NewWindow(limits Limits, memory Memory) *Window { return &Window{limits: limits, memory: memory} }

// Extend appends steps to the order of delivery. They must come after those of all earlier calls.
func (w *Window) Extend(steps Span) {
	if steps.Count > 0 {
		w.upcoming = append(w.upcoming, steps)
	}
	w.refill()
}

// SetLimits replaces the limits, all but the size of a chunk. What is here already stays.
func (w *Window) SetLimits(limits Limits) {
	if limits != w.limits {
		w.limits = limits
		w.refill()
	}
}

// CanPop reports whether Pop has a payload or an error.
func (w *Window) CanPop() bool { return len(w.slots) > 0 && w.slots[0].done }

// Pop hands the next payload over, if it is here. One that has failed is an error on this and every later call.
func (w *Window) Pop() (payload []byte, ok bool, err error) {
	defer w.refill()
	w.holdsLast = w.CanPop()
	if !w.CanPop() {
		return nil, false, nil
	}
	s := w.slots[0]
	if s.err == nil {
		w.slots = slices.Delete(w.slots, 0, 1)
	}
	return s.payload, true, s.err
}

// Close frees what was fetched ahead. The next want tells senders that the feed has ended.
func (w *Window) Close() {
	for _, s := range w.slots {
		s.dropChunks(w.memory)
	}
	*w = Window{limits: w.limits, memory: w.memory, serial: lastSerial - 1, wantChanged: true}
}

// WantChanged reports whether senders need a new want.
func (w *Window) WantChanged() bool { return w.wantChanged }

// NextWant returns the want to publish, under the feed's names, and takes it for published.
func (w *Window) NextWant(feed, rank int) Want {
	w.serial, w.wantChanged = min(w.serial, lastSerial-1)+1, false
	next := Want{Feed: feed, Rank: rank, serial: w.serial, attempt: w.attempt, requests: make([]request, 0, len(w.slots))}
	for i, s := range w.slots {
		if !s.done {
			next.requests = append(next.requests, request{s.pos, i, s.round, s.leadingChunks, s.grantedTo, s.losses})
		}
	}
	if len(w.upcoming) > 0 {
		next.Upcoming = Span{w.upcoming[0].Position, min(w.upcoming[0].Count, maxUpcoming)}
	}
	return next
}

// CountLoss notes that the sender of the positions which match has died.
func (w *Window) CountLoss(match func(Position) bool) {
	for _, s := range w.slots {
		if match(s.pos) {
			s.losses++
		}
	}
}

// Notices goes through the payloads that are missing and have notices, with the last notice of each sender.
func (w *Window) Notices() iter.Seq[[]Notice] {
	return func(yield func([]Notice) bool) {
		for _, s := range w.slots {
			if !s.done && len(s.notices) > 0 && !yield(s.notices) {
				return
			}
		}
	}
}

// find returns the slot of a position and its index, or nil if it has none.
func (w *Window) find(pos Position) (int, *slot) {
	i, ok := slices.BinarySearchFunc(w.slots, pos, func(s *slot, p Position) int { return s.pos.Compare(p) })
	if !ok {
		return 0, nil
	}
	return i, w.slots[i]
}

// Handle takes in a sender's message. It ignores one that it cannot read, as if that were lost.
func (w *Window) Handle(message []byte) {
	switch {
	case len(message) == 0:
	case message[0] == kindChunk:
		if c, ok := decodeChunk(message[1:]); ok {
			w.receiveChunk(c)
		}
	case message[0] == kindNotice:
		if n, ok := decodeNotice(message[1:]); ok {
			w.receiveNotice(n)
		}
	}
}

func (w *Window) receiveChunk(c chunk) {
	i, s := w.find(c.Position)
	chunkSize := w.limits.ChunkSize
	wellFormed := c.index < chunkCount(c.size, chunkSize) && len(c.data) == min(chunkSize, c.size-c.index*chunkSize)
	if s == nil || !s.expected() || !wellFormed {
		return
	}
	defer w.refill()
	if s.hasChunk != nil && (s.sum != c.sum || s.size != c.size) {
		// Two senders have made different payloads, which must not be joined. The later one wins.
		w.startOver(s)
	}
	if s.hasChunk == nil && (!s.reserved || s.size != c.size) {
		w.learnSize(i, c.size)
	}
	if s.postponed() {
		return
	}
	isNew := s.store(c, chunkSize, w.memory)
	if !isNew {
		return
	}
	if s == w.awaited {
		w.timer.noteChunk()
	}
	if s.leadingChunks == len(s.hasChunk) {
		s.done = Checksum(s.payload) == s.sum
		if !s.done {
			w.startOver(s)
		}
	}
}

// ReceiveWhole takes a payload and its memory from a sender in this process. See [Local].
func (w *Window) ReceiveWhole(pos Position, payload []byte) {
	i, s := w.find(pos)
	if s == nil || s.done {
		w.memory.Put(payload)
		return
	}
	s.dropChunks(w.memory)
	// A slot that is reserved already is not measured again, and the first one is
	// taken in any case, so that what was made for them is not thrown away.
	if !s.reserved {
		w.learnSize(i, cap(payload))
	}
	if s.reserved || i == 0 {
		s.payload, s.reserved, s.done = payload, true, true
	} else {
		w.memory.Put(payload)
	}
	w.refill()
}

func (w *Window) receiveNotice(n Notice) {
	_, s := w.find(n.Position)
	if s == nil || s.done {
		return
	}
	s.note(n)
	if s == w.awaited {
		w.timer.noteNotice(n.Verdict)
	}
	if n.Verdict == Failed {
		w.Fail(n.Position, n.Detail)
	} else if s.expected() && n.round == s.round && n.sentTo > s.leadingChunks {
		w.AskAgain() // Messages are lost together, when a connection breaks.
	}
}

// Fail stops asking for a payload. Pop returns the reason when it gets there.
func (w *Window) Fail(pos Position, reason string) {
	if _, s := w.find(pos); s != nil && !s.done {
		s.dropChunks(w.memory)
		s.done, s.err, w.wantChanged = true, errors.New(reason), true
		w.refill()
	}
}

// learnSize records the size of slot i, which is then either reserved or postponed.
func (w *Window) learnSize(i, size int) {
	w.sizeEstimate = max(1, size, w.sizeEstimate-w.sizeEstimate/8)
	s := w.slots[i]
	s.size, s.sizeKnown, s.reserved = size, true, false
	s.reserved = w.hasRoomFor(i, w.reservedBytes())
	if !s.reserved {
		s.grantedTo, w.wantChanged = 0, true
	}
}

func (w *Window) reservedBytes() (total int) {
	for _, s := range w.slots {
		if s.reserved {
			total += s.size
		}
	}
	return total
}

// hasRoomFor reports whether slot i, which is not reserved, may be. Slots are opened on estimates, so the bound is twice
// the credit. The first slot has room once the owner has done with the payload before it, or a large one would never come.
func (w *Window) hasRoomFor(i, reserved int) bool {
	return i == 0 && !w.holdsLast || reserved+w.expectedSize(w.slots[i]) <= 2*w.limits.Credit
}

// expectedSize is a slot's size or, until that is known, an estimate. It is at least 1.
func (w *Window) expectedSize(s *slot) int {
	switch {
	case s.sizeKnown:
		return max(1, s.size)
	case w.sizeEstimate == 0:
		return max(1, w.limits.Credit/4) // With nothing to go by, four payloads start side by side.
	}
	return w.sizeEstimate
}

// refill asks for as much as the limits allow. It must follow every change to the slots or the limits.
func (w *Window) refill() {
	expected := 0
	for i, s := range w.slots {
		expected += w.expectedSize(s)
		if s.postponed() && w.hasRoomFor(i, w.reservedBytes()) {
			s.reserved = true
			w.startOver(s)
		}
	}
	w.openSlots(expected)
	var first *slot
	if i := slices.IndexFunc(w.slots, func(s *slot) bool { return !s.done }); i >= 0 {
		first = w.slots[i]
	}
	if first != w.awaited {
		w.awaited = first
		w.timer.restart()
		w.wantChanged = w.wantChanged || first == nil // The empty want lets senders free what they kept.
	}
	w.grant()
}

// openSlots gives upcoming positions slots while their sizes, on top of those expected, fit in the credit. One slot always fits.
func (w *Window) openSlots(expected int) {
	for len(w.upcoming) > 0 && len(w.slots) < w.limits.Slots {
		steps := &w.upcoming[0]
		expected += w.expectedSize(&slot{})
		if expected > w.limits.Credit && len(w.slots) > 0 {
			return
		}
		w.slots, w.wantChanged = append(w.slots, &slot{pos: steps.Position}), true
		steps.Step++
		steps.Count--
		if steps.Count == 0 {
			w.upcoming = w.upcoming[1:]
		}
	}
}

// grant shares the bytes in flight out among the slots that have room, earliest first.
//
// Later payloads must not starve the awaited one by holding all grants. So if that has nothing
// on the way, it gets minGrant even where this exceeds the limit.
func (w *Window) grant() {
	// Each grant costs a want, so one smaller than this is given only if it completes a payload.
	chunkSize, minGrant := w.limits.ChunkSize, max(w.limits.ChunkSize, w.limits.InFlight/8)
	room, reserved := w.limits.InFlight, w.reservedBytes()
	for _, s := range w.slots {
		room -= w.inFlight(s)
	}
	for i, s := range w.slots {
		start := max(s.grantedTo, s.leadingChunks)
		rest := w.expectedSize(s) - start*chunkSize
		if !s.expected() || rest <= 0 || !s.reserved && !w.hasRoomFor(i, reserved) {
			continue
		}
		before, available := w.inFlight(s), room
		if s == w.awaited && before == 0 {
			available = max(room, minGrant)
		}
		switch {
		case available >= rest:
			s.grantedTo, w.wantChanged = start+chunkCount(rest, chunkSize), true
		case available >= minGrant:
			s.grantedTo, w.wantChanged = start+available/chunkSize, true
		}
		room -= w.inFlight(s) - before
	}
	// When the estimate rises, or an earlier slot starts over, the limit may be exceeded by more.
	// Grants are then taken back, latest first, until the excess is one minGrant at most.
	for _, s := range slices.Backward(w.slots) {
		if granted := w.inFlight(s); room < -minGrant && s != w.awaited && granted > 0 {
			s.grantedTo, w.wantChanged = s.leadingChunks, true
			room += granted
		}
	}
}

// inFlight is how many bytes of a slot may be on the way.
func (w *Window) inFlight(s *slot) int {
	if !s.expected() {
		return 0
	}
	return max(0, min(s.grantedTo*w.limits.ChunkSize, w.expectedSize(s))-s.leadingChunks*w.limits.ChunkSize)
}

// startOver drops a slot's chunks and its grant, and makes senders send it again without delay.
func (w *Window) startOver(s *slot) {
	s.dropChunks(w.memory)
	s.round++
	s.grantedTo, w.wantChanged = 0, true
}
