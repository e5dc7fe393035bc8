package storage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
)

// TestMain makes a server of its own the proxy for all but loopback, so that no library's default address is ever reached.
func TestMain(m *testing.M) {
	var stray atomic.Pointer[string]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stray.Store(&r.Host)
		w.WriteHeader(http.StatusTeapot)
	}))
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		os.Setenv(name, value)
	}
	status := m.Run()
	if host := stray.Load(); host != nil {
		fmt.Println("a test tried to reach", *host)
		status = 1
	}
	os.Exit(status)
}
