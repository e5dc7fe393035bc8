package control

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/order"
)

var testGroup = message.Group{Job: "00", JobKey: JobKey(nil), OrderKey: NewOrderKey()}

// startServer returns a dialer for a new server in this process.
func startServer(t *testing.T, options *server.Options) Dialer {
	options.DontListen, options.NoSigs, options.NoLog = true, true, true
	s, err := server.NewServer(options)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return Dialer{Options: []nats.Option{nats.InProcessServer(s), nats.Timeout(time.Minute)}}
}

func connect(t *testing.T, d Dialer) *Bus {
	b, err := d.Connect(t.Context(), "test", hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Conn.Close)
	return b
}

func TestADocumentLargerThanAMessageIsBuiltOnce(t *testing.T) {
	b, doc := connect(t, startServer(t, &server.Options{})), make([]byte, 5*pageSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(doc)
	var builds atomic.Int64
	Subscribe(b.Conn, "doc", serve(func(struct{}) ([]byte, string) {
		builds.Add(1)
		return doc, testGroup.JobKey
	}))
	if got, err := b.fetch(t.Context(), "doc", testGroup.JobKey, struct{}{}, MaxJob); err != nil || !bytes.Equal(got, doc) || builds.Load() != 1 {
		t.Errorf("got %d of %d bytes from %d builds, %v", len(got), len(doc), builds.Load(), err)
	}
	if _, err := b.fetch(t.Context(), "doc", testGroup.JobKey, struct{}{}, pageSize); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestAnswersAreBoundedAndARepeatInHandGetsNone(t *testing.T) {
	const most, requests = 2, 6
	b, gate := connect(t, startServer(t, &server.Options{})), make(chan struct{})
	var begun atomic.Int64
	handle := serveAtMost(most, func(int) ([]byte, string) {
		begun.Add(1)
		<-gate
		return nil, testGroup.JobKey
	})
	replies, err := b.Conn.SubscribeSync("reply.*")
	if err != nil {
		t.Fatal(err)
	}
	for i := range 3 * requests {
		handle(&nats.Msg{Sub: replies, Reply: fmt.Sprint("reply.", i%requests), Data: fmt.Appendf(nil, `{"query": %d}`, i%requests)})
	}
	for begun.Load() < most {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(50 * time.Millisecond) // A further answer would begin meanwhile.
	if got := begun.Load(); got != most {
		t.Errorf("%d answers are being made, want %d", got, most)
	}
	close(gate)
	for range requests {
		if _, err := replies.NextMsg(time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	if reply, err := replies.NextMsg(50 * time.Millisecond); err == nil {
		t.Errorf("a repeat was answered, at %s", reply.Subject)
	}
}

func TestAJobIsAwaitedAndChecked(t *testing.T) {
	b := connect(t, startServer(t, &server.Options{}))
	time.AfterFunc(retries.First/2, func() { b.ServeJob(testGroup, []byte("a job")) })
	if _, err := b.FetchJob(t.Context(), testGroup); err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("under a wrong digest: %v", err)
	}
	for _, key := range []string{"", NewOrderKey(), Digest(nil)} {
		if _, err := b.FetchJob(t.Context(), message.Group{Job: "00", JobKey: key}); !errors.Is(err, errSeal) {
			t.Errorf("with the key %q: %v", key, err)
		}
	}
}

func TestPagesOfTwoLeadersAreNotJoined(t *testing.T) {
	b := connect(t, startServer(t, &server.Options{}))
	leader := func(content string) nats.MsgHandler {
		return serve(func(struct{}) ([]byte, string) { return bytes.Repeat([]byte(content), 2*pageSize), testGroup.OrderKey })
	}
	next, later := leader("a"), leader("b")
	Subscribe(b.Conn, "doc", func(msg *nats.Msg) {
		next(msg)
		next = later
	})
	if got, err := b.fetch(t.Context(), "doc", testGroup.OrderKey, struct{}{}, maxOrders); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestOnlyTheOrdersThatFitInAnAnswerAreCut(t *testing.T) {
	b, cuts := connect(t, startServer(t, &server.Options{})), atomic.Int64{}
	b.ServeOrders(func(q message.OrderQuery) (string, []func() order.Order, func()) {
		cutters := make([]func() order.Order, len(q.Places))
		for i := 1; i < len(cutters); i++ {
			cutters[i] = func() order.Order {
				cuts.Add(1)
				return order.Order{Step: i, Rows: []order.Row{{Key: strings.Repeat("k", 3*pageSize)}}}
			}
		}
		return testGroup.OrderKey, cutters, func() {}
	})
	orders, _, err := b.FetchOrders(t.Context(), testGroup.OrderKey, message.OrderQuery{Places: make([]message.Place, 3)})
	if err != nil || orders[0] != nil || orders[1].Step != 1 || orders[2] != nil || cuts.Load() != 1 {
		t.Errorf("%d orders were cut, %v", cuts.Load(), err)
	}
}

func TestABrokerThatCannotCarryAChunkIsRefused(t *testing.T) {
	_, err := startServer(t, &server.Options{MaxPayload: 64 << 10}).Connect(t.Context(), "test", hclog.NewNullLogger())
	if err == nil || !strings.Contains(err.Error(), "max_payload") {
		t.Errorf("got %v", err)
	}
}

func TestDroppedMessagesAreATrouble(t *testing.T) {
	b := connect(t, startServer(t, &server.Options{}))
	sub, err := b.Conn.SubscribeSync("flood")
	if err := errors.Join(err, sub.SetPendingLimits(1, -1), b.Conn.Publish("flood", nil), b.Conn.Publish("flood", nil)); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(b.Trouble(), "too slowly"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the trouble is %q", b.Trouble())
		}
	}
}

func TestARefusedConnectionForCopiesIsATrouble(t *testing.T) {
	b := connect(t, startServer(t, &server.Options{MaxConn: 1}))
	stop, err := b.ServeCopies(func(CopyQuery) (CopyRange, string) { return CopyRange{}, "" })
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(b.Trouble(), "max_connections"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the trouble is %q", b.Trouble())
		}
	}
}

func TestALongReasonFitsInAStatus(t *testing.T) {
	if got := FitText("the read of " + strings.Repeat("&", 1<<18) + " is slow"); len(got) > 2*maxText || !strings.HasSuffix(got, "is slow") {
		t.Errorf("%d bytes are left", len(got))
	}
}
