package storage

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

func TestTheHeadersThatAskForAPause(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		0:                {"Retry-After": {"soon"}, "Ratelimit": {`"api";r=9;t=55`}},
		7 * time.Second:  {"Retry-After": {"7"}},
		55 * time.Second: {"Ratelimit": {`"resolvers";r=0;t=55`}},
		time.Minute:      {"Retry-After": {"Thu, 01 Jan 2026 00:01:00 GMT"}, "Date": {"Thu, 01 Jan 2026 00:00:00 GMT"}},
	} {
		if got := pauseAsked(header); got != want {
			t.Errorf("%v gives %v, want %v", header, got, want)
		}
	}
}

func TestRetryAfterHoldsAllReadsOfAHost(t *testing.T) {
	server, address := served(t, noise(10))
	store := Unrestricted()
	store.limits.retryFor = 900 * time.Millisecond // The pause is not a part of that.
	askForPause := func(seconds string) {
		var asked atomic.Pointer[time.Time]
		server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if asked.CompareAndSwap(nil, new(time.Now())) {
				w.Header().Set("Retry-After", seconds)
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			if waited := time.Since(*asked.Load()); waited < time.Second {
				t.Errorf("a request came after %v", waited)
			}
			serve.ServeHTTP(w, r)
		})
	}
	askForPause("1")
	requireContent(t, store, address, noise(10))
	askForPause("3000")
	for _, path := range []string{address, address + "-other"} {
		_, err := readAll(t, store, path)
		requireError(t, err, "429 Too Many Requests, and asked for a pause of 50m")
	}
}

func TestATrickleIsAskedForAgainFromWhereItStood(t *testing.T) {
	content := noise(minReadAhead)
	server, address := served(t, content)
	store := Unrestricted()
	store.limits.idleTimeout = 300 * time.Millisecond
	var resumed atomic.Bool
	server.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.Header.Get("Range") != fmt.Sprint("bytes=0-", len(content)-1) {
			resumed.Store(true)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		for i := 0; r.Context().Err() == nil; i++ {
			_, _ = w.Write(content[i : i+1])
			_ = http.NewResponseController(w).Flush()
			time.Sleep(10 * time.Millisecond)
		}
	})
	requireContent(t, store, address, content)
	if !resumed.Load() {
		t.Error("the rest was not asked for")
	}
}

func TestAStoreThatAnswersARangePastTheEndWithTheWholeFile(t *testing.T) {
	content := noise(maxUnranged + 1000)
	server, address := served(t, content)
	for _, saysSo := range []bool{false, true} {
		server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			var first, last int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); err == nil && last >= len(content) {
				r.Header.Set("Range", map[bool]string{true: "bytes=0-"}[saysSo])
			}
			serve.ServeHTTP(w, r)
		})
		for _, offset := range []int{len(content) - 100, len(content), len(content) + 100} {
			got := make([]byte, 500)
			n, info, err := Unrestricted().remote.readAt(t.Context(), address, 0, got, int64(offset))
			if err != nil || !bytes.Equal(got[:n], content[min(offset, len(content)):]) || info.Size != int64(len(content)) {
				t.Errorf("from %d: %d bytes of %+v, %v", offset, n, info, err)
			}
		}
	}
}
