package transport

import "slices"

// A slot is one payload of a window, from the first want that lists it until Pop hands it over.
type slot struct {
	pos Position
	// round only rises, and each rise has senders send again.
	round int
	// losses counts the senders that have died while it was theirs.
	losses int
	// grantedTo is the chunk before which senders may send.
	grantedTo int

	// size is how much memory the payload takes, if sizeKnown.
	size      int
	sizeKnown bool
	// reserved says that size counts against the credit. Only a reserved slot has a payload.
	reserved bool

	// payload has its full length from the first chunk on, and sum is the checksum that it must have.
	payload []byte
	sum     uint32
	// hasChunk says which chunks payload holds. It is nil before the first.
	hasChunk []bool
	// leadingChunks counts the chunks that are present from the start without a gap.
	leadingChunks int

	// done says that payload is whole and right, or else that err says why it never will be.
	done bool
	err  error
	// notices has the last one of each of the latest senders, the latest last.
	notices []Notice
}

// maxNotices bounds the senders whose notices a slot keeps.
const maxNotices = 8

// postponed reports whether the payload turned out too large for the credit, and waits for room.
func (s *slot) postponed() bool { return s.sizeKnown && !s.reserved && !s.done }

// expected reports whether chunks of the payload are welcome.
func (s *slot) expected() bool { return !s.done && !s.postponed() }

// dropChunks frees what has come so far.
func (s *slot) dropChunks(memory Memory) {
	memory.Put(s.payload)
	s.payload, s.hasChunk, s.leadingChunks = nil, nil, 0
}

// store copies a chunk into a reserved slot, and reports whether it was new.
func (s *slot) store(c chunk, chunkSize int, memory Memory) bool {
	if s.hasChunk == nil {
		s.payload, s.sum = memory.Get(c.size)[:c.size], c.sum
		s.hasChunk = make([]bool, chunkCount(c.size, chunkSize))
	}
	if s.hasChunk[c.index] {
		return false
	}
	copy(s.payload[c.index*chunkSize:], c.data)
	s.hasChunk[c.index] = true
	for s.leadingChunks < len(s.hasChunk) && s.hasChunk[s.leadingChunks] {
		s.leadingChunks++
	}
	return true
}

func (s *slot) note(n Notice) {
	s.notices = append(slices.DeleteFunc(s.notices, func(earlier Notice) bool { return earlier.Sender == n.Sender }), n)
	s.notices = s.notices[max(0, len(s.notices)-maxNotices):]
}
