package storage

import (
	"bytes"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// forgetful is a listener behind a gateway that can lose its connections without telling either end.
type forgetful struct {
	net.Listener
	losses *atomic.Int64
}

func (l forgetful) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return losable{conn, l.losses, l.losses.Load()}, err
}

type losable struct {
	net.Conn
	losses  *atomic.Int64
	earlier int64
}

func (c losable) Write(p []byte) (int, error) {
	if c.losses.Load() > c.earlier {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestALostHTTP2ConnectionIsReplaced(t *testing.T) {
	content, losses := noise(1000), new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the request came by %s", r.Proto)
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	server.Listener, server.EnableHTTP2 = forgetful{server.Listener, losses}, true
	server.StartTLS()
	defer server.Close()

	store := Unrestricted()
	store.limits.idleTimeout, store.limits.retryFor = 200*time.Millisecond, 2*time.Minute
	store.remote = newRemote(store, nil)
	store.remote.client.transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	requireContent(t, store, server.URL+"/a", content)
	losses.Add(1)
	requireContent(t, store, server.URL+"/a", content)
}
