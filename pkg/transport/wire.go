package transport

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
)

const (
	// ChunkSize keeps a message within the 1 MiB that a broker takes by default.
	ChunkSize = 512 << 10
	// MaxPayload is the size of the largest payload.
	MaxPayload = math.MaxInt32
	// MaxSlots bounds how many payloads a window asks for at a time.
	MaxSlots = 128

	// maxChunkHeader is more than a chunk's message has beside its data.
	maxChunkHeader = 64
	// maxDetail bounds [Notice.Detail], in bytes.
	maxDetail = 16 << 10
)

// A sender's message starts with one of these.
const (
	kindChunk byte = iota + 1
	kindNotice
)

// WantSubject carries a group's wants to all its senders. The group's name must be valid in a subject.
func WantSubject(group string) string { return "speechfeed.want." + group }

// BatchSubject carries the chunks and notices of one of a group's feeds.
func BatchSubject(group string, feed, rank int) string {
	return fmt.Sprintf("speechfeed.batch.%s.%d.%d", group, feed, rank)
}

// Position names a payload within a feed.
type Position struct{ Epoch, Step int }

// Compare orders positions as they are delivered.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.Step, q.Step))
}

func (p Position) String() string { return fmt.Sprintf("step %d of epoch %d", p.Step, p.Epoch) }

// A Span is Count steps of one epoch, from a position on.
type Span struct {
	Position
	Count int
}

// A Want lists all that one feed lacks. It replaces that feed's wants with a lower serial.
type Want struct {
	Feed, Rank int
	// Upcoming are steps that will be asked for next, for a sender that must prepare.
	Upcoming Span

	// attempt rises while the first request is overdue, which asks its sender for a notice.
	serial, attempt int
	// requests is in the order of delivery, and has at most [MaxSlots].
	requests []request
}

// lastSerial is that of the want of a closed window.
const lastSerial = math.MaxInt

// IsLast reports whether the feed has ended.
func (w Want) IsLast() bool { return w.serial == lastSerial }

// First returns the earliest position that the feed may still ask for.
func (w Want) First() Position {
	if len(w.requests) > 0 {
		return w.requests[0].Position
	}
	return w.Upcoming.Position
}

// Backlog returns how many payloads the receiver hands over before Upcoming, at least, and whether it lacks the first of them.
func (w Want) Backlog() (payloads int, lacksFirst bool) {
	if len(w.requests) == 0 {
		return 0, false
	}
	return w.requests[len(w.requests)-1].ahead + 1, w.requests[0].ahead == 0
}

// A request is what a want says about one payload.
type request struct {
	Position
	// ahead is how many payloads the receiver hands over before this one.
	ahead int
	// round rises when what was sent of it must be sent again.
	round int
	// The receiver has the chunks before from, and those from there up to to may be sent now.
	// If to is not above from, the payload is to be made but not yet sent.
	from, to int
	// losses is how many senders have died while the payload was theirs.
	losses int
}

// AppendTo adds the want to a message.
func (w Want) AppendTo(b []byte) []byte {
	b = appendInts(b, w.Feed, w.Rank, w.serial, w.attempt, w.Upcoming.Epoch, w.Upcoming.Step, w.Upcoming.Count, len(w.requests))
	for _, r := range w.requests {
		b = appendInts(b, r.Epoch, r.Step, r.ahead, r.round, r.from, r.to, r.losses)
	}
	return b
}

// Wants goes through those of a message. It stops at one that it cannot read, as if the rest were lost.
func Wants(message []byte) iter.Seq[Want] {
	return func(yield func(Want) bool) {
		for len(message) > 0 {
			var w Want
			var count int
			rest, ok := readInts(message, &w.Feed, &w.Rank, &w.serial, &w.attempt, &w.Upcoming.Epoch, &w.Upcoming.Step, &w.Upcoming.Count, &count)
			if !ok || count > MaxSlots || w.Upcoming.Count > maxUpcoming {
				return
			}
			w.requests = make([]request, count)
			for i := 0; i < count && ok; i++ {
				r := &w.requests[i]
				rest, ok = readInts(rest, &r.Epoch, &r.Step, &r.ahead, &r.round, &r.from, &r.to, &r.losses)
			}
			if !ok || !yield(w) {
				return
			}
			message = rest
		}
	}
}

// Verdict says how a payload stands with its sender.
type Verdict int

// The verdicts travel as these numbers.
const (
	// Queued means that the payload waits for its turn.
	Queued Verdict = iota
	// Begun means that the sender is at work on it, or on what it needs first. That must not take for ever.
	Begun
	// Isolated means that the sender computes it and nothing else. If the sender dies now, the payload is to blame.
	Isolated
	// FailedHere means that another sender may succeed.
	FailedHere
	// Failed means that no sender can make the payload.
	Failed
)

// A Notice is what a sender says about a payload that has not arrived.
type Notice struct {
	Position
	Sender  string
	Verdict Verdict
	// Detail is for people. Only its first 16 KiB travel.
	Detail string

	// The chunks before sentTo have left in this round. The notice follows them on their way, so any that are missing when it comes are lost.
	round, sentTo int
}

// IsOnItsWay reports whether some of the payload has left its sender.
func (n Notice) IsOnItsWay() bool { return n.sentTo > 0 }

// Encode returns the notice as a message.
func (n Notice) Encode() []byte {
	b := appendInts([]byte{kindNotice}, n.Epoch, n.Step, int(n.Verdict), n.round, n.sentTo, len(n.Sender))
	return append(append(b, n.Sender...), n.Detail[:min(len(n.Detail), maxDetail)]...)
}

func decodeNotice(body []byte) (n Notice, ok bool) {
	var senderBytes int
	body, ok = readInts(body, &n.Epoch, &n.Step, (*int)(&n.Verdict), &n.round, &n.sentTo, &senderBytes)
	if !ok || senderBytes > len(body) {
		return Notice{}, false
	}
	n.Sender, n.Detail = string(body[:senderBytes]), string(body[senderBytes:])
	return n, true
}

// A chunk is one part of a payload. It carries the size and checksum of
// the whole, so that chunks of senders that disagree are never joined.
type chunk struct {
	Position
	size, index int
	sum         uint32
	data        []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns what [Outbox.Deliver] needs beside a payload.
func Checksum(payload []byte) uint32 { return crc32.Checksum(payload, castagnoli) }

// chunkCount is how many chunks carry a payload. An empty payload takes one.
func chunkCount(size, chunkSize int) int { return max(1, (size+chunkSize-1)/chunkSize) }

func (c chunk) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, kindChunk), c.sum)
	return append(appendInts(b, c.Epoch, c.Step, c.size, c.index), c.data...)
}

func decodeChunk(body []byte) (c chunk, ok bool) {
	if len(body) < 4 {
		return chunk{}, false
	}
	c.sum = binary.LittleEndian.Uint32(body)
	c.data, ok = readInts(body[4:], &c.Epoch, &c.Step, &c.size, &c.index)
	return c, ok && c.size <= MaxPayload
}

func appendInts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, uint64(v))
	}
	return b
}

func readInts(b []byte, values ...*int) (rest []byte, ok bool) {
	for _, v := range values {
		u, n := binary.Uvarint(b)
		if n <= 0 || u > math.MaxInt {
			return nil, false
		}
		*v, b = int(u), b[n:]
	}
	return b, true
}
