package cli

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func TestStatusPassesOverAServerThatEndsUnlessItIsNamed(t *testing.T) {
	temp, err := os.MkdirTemp("/tmp", "") // A test's own folder is too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(temp)
	t.Setenv("TMPDIR", temp)
	path := filepath.Join(loadersFolder(), "server", "socket")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	_, err = gatherStatus(t.Context(), "", time.Second)
	jobtest.RequireError(t, err, "no loader of yours runs a server")
	_, err = gatherStatus(t.Context(), path, time.Second)
	jobtest.RequireError(t, err, path)
}
