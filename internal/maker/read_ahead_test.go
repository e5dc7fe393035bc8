package maker

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

// readAheadOfTwo returns one with room for two files, and a request for each byte of a file in which byte i is i.
func readAheadOfTwo(t *testing.T) (*readAhead, *storagetest.Server, []storage.Want) {
	folder, content := t.TempDir(), []byte{0, 1, 2, 3, 4}
	if err := os.WriteFile(filepath.Join(folder, "a"), content, 0o600); err != nil {
		t.Fatal(err)
	}
	server := storagetest.ServeFolder(t, folder)
	var wants []storage.Want
	for i := range content {
		wants = append(wants, storage.Want{Path: server.URL + "/a", Offset: int64(i), Size: 1, Wait: func(read func()) { read() }})
	}
	return newReadAhead(storage.Unrestricted(), semaphore.NewWeighted(4*minRowBytes), 2*minRowBytes), server, wants
}

func awaitThat(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func requireByte(t *testing.T, file storage.File, offset int64) {
	t.Helper()
	got := make([]byte, 1)
	if _, err := file.ReadAt(got, offset); err != nil || int64(got[0]) != offset {
		t.Fatalf("byte %d is %d: %v", offset, got[0], err)
	}
}

func mustFetch(t *testing.T, a *readAhead, want storage.Want) storage.File {
	t.Helper()
	file, err := a.fetch(t.Context(), want)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	requireByte(t, file, want.Offset)
	return file
}

func TestReadingAheadKeepsToItsMemoryAndAsksForNothingTwice(t *testing.T) {
	a, server, wants := readAheadOfTwo(t)
	a.add(t.Context(), wants[:3])
	a.add(t.Context(), wants[2:])
	awaitThat(t, "two files are requested", func() bool { return server.Requests.Load() >= 2 })
	if !a.memory.TryAcquire(2*minRowBytes) || a.memory.TryAcquire(1) {
		t.Fatal("it does not hold exactly its share of the memory")
	}
	// The last has had no memory yet, and must not wait for any.
	for _, i := range []int{4, 0, 1, 2, 3} {
		mustFetch(t, a, wants[i])
	}
	awaitThat(t, "its memory is free", func() bool { return a.memory.TryAcquire(2 * minRowBytes) })
	if got := server.Requests.Load(); got != int64(len(wants)) {
		t.Errorf("%d files took %d requests", len(wants), got)
	}
}

func TestAStepThatIsGoneDropsOnlyTheFilesThatNoRowHasTaken(t *testing.T) {
	a, server, wants := readAheadOfTwo(t)
	step, forget := context.WithCancel(t.Context())
	a.add(step, wants)
	awaitThat(t, "two files are requested", func() bool { return server.Requests.Load() >= 2 })
	waits := 0
	wants[0].Wait = func(read func()) {
		waits++
		read()
	}
	taken := mustFetch(t, a, wants[0])
	forget()
	awaitThat(t, "its memory is free", func() bool { return a.memory.TryAcquire(4 * minRowBytes) })
	requireByte(t, taken, 4)
	if waits != 1 {
		t.Errorf("the row gave up its CPU %d times for one more request", waits)
	}
}

func TestAFaultThatReadingAheadMetIsNotTheRows(t *testing.T) {
	a, server, wants := readAheadOfTwo(t)
	server.Inject(storagetest.Status(http.StatusForbidden))
	a.add(t.Context(), wants[:1])
	<-a.reads[keyOf(wants[0])].done
	server.Inject(nil)
	mustFetch(t, a, wants[0])
}
