package transport

import (
	"iter"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
)

// An Outbox is a sender's side of one feed: what to make next, and which chunk to send.
//
// Its owner calls Update with each want, claims what to make with Begin, and ends each claim with
// Deliver, DeliverLocally, Fail or Abandon. After any call, it publishes what NextChunk returns.
// An outbox needs no tick, since only the receiver retries.
type Outbox struct {
	// chunkSize is the same as the window's.
	chunkSize int
	want      Want
	// entries are the requests of that want which are this sender's, or which it has begun, in the order of delivery.
	entries []entry
}

// NewOutbox returns one that has no want yet. chunkSize is usually [ChunkSize].
func NewOutbox(chunkSize int) *Outbox { return &Outbox{chunkSize: chunkSize} }

// An entryState says how far a sender has come with a payload.
type entryState int

const (
	unmade entryState = iota // The owner may claim it.
	making                   // The owner has claimed it.
	made                     // The payload is here, and stays after it is sent, in case a chunk is lost.
	freed                    // It was sent whole and is no longer here. If it is lost, it becomes unmade.
	failed                   // The notice says why.
)

// An entry is a payload that the receiver lacks.
type entry struct {
	// request is the latest one for this payload.
	request
	state entryState
	// payload is nil unless the state is made. sum is its checksum.
	payload []byte
	sum     uint32
	// sentTo is the next chunk to send. It is never below request.from.
	sentTo int
	// notice is what the owner has announced during its claim, or why that failed. It may be nil.
	notice *Notice
}

// apply takes in a newer request. In a new round it goes back to the first missing chunk.
func (e *entry) apply(r request) {
	if r.round > e.round {
		e.sentTo = r.from
		if e.state == freed {
			e.state = unmade
		}
	}
	e.request = r
	// Another sender may have brought the receiver further.
	e.sentTo = max(e.sentTo, r.from)
}

// find returns the entry of a position if that is in the given state, and else nil.
func (o *Outbox) find(pos Position, state entryState) *entry {
	i := slices.IndexFunc(o.entries, func(e entry) bool { return e.Position == pos && e.state == state })
	if i < 0 {
		return nil
	}
	return &o.entries[i]
}

// Want returns the latest.
func (o *Outbox) Want() Want { return o.want }

// Update takes in a want, unless a later one has come before it, and frees the payloads that it no longer lists.
// mine tells this sender's positions. When those change, call Update again with the latest want: what
// is begun is still finished and sent. Update reports whether the want's First is this sender's, and is asked for again.
func (o *Outbox) Update(w Want, mine func(Position) bool) (isOverdue bool) {
	if w.serial < o.want.serial {
		return false
	}
	old, entries := o.entries, make([]entry, 0, len(o.entries)+1)
	for _, r := range w.requests {
		for ; len(old) > 0 && old[0].Compare(r.Position) < 0; old = old[1:] {
			recycle.Put(old[0].payload)
		}
		var e entry
		if len(old) > 0 && old[0].Position == r.Position {
			e, old = old[0], old[1:]
		}
		if e.state != making && e.state != made && !mine(r.Position) {
			continue
		}
		isOverdue = isOverdue || w.attempt > o.want.attempt && r.Position == w.First()
		e.apply(r)
		entries = append(entries, e)
	}
	for _, e := range old {
		recycle.Put(e.payload)
	}
	o.want, o.entries = w, entries
	return isOverdue
}

// Close frees all payloads, and has all later wants ignored.
func (o *Outbox) Close() { o.Update(Want{serial: lastSerial}, nil) }

// IsEmpty reports whether the receiver lacks nothing that this sender has, makes or is to make.
func (o *Outbox) IsEmpty() bool { return len(o.entries) == 0 }

// Has reports whether a position is among those that the receiver lacks of this sender.
func (o *Outbox) Has(pos Position) bool {
	return slices.ContainsFunc(o.entries, func(e entry) bool { return e.Position == pos })
}

// Unmade goes through the positions that may be claimed, each with the number of payloads that the receiver hands over before it.
func (o *Outbox) Unmade() iter.Seq2[Position, int] {
	return func(yield func(Position, int) bool) {
		for i := range o.entries {
			if e := &o.entries[i]; e.state == unmade && !yield(e.Position, e.ahead) {
				return
			}
		}
	}
}

