package control

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// A CopyQuery asks the leader for a range of an unpacked copy of an archive, for a batch of a group.
type CopyQuery struct {
	Group  string `json:"group"`
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Size   int    `json:"size"`
}

// A CopyRange answers a [CopyQuery].
type CopyRange struct {
	// Failure says why the leader cannot read the copy. If it is set, nothing else is.
	Failure string
	// FileSize and Modified are those of the whole copy.
	FileSize, Modified int64
	// Bytes is shorter than what was asked for only at the copy's end.
	Bytes []byte
}

const (
	// A range travels as its FileSize, its Modified and its Bytes. A failure travels in place of the bytes, with a size of -1.
	copyHeader = 8 + 8
	// MaxCopyRange is the most that one query may ask for.
	MaxCopyRange = pageSize - copyHeader
	// copiesInFlight keeps one worker's ranges from holding up the orders, which share their connection.
	copiesInFlight = 16
	// copiesServed bounds the ranges that the leader holds for all workers together.
	copiesServed = 32
)

// ServeCopies answers queries until stop is called. read returns the group's key, or "" if the worker should ask again later.
//
// The ranges have a connection of their own, since on a full link they would hold up the leader's other messages.
func (b *Bus) ServeCopies(read func(CopyQuery) (r CopyRange, key string)) (stop func(), err error) {
	conn, err := b.Dial(b.Dialer)
	if err != nil {
		return nil, err
	}
	Subscribe(conn, b.subject("unpacked", "leader"), serveAtMost(copiesServed, func(q CopyQuery) ([]byte, string) {
		if q.Offset < 0 || q.Size < 0 || q.Size > MaxCopyRange {
			return nil, ""
		}
		r, key := read(q)
		if r.Failure != "" {
			r = CopyRange{FileSize: -1, Bytes: []byte(FitText(r.Failure))}
		}
		header := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(r.FileSize)), uint64(r.Modified))
		return slices.Concat(header, r.Bytes), key
	}))
	go b.watchSecondConnection(conn)
	return conn.Close, nil
}

// watchSecondConnection makes it a trouble that conn stays down while the bus's own is up. It returns once conn is closed.
func (b *Bus) watchSecondConnection(conn *nats.Conn) {
	// After an outage, each connection comes back in its own time.
	const poll, patience = time.Second, 5
	for misses := 0; !conn.IsClosed(); time.Sleep(poll) {
		misses++
		if conn.IsConnected() || !b.Conn.IsConnected() {
			misses = 0
		}
		if misses > patience {
			b.faults.Note("NATS refuses a second connection, so workers get no unpacked archives from here: raise its max_connections", 3*poll)
		}
	}
}

// FetchCopy waits for the leader's answer.
func (b *Bus) FetchCopy(ctx context.Context, key string, q CopyQuery) (CopyRange, error) {
	for failures := 0; ; failures++ {
		select {
		case b.copyTurns <- struct{}{}:
		case <-ctx.Done():
			return CopyRange{}, ctx.Err()
		}
		doc, err := b.fetch(ctx, b.subject("unpacked", "leader"), key, q, pageSize)
		<-b.copyTurns
		switch {
		case errors.Is(err, ErrNoAnswer) && retries.Sleep(ctx, failures):
			continue
		case err != nil:
			return CopyRange{}, fmt.Errorf("asking the coordinator for it: %w", err)
		case len(doc) < copyHeader:
			return CopyRange{}, fmt.Errorf("the coordinator's answer has only %d bytes", len(doc))
		}
		r := CopyRange{FileSize: int64(binary.LittleEndian.Uint64(doc)), Modified: int64(binary.LittleEndian.Uint64(doc[8:])), Bytes: doc[copyHeader:]}
		if r.FileSize < 0 {
			return CopyRange{Failure: string(r.Bytes)}, nil
		}
		return r, nil
	}
}
