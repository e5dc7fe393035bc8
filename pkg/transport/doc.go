// Package transport moves opaque payloads from any number of senders to one
// receiver over core NATS, each payload once and in order.
//
// The receiver pulls. It publishes everything that it still wants in one
// message, which is cursor, credit and retry at once, and senders answer with
// chunks. Any message may be lost, repeated or delayed, and any sender may die,
// provided that some sender can make a wanted payload again.
//
// A receiver holds at most twice its credit plus one payload, and has under
// 32 MiB on the way, so a broker with default limits carries payloads of any
// size below 2 GiB. A receiver that wants nothing sends nothing and runs no timer.
package transport
