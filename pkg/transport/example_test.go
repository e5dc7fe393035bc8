package transport_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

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
		mine := func(pos transport.Position) bool { return pos.Step%2 == parity }
		sender := must(transport.NewSender(conn, transport.SenderOptions{
			Feed: "demo", Name: name,
			OnWant: func(s *transport.Sender, _ []transport.Position) {
				for pos, _, ok := s.Urgent(mine); ok; pos, _, ok = s.Urgent(mine) {
					if s.Begin(pos) {
						s.Deliver(pos, []byte("made by "+name))
					}
				}
			},
		}))
		defer sender.Close()
	}

	receiver := must(transport.NewReceiver(conn, transport.ReceiverOptions{Feed: "demo"}))
	defer receiver.Close()
	receiver.Extend(transport.Position{Epoch: 7}, 3)
	for range 3 {
		pos, payload, err := receiver.Next(context.Background())
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%v: %s\n", pos, payload)
	}
	// Output:
	// step 0 of epoch 7: made by even
	// step 1 of epoch 7: made by odd
	// step 2 of epoch 7: made by even
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
