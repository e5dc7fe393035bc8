package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// pingTimeout lets the answer come within the second that Kubernetes gives a probe.
const pingTimeout = 800 * time.Millisecond

// serveHTTP answers from before the daemon connects until it has drained, which begins when life ends.
func (p *Process) serveHTTP(life context.Context) (stop func(), err error) {
	if p.http == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", p.http)
	if err != nil {
		return nil, fmt.Errorf("--http: %w: give a free HOST:PORT or :PORT", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := p.ready(r.Context(), life); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", p.Metrics.Handler())
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.Log.Error("--http no longer answers", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}

func (p *Process) ready(request, life context.Context) error {
	ctx, cancel := context.WithTimeout(request, pingTimeout)
	defer cancel()
	switch servers := p.serving.Load(); {
	case life.Err() != nil:
		return errors.New("draining")
	case servers == nil:
		return errors.New("starting")
	case servers.Bus.Trouble() != "":
		return errors.New(servers.Bus.Trouble())
	case servers.Etcd.Trouble() != "":
		return errors.New(servers.Etcd.Trouble())
	case servers.Etcd.Ping(ctx) != nil:
		return errors.New("etcd is unreachable")
	}
	return nil
}
