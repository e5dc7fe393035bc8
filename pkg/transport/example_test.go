package transport_test

import (
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

// Two senders make the even and the odd steps, and the receiver gets them in order.
func Example() {
	broker := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true}))
	broker.Start()
	defer broker.Shutdown()
	broker.ReadyForConnections(time.Minute)
	conn := must(nats.Connect("", nats.InProcessServer(broker)))
	defer conn.Close()

	for parity, name := range []string{"even", "odd"} {
		outbox := transport.NewOutbox(transport.ChunkSize)
		must(conn.Subscribe(transport.WantSubject("demo"), func(msg *nats.Msg) {
			for want := range transport.Wants(msg.Data) {
				outbox.Update(want, func(pos transport.Position) bool { return pos.Step%2 == parity })
				for pos := range outbox.Unmade() {
					payload := []byte("made by " + name)
					outbox.Begin(pos)
					outbox.Deliver(pos, payload, transport.Checksum(payload))
				}
				for outbox.CanSend() {
					_ = conn.Publish(transport.BatchSubject("demo", want.Feed, want.Rank), outbox.NextChunk(true))
				}
			}
		}))
	}

	batches := must(conn.SubscribeSync(transport.BatchSubject("demo", 0, 0)))
	window := transport.NewWindow(transport.Limits{Credit: 1 << 20, Slots: 8, InFlight: 1 << 20, ChunkSize: transport.ChunkSize}, recycle.Heap{})
	window.Extend(transport.Span{Count: 3})
	for taken := 0; taken < 3; {
		if window.WantChanged() {
			_ = conn.Publish(transport.WantSubject("demo"), window.NextWant(0, 0).AppendTo(nil))
		}
		if msg, err := batches.NextMsg(transport.TickInterval); err == nil {
			window.Handle(msg.Data)
		} else {
			window.Tick(0)
		}
		for ; window.CanPop(); taken++ {
			payload, _, _ := window.Pop()
			fmt.Printf("step %d: %s\n", taken, payload)
		}
	}
	// Output:
	// step 0: made by even
	// step 1: made by odd
	// step 2: made by even
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