// Begin claims a position that Unmade has just given. It returns how many senders have died while that was theirs.
func (o *Outbox) Begin(pos Position) (losses int) {
	e := o.find(pos, unmade)
	e.state, e.notice = making, nil
	return e.losses
}

// Announce sets the notice that Explain gives while a claim lasts.
func (o *Outbox) Announce(n Notice) {
	if e := o.find(n.Position, making); e != nil {
		e.notice = &n
	}
}

// Abandon ends a claim, so that the position may be claimed again.
func (o *Outbox) Abandon(pos Position) {
	if e := o.find(pos, making); e != nil {
		e.state = unmade
	}
}

// Fail ends a claim with a notice, which Explain gives from then on.
func (o *Outbox) Fail(n Notice) {
	if e := o.find(n.Position, making); e != nil {
		e.state, e.notice = failed, &n
	}
}

// Deliver ends a claim with its payload, whose memory it takes, and with that payload's [Checksum].
func (o *Outbox) Deliver(pos Position, payload []byte, sum uint32) {
	e := o.find(pos, making)
	if e == nil {
		recycle.Put(payload)
		return
	}
	e.state, e.payload, e.sum = made, payload, sum
	e.sentTo = e.from
}

// DeliverLocally ends a claim whose payload goes to a [Local]. That counts
// as sent whole, so it is made again if the receiver finds it lost.
func (o *Outbox) DeliverLocally(pos Position) {
	if e := o.find(pos, making); e != nil {
		e.state, e.sentTo = freed, math.MaxInt
	}
}

// UnsentBefore counts the payloads before a position that are made, and have not left whole.
func (o *Outbox) UnsentBefore(pos Position) (count int) {
	for i := range o.entries {
		if e := &o.entries[i]; e.state == made && e.Compare(pos) < 0 && e.sentTo < chunkCount(len(e.payload), o.chunkSize) {
			count++
		}
	}
	return count
}

// sendable returns the first entry with a chunk that is granted and unsent, or nil.
func (o *Outbox) sendable() *entry {
	for i := range o.entries {
		if e := &o.entries[i]; e.state == made && e.sentTo < min(e.to, chunkCount(len(e.payload), o.chunkSize)) {
			return e
		}
	}
	return nil
}

// CanSend reports whether NextChunk has a chunk.
func (o *Outbox) CanSend() bool { return o.sendable() != nil }

// NextChunk returns the message of the earliest chunk that may leave, or nil, and takes it for sent.
// Unless keep is set, a payload is freed with its last chunk, and must be made again if it is lost.
func (o *Outbox) NextChunk(keep bool) []byte {
	e := o.sendable()
	if e == nil {
		return nil
	}
	start := e.sentTo * o.chunkSize
	c := chunk{Position: e.Position, size: len(e.payload), index: e.sentTo, sum: e.sum, data: e.payload[start:min(start+o.chunkSize, len(e.payload))]}
	message := c.appendTo(recycle.Get(maxChunkHeader + len(c.data)))
	e.sentTo++
	if !keep && start+len(c.data) == len(e.payload) {
		recycle.Put(e.payload)
		e.state, e.payload = freed, nil
	}
	return message
}

// Explain returns the notice on an overdue position, given the reason for which it would not have been begun.
func (o *Outbox) Explain(pos Position, sender, whyQueued string) Notice {
	n := Notice{Position: pos, Sender: sender, Verdict: Begun, Detail: "is making it"}
	switch e := o.entries[slices.IndexFunc(o.entries, func(e entry) bool { return e.Position == pos })]; {
	case e.state == unmade:
		n.Verdict, n.Detail = Queued, whyQueued
	case e.state == made || e.state == freed:
		n.Detail, n.round, n.sentTo = "is sending it", e.round, e.sentTo
	case e.notice != nil:
		return *e.notice
	}
	return n
}

// Held returns the memory of the payloads that the receiver has not yet confirmed.
func (o *Outbox) Held() (bytes int) {
	for i := range o.entries {
		bytes += cap(o.entries[i].payload)
	}
	return bytes
}
