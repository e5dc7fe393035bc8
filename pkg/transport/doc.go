// Package transport moves opaque payloads from any number of senders to one receiver over core NATS,
// each payload once and in order. Such a sequence is a feed. The feeds of one host form a group,
// which shares one subject for its wants, while each feed has its own for its payloads.
//
// The receiver keeps a [Window] for each feed, and each sender an [Outbox]. Neither owns a clock,
// a goroutine or a socket, and neither is safe for concurrent use: their owners carry the messages,
// as the example shows. Which sender makes which position is the owners' business. If two make the
// same, only work is lost.
//
// # The protocol
//
// The receiver pulls. There are three messages:
//
//   - A [Want], from the receiver, lists every payload that a feed lacks, with the range of bytes that
//     may be sent now. It replaces the feed's earlier wants. So it is also the acknowledgement: a payload
//     that is no longer listed may be freed. It is repeated, ever more slowly, for as long
//     as a payload is late. One message holds the wants of many feeds.
//   - A chunk, from a sender, carries up to 512 KiB of one payload.
//   - A [Notice], from a sender, says why a payload is late, or that it has failed. A chunk is sent
//     again only when a notice has overtaken it, so a slow link never fills with repeats.
//
// Any message may be lost, repeated or delayed, and any sender may die, provided
// that some sender can make a wanted payload again.
//
// A window holds at most twice its credit plus one payload, the one that it handed over last included.
// It bounds what is on the way too, so a broker with default limits carries payloads of any size
// below 2 GiB. A window that lacks nothing sends nothing and needs no tick.
package transport
