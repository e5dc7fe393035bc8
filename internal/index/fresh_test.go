package index_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
)

func TestOpeningChecksEveryFileWhateverItsSizeAndTime(t *testing.T) {
	f := jobtest.NewFolder(t)
	listClips(f, 1100)
	mustIndex(t, f, index.Options{}, "data.list")
	for wiped := 1; wiped <= 3; wiped++ {
		wipeKeepingTime(t, f, fmt.Sprintf("%d.wav", wiped))
		if c := mustIndex(t, f, index.Options{}, "data.list"); c.Unreadable() != wiped {
			t.Errorf("%d of %d changes were taken up", c.Unreadable(), wiped)
		}
	}
}

func TestAFileThatWasMissingForAMomentComesBack(t *testing.T) {
	f := jobtest.NewFolder(t)
	listClips(f, 1)
	if err := os.Remove(filepath.Join(f.Path, "0.wav")); err != nil {
		t.Fatal(err)
	}
	restored := false
	restore := func(p index.Progress) {
		if p.Utterances == 1 && !restored {
			restored = true
			f.WriteSpeech("0.wav", 8000, 100)
		}
	}
	during := mustIndex(t, f, index.Options{Progress: restore}, "data.list")
	if next := mustIndex(t, f, index.Options{}, "data.list"); during.Unreadable() != 1 || next.Len() != 1 {
		t.Errorf("%d were left out, and the next opening has %d", during.Unreadable(), next.Len())
	}
}

// foreignCorpus lists one file that needs ffmpeg.
func foreignCorpus(t *testing.T) *jobtest.Folder {
	t.Helper()
	if audio.FFmpegVersion() == "" {
		t.Skip("needs ffmpeg")
	}
	wma, err := os.ReadFile("../audio/testdata/mono.wma")
	if err != nil {
		t.Fatal(err)
	}
	f := jobtest.NewFolder(t)
	f.Write("a.wma", wma)
	f.WriteLines("data.list", `{"key": "a", "wav": "a.wma"}`)
	return f
}

