package storage

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

func TestACopyIsExpectedWhereTheLastOneWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), cachedir.UnpackedFolder, strings.Repeat("a", 16)+"."+strings.Repeat("b", 32))
	s := Unrestricted()
	s.ReadUnpackedWith(func(_ context.Context, _ string, p []byte, _ int64) (int, Info, error) {
		return copy(p, "there"), Info{Size: 5}, nil
	})
	read := func() string {
		open := s.Open
		if s.IsRemote(path) {
			open = func(ctx context.Context, path string) (File, error) { return s.Fetch(ctx, Want{Path: path, Size: 5}) }
		}
		file, err := open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		content, err := io.ReadAll(io.NewSectionReader(file, 0, 1))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	if got := read(); got != "t" || !s.IsRemote(path) || s.IsRemote("/data/a.wav") {
		t.Errorf("a missing copy gives %q, and is then remote: %t", got, s.IsRemote(path))
	}
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("here"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := read(); got != "h" || s.IsRemote(path) {
		t.Errorf("once the copy is here it gives %q, and is then remote: %t", got, s.IsRemote(path))
	}
}
