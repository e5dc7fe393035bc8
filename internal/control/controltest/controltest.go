// Package controltest gives tests a real NATS server in their own process.
package controltest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Start returns the option that connects to a new server. A maxPayload of 0 is the default.
func Start(t testing.TB, maxPayload int32) nats.Option {
	t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, MaxPayload: maxPayload})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return nats.InProcessServer(s)
}

// Connect returns a connection to a new server with default limits.
func Connect(t testing.TB) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect("", Start(t, 0), nats.Timeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}
