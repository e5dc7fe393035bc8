package control

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func broker(t *testing.T, maxPayload int32) Dialer {
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, MaxPayload: maxPayload})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return Dialer{Options: []nats.Option{nats.InProcessServer(s)}}
}

func TestADocumentLargerThanAMessageIsFetchedOnceItIsServed(t *testing.T) {
	conn, err := broker(t, 0).Connect(t.Context(), hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	doc := make([]byte, 5*pageSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(doc)
	time.AfterFunc(retryPause/2, func() {
		if _, err := ServeJob(conn, "00", doc); err != nil {
			t.Error(err)
		}
	})
	if got, err := fetch(t.Context(), conn, jobPrefix+"00", struct{}{}, MaxJob); err != nil || !bytes.Equal(got, doc) {
		t.Errorf("got %d of %d bytes, %v", len(got), len(doc), err)
	}
	if _, err := fetch(t.Context(), conn, jobPrefix+"00", struct{}{}, pageSize); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := FetchJob(t.Context(), conn, "00"); err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("under a wrong digest: %v", err)
	}
}

func TestABrokerThatCannotCarryAChunkIsRefused(t *testing.T) {
	if _, err := broker(t, 64<<10).Connect(t.Context(), hclog.NewNullLogger()); err == nil || !strings.Contains(err.Error(), "max_payload") {
		t.Errorf("got %v", err)
	}
}
