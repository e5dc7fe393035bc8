package manifest_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/engine/enginetest"
	"github.com/speechfeed/speechfeed/internal/manifest"
	"github.com/speechfeed/speechfeed/internal/storage"
)

func tryIndex(ctx context.Context, f *enginetest.Folder, options manifest.Options, paths ...string) (*catalog.Catalog, error) {
	options.Store, options.CacheDir, options.Log = storage.Unrestricted(), f.Cache, hclog.NewNullLogger()
	corpus := manifest.Corpus{Root: f.Path}
	for _, path := range paths {
		corpus.Data = append(corpus.Data, manifest.Data{Path: path})
	}
	return manifest.Index(ctx, corpus, options)
}

func mustIndex(t *testing.T, f *enginetest.Folder, options manifest.Options, paths ...string) *catalog.Catalog {
	t.Helper()
	c, err := tryIndex(t.Context(), f, options, paths...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// wipeUnseen zeroes a file but keeps its size and time, so only reading it again can tell.
func wipeUnseen(t *testing.T, f *enginetest.Folder, name string) {
	t.Helper()
	info, err := os.Stat(filepath.Join(f.Path, name))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(f.Write(name, make([]byte, info.Size())), info.ModTime(), info.ModTime()); err != nil {
		t.Fatal(err)
	}
}

func listClips(f *enginetest.Folder, count int) {
	var lines []string
	for i := range count {
		f.WriteSpeech(fmt.Sprintf("%d.wav", i), 8000, 100)
		lines = append(lines, fmt.Sprintf(`{"key": "u%d", "wav": "%d.wav"}`, i, i))
	}
	f.WriteLines("data.list", lines...)
}

func TestAnInterruptedScanContinuesAndListsTheBadFiles(t *testing.T) {
	f := enginetest.NewFolder(t)
	listClips(f, 1000)
	in := func(name string) string { return filepath.Join(f.Path, name) }
	if err := errors.Join(os.Truncate(in("700.wav"), 0), os.Truncate(in("800.wav"), 30), os.Remove(in("900.wav"))); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := tryIndex(ctx, f, manifest.Options{Progress: func(p manifest.Progress) {
		if p.Utterances >= 200 {
			interrupt()
		}
	}}, "data.list")
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted scan ended with %v", err)
	}
	for i := range 200 {
		wipeUnseen(t, f, fmt.Sprintf("%d.wav", i))
	}
	var last manifest.Progress
	c := mustIndex(t, f, manifest.Options{Progress: func(p manifest.Progress) { last = p }}, "data.list")
	if c.Len() != 997 || c.Unreadable() != 3 || last != (manifest.Progress{Utterances: 1000, Share: 1}) {
		t.Fatalf("%d indexed and %d unreadable, after %+v", c.Len(), c.Unreadable(), last)
	}
	for i, reason := range []string{"empty", "800.wav: ", "no such file"} {
		if message := c.WhyUnreadable(i); !strings.Contains(message, reason) || !strings.Contains(message, fmt.Sprintf(`"u%d00"`, 7+i)) {
			t.Errorf("the message lacks the key or %q: %s", reason, message)
		}
	}
	if c := mustIndex(t, f, manifest.Options{Rebuild: true}, "data.list"); c.Len() != 797 {
		t.Errorf("a rebuild indexed %d", c.Len())
	}
}

func TestVerifyFindsTheChangeThatTheSampleMisses(t *testing.T) {
	f := enginetest.NewFolder(t)
	listClips(f, 1100)
	mustIndex(t, f, manifest.Options{}, "data.list")
	f.WriteSpeech("1.wav", 8000, 300)
	wipeUnseen(t, f, "2.wav")
	if c := mustIndex(t, f, manifest.Options{}, "data.list"); c.Extent(0, 1).Length != 100 {
		t.Fatal("the test needs a file outside the sample")
	}
	if c := mustIndex(t, f, manifest.Options{Verify: true}, "data.list"); c.Extent(0, 1).Length != 300 || c.Len() != 1100 {
		t.Errorf("%d rows, and the changed one has %d samples", c.Len(), c.Extent(0, 1).Length)
	}
}

func TestUnchangedShardsAreNotReadAgainByAnyJob(t *testing.T) {
	f := enginetest.NewFolder(t)
	writeShard := func(name, key string, samples int) {
		var packed bytes.Buffer
		members := fstest.MapFS{
			key + ".txt": {Data: []byte("text of " + key)},
			key + ".wav": {Data: audiotest.WAV(8000, make([]int16, samples))},
		}
		if w := tar.NewWriter(&packed); errors.Join(w.AddFS(members), w.Close()) != nil {
			t.Fatal("cannot pack", name)
		}
		f.Write(name, packed.Bytes())
	}
	writeShard("a.tar", "a", 100)
	writeShard("b.tar", "b", 100)
	f.WriteLines("shards.list", "a.tar", "b.tar")
	before := mustIndex(t, f, manifest.Options{}, "shards.list")
	wipeUnseen(t, f, "a.tar")
	writeShard("b.tar", "b", 2000)
	listClips(f, 1)
	after := mustIndex(t, f, manifest.Options{}, "shards.list", "data.list")
	if text, _ := after.Text(1, 0); after.Len() != 3 || after.Source(0, 0) != before.Source(0, 0) || text != "text of a" {
		t.Fatalf("%d rows, the first %+v with %q", after.Len(), after.Source(0, 0), text)
	}
	if length := after.Extent(0, 1).Length; length != 2000 {
		t.Errorf("the changed shard has %d samples", length)
	}
}
