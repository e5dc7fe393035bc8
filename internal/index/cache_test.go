package index_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

func writeArchive(t *testing.T, f *jobtest.Folder, name string, samples int) {
	t.Helper()
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	members := fstest.MapFS{"a.wav": {Data: audiotest.WAV(8000, make([]int16, samples))}}
	if err := errors.Join(archive.AddFS(members), archive.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	f.Write(name, packed.Bytes())
}

func copyOf(c *catalog.Catalog) string { return strings.Clone(c.Source(0, 0).Path) }

func requireCopies(t *testing.T, f *jobtest.Folder, want ...string) {
	t.Helper()
	got, _ := filepath.Glob(filepath.Join(f.Cache, "unpacked", "*"))
	got = slices.DeleteFunc(got, func(path string) bool { return strings.HasSuffix(path, ".name") })
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Fatalf("the copies are %q, want %q", got, want)
	}
}

func TestASupersededCopyGoesOnceNoJobUsesIt(t *testing.T) {
	f := jobtest.NewFolder(t)
	indexAndClose := func() string {
		c := mustIndex(t, f, index.Options{}, "a.tar.gz")
		defer c.Close()
		return copyOf(c)
	}
	writeArchive(t, f, "a.tar.gz", 100)
	first := indexAndClose()
	if err := os.Chtimes(filepath.Join(f.Path, "a.tar.gz"), time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	running := mustIndex(t, f, index.Options{}, "a.tar.gz")
	requireCopies(t, f, first)

	writeArchive(t, f, "a.tar.gz", 200)
	second := indexAndClose()
	requireCopies(t, f, first, second)
	writeArchive(t, f, "a.tar.gz", 300)
	third := indexAndClose()
	requireCopies(t, f, first, third)
	running.Close()
	indexAndClose()
	requireCopies(t, f, third)
	if left, _ := os.ReadDir(filepath.Join(f.Cache, "unpacked")); len(left) != 2 {
		t.Errorf("a copy and its pointer should be left, not %v", left)
	}
}

func TestPruningSparesWhatIsRecentOrInUse(t *testing.T) {
	f := jobtest.NewFolder(t)
	prune := func(unusedSince time.Time) int64 {
		t.Helper()
		cache, err := index.ReadCache(f.Cache)
		if err != nil {
			t.Fatal(err)
		}
		freed, err := cache.Prune(unusedSince)
		if err != nil {
			t.Fatal(err)
		}
		return freed
	}
	copies := map[string]string{}
	for _, name := range []string{"running.tar.gz", "recent.tar.gz", "old.tar.gz"} {
		writeArchive(t, f, name, 10_000)
		c := mustIndex(t, f, index.Options{}, name)
		copies[name] = copyOf(c)
		if name != "running.tar.gz" {
			c.Close()
		}
	}
	notes := filepath.Join(f.Cache, "catalogs", "notes.txt")
	if err := os.WriteFile(notes, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	between := time.Now()
	time.Sleep(20 * time.Millisecond) // Files' times come from a coarse clock.
	mustIndex(t, f, index.Options{}, "recent.tar.gz").Close()

	if freed := prune(between); freed < 20_000 || freed > 40_000 {
		t.Errorf("pruning one archive freed %d bytes", freed)
	}
	requireCopies(t, f, copies["running.tar.gz"], copies["recent.tar.gz"])
	prune(time.Now())
	requireCopies(t, f, copies["running.tar.gz"])
	left, _ := filepath.Glob(filepath.Join(f.Cache, "catalogs", "*"))
	if len(left) != 5 || !slices.Contains(left, notes) {
		t.Errorf("a catalog, a journal, their locks and the notes should be left, not %q", left)
	}
}

func TestPruningTakesAllOfOursAndNothingElse(t *testing.T) {
	f := folderWithFunctions(t, "import random\ndef plain(text): return text\ndef drawn(text): return str(random.random())")
	f.Open(computeJob + `compute: [{call: "my.py:plain", to: [x]}, {call: "my.py:drawn", to: [y]}]`)
	// That job stays open until the test ends, so its claims are taken from it.
	if err := os.RemoveAll(filepath.Join(f.Cache, "in-use")); err != nil {
		t.Fatal(err)
	}
	writeArchive(t, f, "a.tar.gz", 100)
	c := mustIndex(t, f, index.Options{}, "a.tar.gz")
	index.RecordChange(order.Change{Catalogs: []string{filepath.Base(c.Path())}}, f.Cache, hclog.NewNullLogger())
	if err := c.SaveDerived("selection-"+strings.Repeat("a", 32), nil); err != nil {
		t.Fatal(err)
	}
	c.Close()

	const short, long = "0123456789abcdef", "0123456789abcdef0123456789abcdef"
	var foreign []string
	for _, folder := range []string{"catalogs", "unpacked"} {
		for _, name := range []string{short, long, short + ".wav", long + ".tar.gz", long + ".v2.wav", short + ".lock", "a.1.b.name", "a.2.b.name"} {
			foreign = append(foreign, filepath.Join(f.Cache, folder, name))
			if err := os.WriteFile(foreign[len(foreign)-1], []byte("mine"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	cache, err := index.ReadCache(f.Cache)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := cache.Prune(time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	left, _ := filepath.Glob(filepath.Join(f.Cache, "*", "*"))
	slices.Sort(foreign)
	if !slices.Equal(left, foreign) {
		t.Errorf("left are %q, want %q", left, foreign)
	}
}

func TestPruningSparesAJobThatStartedAfterTheCacheWasRead(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeArchive(t, f, "a.tar.gz", 100)
	mustIndex(t, f, index.Options{}, "a.tar.gz").Close()
	cache, err := index.ReadCache(f.Cache)
	if err != nil {
		t.Fatal(err)
	}
	running := mustIndex(t, f, index.Options{}, "a.tar.gz")
	if freed, err := cache.Prune(time.Now().Add(time.Hour)); freed != 0 || err != nil {
		t.Errorf("it freed %d bytes: %v", freed, err)
	}
	requireCopies(t, f, copyOf(running))
}

func TestTidyingSparesWhatIsClaimedWhileItReadsTheClaims(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeArchive(t, f, "a.tar.gz", 100)
	old := mustIndex(t, f, index.Options{}, "a.tar.gz")
	uses, oldCopy := old.Uses, copyOf(old)
	time.Sleep(20 * time.Millisecond) // Files' times come from a coarse clock.
	writeArchive(t, f, "a.tar.gz", 200)
	latest := mustIndex(t, f, index.Options{}, "a.tar.gz")
	old.Close()

	// A claim that is a pipe stops the reader of claims after it has listed them.
	pipe := filepath.Join(f.Cache, "in-use", "claim-pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	tidied := make(chan error, 1)
	go func() {
		_, err := index.ReadCache(f.Cache)
		tidied <- err
	}()
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	claim := cachedir.NewClaim(f.Cache, "catalog")
	defer claim.Release()
	claim.Add(uses...)
	moved := filepath.Join(f.Cache, "pipe")
	if err := errors.Join(os.Rename(pipe, moved), writer.Close()); err != nil {
		t.Fatal(err)
	}
	// A reader that was only about to open the pipe needs another writer.
	for ; len(tidied) == 0; time.Sleep(time.Millisecond) {
		if writer, err := os.OpenFile(moved, os.O_RDWR, 0); err == nil {
			writer.Close()
		}
	}
	if err := <-tidied; err != nil {
		t.Fatal(err)
	}
	requireCopies(t, f, oldCopy, copyOf(latest))
}

func TestAJobThatOpensDuringARemovalMakesItsFilesAgain(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeArchive(t, f, "a.tar.gz", 100)
	c := mustIndex(t, f, index.Options{}, "a.tar.gz")
	plain := copyOf(c)
	c.Close()
	removal, err := cachedir.BeginRemoval(f.Cache)
	if err != nil {
		t.Fatal(err)
	}
	removed := make(chan error)
	go func() {
		var claimed map[string]bool
		for ; len(claimed) == 0 && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			claimed, _ = cachedir.Claimed(f.Cache, time.Now())
		}
		time.Sleep(100 * time.Millisecond) // A job that did not wait would find its copy meanwhile.
		err := os.Remove(plain)
		removal.End()
		removed <- err
	}()
	running := mustIndex(t, f, index.Options{}, "a.tar.gz")
	if err := <-removed; err != nil {
		t.Fatal(err)
	}
	requireCopies(t, f, copyOf(running))
}

// NFS frees a file when another host takes its last name away.
func TestAnOpenCatalogKeepsANameWhenItIsReplaced(t *testing.T) {
	f := jobtest.NewFolder(t)
	listClips(f, 1)
	running := mustIndex(t, f, index.Options{}, "data.list")
	_, mapped := cachedCatalog(t, f)
	mustIndex(t, f, index.Options{Rebuild: true}, "data.list")
	hasName := func() bool {
		paths, _ := filepath.Glob(filepath.Join(f.Cache, "*", "*"))
		return slices.ContainsFunc(paths, func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && os.SameFile(info, mapped)
		})
	}
	if !running.Replaced() || !hasName() || running.Key(0) != "u0" {
		t.Errorf("replaced is %v, and whether it has a name %v", running.Replaced(), hasName())
	}
	running.Close()
	if hasName() {
		t.Error("a closed catalog still takes room")
	}
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestAProcessThatWaitsSaysForWhom(t *testing.T) {
	f := jobtest.NewFolder(t)
	listClips(f, 1)
	path := mustIndex(t, f, index.Options{}, "data.list").Path()
	other, err := os.Open(path + ".lock")
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(syscall.Flock(int(other.Fd()), syscall.LOCK_EX), os.Remove(path)); err != nil {
		t.Fatal(err)
	}
	said, told := make(lines), make(chan string, 1)
	go func() {
		told <- <-said
		other.Close()
	}()
	options := index.Options{Store: storage.Unrestricted(), CacheDir: f.Cache, Log: hclog.New(&hclog.LoggerOptions{Output: said})}
	c, err := index.Open(t.Context(), index.Corpus{Root: f.Path, Data: []job.Data{{Path: "data.list"}}}, options)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if line := <-told; !strings.Contains(line, "waiting for another process") || !strings.Contains(line, "pid ") {
		t.Errorf("it said %q", line)
	}
}
