package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func folderOf(t *testing.T, files map[string][]byte) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func served(t *testing.T, content []byte) (server *storagetest.Server, address string) {
	t.Helper()
	server = storagetest.ServeFolder(t, folderOf(t, map[string][]byte{"set/a": content}))
	return server, server.URL + "/set/a"
}

func readAll(t *testing.T, store *Store, path string) ([]byte, error) {
	file, err := store.Open(t.Context(), path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, file.Info().Size))
}

func requireContent(t *testing.T, store *Store, path string, want []byte) {
	t.Helper()
	if got, err := readAll(t, store, path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: got %d bytes and %v, want its %d bytes", path, len(got), err, len(want))
	}
}

func requireError(t *testing.T, err error, phrase string) {
	t.Helper()
	if _, named := errors.AsType[*Error](err); !named || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want a storage error with %q", err, phrase)
	}
}

func TestARemoteFileReadsLikeALocalOne(t *testing.T) {
	for _, size := range []int{0, 1, minReadAhead, minReadAhead + 1, 200_000} {
		_, address := served(t, noise(size))
		file, err := Unrestricted().Open(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		if err := iotest.TestReader(io.NewSectionReader(file, 0, file.Info().Size), noise(size)); err != nil {
			t.Errorf("%d bytes: %.200v", size, err)
		}
	}
}

func TestSmallReadsShareRequests(t *testing.T) {
	content := noise(20 << 20)
	server, address := served(t, content)
	for _, stride := range []int{512, 200_000} { // Lines, and a tar's headers.
		server.Reset()
		file, err := Unrestricted().Open(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, 512)
		for offset := 0; offset+len(got) <= len(content); offset += stride {
			if _, err := file.ReadAt(got, int64(offset)); err != nil || !bytes.Equal(got, content[offset:][:len(got)]) {
				t.Fatalf("at %d: %v", offset, err)
			}
		}
		if server.Requests.Load() > 15 || server.Bytes.Load() > int64(len(content)) {
			t.Errorf("reads %d apart cost %d requests and %d bytes", stride, server.Requests.Load(), server.Bytes.Load())
		}
	}
}

func TestAServerThatIgnoresRange(t *testing.T) {
	content := noise(maxUnranged + 1<<20)
	server, address := served(t, content)
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		r.Header.Del("Range")
		serve.ServeHTTP(w, r)
	})
	file, err := Unrestricted().Open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]byte, 100)
	if _, err := file.ReadAt(got, 300_000); err != nil || !bytes.Equal(got, content[300_000:][:100]) {
		t.Errorf("wrong bytes, or %v", err)
	}
	_, err = file.ReadAt(got, int64(len(content)-100))
	requireError(t, err, "ignores Range")

	server.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write(content[:100_000]) })
	requireContent(t, Unrestricted(), address, content[:100_000])
}

func TestPassingFaultsAreRetried(t *testing.T) {
	server, address := served(t, noise(300_000))
	server.Inject(storagetest.Flaky())
	requireContent(t, Unrestricted(), address, noise(300_000))
}

func TestFaultsAreNamedAndNeverPassForAnEndOrAMissingFile(t *testing.T) {
	server, address := served(t, noise(300_000))
	store := Unrestricted()
	store.limits.retryFor = 30 * time.Millisecond
	for phrase, fault := range map[string]storagetest.Fault{
		"503 Service Unavailable": storagetest.Status(http.StatusServiceUnavailable),
		"403 Forbidden":           storagetest.Status(http.StatusForbidden),
		"cut short":               storagetest.CutShort,
		"gave up after":           func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		`the range "bytes 5-`: func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			r.Header.Set("Range", "bytes=5-")
			serve.ServeHTTP(w, r)
		},
	} {
		server.Inject(fault)
		_, err := readAll(t, store, strings.Replace(address, "//", "//me:secret@", 1)+"?sig=secret")
		requireError(t, err, phrase)
		for _, other := range []error{io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrPermission} {
			if errors.Is(err, other) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q passes for %q, or tells a secret", err, other)
			}
		}
	}
	server.Inject(nil)
	server.Reset()
	if _, err := store.Stat(t.Context(), address+"-missing"); !errors.Is(err, fs.ErrNotExist) || server.Requests.Load() != 1 {
		t.Errorf("a missing file gives %v after %d requests", err, server.Requests.Load())
	}
	_, err := store.List(t.Context(), server.URL+"/set")
	requireError(t, err, "HTTP cannot list a folder")
}

func TestRedirectsStayInsideWhatIsAllowed(t *testing.T) {
	target, address := served(t, noise(100_000))
	front, moved := served(t, nil)
	front.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, address, http.StatusFound)
	})
	narrow, err1 := Open([]string{front.URL})
	wide, err2 := Open([]string{front.URL, target.URL + "/set"})
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	_, err := readAll(t, narrow, moved)
	requireError(t, err, "redirects to "+address)
	if !errors.Is(err, ErrNotAllowed) || target.Requests.Load() != 0 {
		t.Errorf("got %v, and the target got %d requests", err, target.Requests.Load())
	}
	requireContent(t, wide, moved, noise(100_000))
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestASlowReadIsNamedAndThenCompleted(t *testing.T) {
	server, address := served(t, noise(1000))
	warnings, store := make(lines, 1), Unrestricted()
	store.WarnTo(hclog.New(&hclog.LoggerOptions{Output: warnings}))
	store.limits.slow, store.limits.idleTimeout = 50*time.Millisecond, 10*time.Millisecond
	var healed atomic.Bool
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if !healed.Load() {
			<-r.Context().Done()
			return
		}
		serve.ServeHTTP(w, r)
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		requireContent(t, store, address, noise(1000))
	}()
	if warning := <-warnings; !strings.Contains(warning, address) || !strings.Contains(warning, "sent nothing") || store.Activity().Oldest != address {
		t.Errorf("the warning is %q, and the oldest read %q", warning, store.Activity().Oldest)
	}
	healed.Store(true)
	<-done
	if oldest := store.Activity().Oldest; oldest != "" {
		t.Errorf("%s is still in flight", oldest)
	}
}
