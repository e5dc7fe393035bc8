package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/worker/queue"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

func TestAReadAheadAsksTheLeaderForAsLongAsItsGroupLasts(t *testing.T) {
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS does not start")
	}
	dialer := control.Dialer{Options: []nats.Option{nats.InProcessServer(s), nats.Timeout(time.Minute)}}
	bus, err := dialer.Connect(t.Context(), "test", hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Conn.Close()

	q, record := queue.New("worker", 1<<20, transport.ChunkSize, rand.New(rand.NewPCG(0, 0))), message.Group{OrderKey: control.NewOrderKey()}
	g := q.SetLease("group", "test.group", &message.Lease{Share: message.Share{Lanes: message.AllLanes, Stride: 1}, Group: record})
	stopLeader, err := bus.ServeCopies(func(query control.CopyQuery) (control.CopyRange, string) {
		return control.CopyRange{Bytes: []byte(query.Group)}, record.OrderKey
	})
	if err != nil {
		t.Fatal(err)
	}
	// As that of a read ahead, this context has the group's values and outlives it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(g.Context), time.Minute)
	defer cancel()
	read, p := CopiesFromLeader(bus), make([]byte, len(g.ID))
	if _, _, err := read(ctx, "copy", p, 0); err != nil || string(p) != g.ID {
		t.Fatalf("read %q, %v", p, err)
	}

	stopLeader()
	q.Close()
	if _, _, err := read(ctx, "copy", p, 0); !errors.Is(err, errGroupEnded) {
		t.Errorf("after the group has ended: %v", err)
	}
}