// useBadFFmpeg puts one that calls mono.wma corrupt, and no other file, on the PATH for the rest of the test.
func useBadFFmpeg(t *testing.T, version string) {
	t.Helper()
	sound, err := exec.LookPath("ffmpeg")
	if err != nil {
		t.Fatal(err)
	}
	folder, script := t.TempDir(), fmt.Sprintf(`#!/bin/sh
case "$*" in
*-version*) echo 'ffmpeg version %s Copyright';;
*' asf '*) echo '[wmav2 @ 0x55] [error] Bad frame' >&2; exit 1;;
*) exec %q "$@";;
esac
`, version, sound)
	if err := os.WriteFile(filepath.Join(folder, "ffmpeg"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
}

func TestAFileThatABadFFmpegCondemnedComesBack(t *testing.T) {
	f := foreignCorpus(t)
	t.Run("with the bad one", func(t *testing.T) {
		useBadFFmpeg(t, audio.FFmpegVersion())
		c := mustIndex(t, f, index.Options{}, "data.list")
		mustIndex(t, f, index.Options{}, "data.list")
		if c.Unreadable() != 1 || c.Replaced() {
			t.Errorf("%d are left out, and the same verdict replaced the catalog: %v", c.Unreadable(), c.Replaced())
		}
	})
	if c := mustIndex(t, f, index.Options{}, "data.list"); c.Len() != 1 || c.FFmpeg != audio.FFmpegVersion() {
		t.Errorf("%d rows, by ffmpeg %q", c.Len(), c.FFmpeg)
	}
}

func TestAnotherFFmpegMeasuresAgain(t *testing.T) {
	// A process asks for the version once, so the other one is seen by a child.
	if folders := filepath.SplitList(os.Getenv("TEST_INDEX")); len(folders) == 2 {
		if c := mustIndex(t, &jobtest.Folder{Path: folders[0], Cache: folders[1]}, index.Options{}, "data.list"); c.FFmpeg != "0.1" || c.Len() != 0 {
			t.Errorf("%d rows, by ffmpeg %q", c.Len(), c.FFmpeg)
		}
		return
	}
	f := foreignCorpus(t)
	mustIndex(t, f, index.Options{}, "data.list")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	useBadFFmpeg(t, "0.1")
	t.Setenv("TEST_INDEX", f.Path+string(filepath.ListSeparator)+f.Cache)
	if output, err := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func gzippedShard(t *testing.T, key string) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	w := tar.NewWriter(zipped)
	members := fstest.MapFS{key + ".wav": {Data: audiotest.WAV(8000, make([]int16, 100))}, "b.wav": {Data: []byte("no audio")}}
	if err := errors.Join(w.AddFS(members), w.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestACompressedShardIsUnpackedAgainButStoredOnceForEachContent(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("shards.list", "a.tar.gz")
	var copies []string
	for _, key := range []string{"a", "a", "c"} {
		// Like cp -p, this gives the same size and time to another inode.
		staged := f.Write("staged", gzippedShard(t, key))
		if err := errors.Join(os.Chtimes(staged, time.Time{}, time.Unix(1e9, 0)), os.Rename(staged, filepath.Join(f.Path, "a.tar.gz"))); err != nil {
			t.Fatal(err)
		}
		c := mustIndex(t, f, index.Options{}, "shards.list")
		if c.Key(0) != key {
			t.Errorf("got %s, want %s", c.Key(0), key)
		}
		copies = append(copies, c.Source(0, 0).Path)
	}
	if copies[0] != copies[1] || copies[1] == copies[2] {
		t.Errorf("the copies are %q", copies)
	}
}

func TestTheCacheIsPrivateUnlessItsFolderIsShared(t *testing.T) {
	for _, tt := range []struct {
		name                     string
		umask                    int
		beforehand, folder, file fs.FileMode
	}{
		{"a new folder", 0, 0, 0o700, 0o600},
		{"a private folder", 0, 0o700, 0o700, 0o600},
		{"a group's folder", 0o077, 0o770, 0o770, 0o660},
		{"a folder that all may read", 0o077, 0o755, 0o755, 0o644},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := jobtest.NewFolder(t)
			f.Write("a.tar.gz", gzippedShard(t, "a"))
			f.WriteLines("shards.list", "a.tar.gz")
			f.Cache = filepath.Join(f.Cache, "cache")
			if tt.beforehand != 0 {
				if err := errors.Join(os.Mkdir(f.Cache, 0o700), os.Chmod(f.Cache, tt.beforehand)); err != nil {
					t.Fatal(err)
				}
			}
			defer syscall.Umask(syscall.Umask(tt.umask))
			c := mustIndex(t, f, index.Options{}, "shards.list")
			index.RecordChange(order.Index{Catalogs: []string{filepath.Base(c.Path())}}.ChangeOf("a"), f.Cache, hclog.NewNullLogger())
			_, recorded := os.Stat(c.Path() + ".changed")
			if err := errors.Join(c.SaveDerived("derived", 1), recorded); err != nil {
				t.Fatal(err)
			}
			files := 0
			err := filepath.Walk(f.Cache, func(path string, info fs.FileInfo, err error) error {
				if err != nil {
					return err
				}
				want := tt.folder
				if !info.IsDir() {
					want, files = tt.file, files+1
				}
				if info.Mode().Perm() != want {
					t.Errorf("%s is %v, want %v", path, info.Mode(), want)
				}
				return nil
			})
			if err != nil || files != 10 {
				t.Errorf("the cache has %d files: %v", files, err)
			}
		})
	}
}

func TestIndexingTellsNoSecretOfAURL(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("a.tar.gz", gzippedShard(t, "a"))
	f.WriteLines("shards.list", "a.tar.gz")
	f.WriteLines("data.list", `{"key": "lost", "wav": "lost.wav"}`)
	server := httptest.NewServer(http.FileServer(http.Dir(f.Path)))
	t.Cleanup(server.Close)
	var written bytes.Buffer
	options := index.Options{Store: storage.Unrestricted(), CacheDir: f.Cache, Log: hclog.New(&hclog.LoggerOptions{Output: &written, Level: hclog.Trace})}
	corpus := index.Corpus{
		Root: strings.Replace(server.URL, "//", "//ann:SECRET@", 1) + "/?signature=SECRET",
		Data: []job.Data{{Path: "shards.list"}, {Path: "data.list"}},
	}
	index := func() (*catalog.Catalog, error) { return index.Open(t.Context(), corpus, options) }
	c, err := index()
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	f.Write("a.tar.gz", []byte("no tar"))
	_, err = index()
	fmt.Fprintln(&written, err, c.Notes, c.WhyUnreadable(0), c.WhyUnreadable(1))
	jobtest.RequireError(t, errors.New(written.String()), "unpacking", "has changed", "lost.wav", "tar file")
	if strings.Contains(written.String(), "SECRET") {
		t.Error(written.String())
	}
}
