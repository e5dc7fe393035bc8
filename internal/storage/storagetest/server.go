// Package storagetest runs servers on loopback for tests: HTTP, a real S3, and imitations of the other stores.
package storagetest

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// A Fault stands before a server's handler, and may answer in its place.
type Fault func(w http.ResponseWriter, r *http.Request, serve http.Handler)

// Server counts what it is asked, and can be made to fail.
type Server struct {
	URL             string
	Requests, Bytes atomic.Int64

	fault atomic.Pointer[Fault]
}

// ServeFolder serves a folder over HTTP, with ranges, until the test ends.
func ServeFolder(t testing.TB, folder string) *Server {
	return Serve(t, http.FileServer(http.Dir(folder)))
}

// Serve serves a handler until the test ends.
func Serve(t testing.TB, handler http.Handler) *Server {
	s := new(Server)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		w = counter{w, &s.Bytes}
		if fault := s.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, handler)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Inject puts fault before every later request; nil heals the server.
func (s *Server) Inject(fault Fault) { s.fault.Store(&fault) }

// Reset sets the counts to zero.
func (s *Server) Reset() {
	s.Requests.Store(0)
	s.Bytes.Store(0)
}

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

type cutter struct{ http.ResponseWriter }

func (c cutter) Write(p []byte) (int, error) {
	_, _ = c.ResponseWriter.Write(p[:len(p)/2])
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

// CutShort sends the headers and a part of the body, and hangs up.
func CutShort(w http.ResponseWriter, r *http.Request, serve http.Handler) {
	serve.ServeHTTP(cutter{w}, r)
}

// Status answers every request with a status.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
}

// Flaky fails the first two requests for each range: one gets a 503, and one is cut short.
func Flaky() Fault {
	var mu sync.Mutex
	seen := map[string]int{}
	return func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		mu.Lock()
		key := r.URL.String() + r.Header.Get("Range")
		turn := seen[key] % 3
		seen[key]++
		mu.Unlock()
		switch turn {
		case 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 1:
			CutShort(w, r, serve)
		default:
			serve.ServeHTTP(w, r)
		}
	}
}
