//go:build unix

package ffmpeg

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio/source"
)

func TestWhoIsBlamedForAFailure(t *testing.T) {
	limit := timeLimit
	t.Cleanup(func() { timeLimit = limit })
	for _, tt := range []struct {
		script, reason string
		want           error
	}{
		{"echo '[aac @ 0x55] Bad frame' >&2; exit 1", "corrupt: Bad frame", source.ErrInvalid},
		{"exit 0", "no audio", source.ErrInvalid},
		{"kill -KILL $$", "killed", ErrUnavailable},
		{"echo 'libavcodec.so: not found' >&2; exit 127", "libavcodec", ErrUnavailable},
		{"echo \"Unknown decoder 'libopus'\" >&2; exit 1", "libopus", ErrUnavailable},
		{"exec /bin/sleep 60", "did not finish", ErrUnavailable},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+tt.script), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		if strings.Contains(tt.script, "sleep") {
			timeLimit = func(int64) time.Duration { return 50 * time.Millisecond }
		}
		var file source.File
		file.Reset(strings.NewReader(strings.Repeat("x", 1<<20)), 1<<20)
		_, err := Input{File: &file, Name: "AAC", Demuxer: "aac"}.Measure()
		if !errors.Is(err, tt.want) || !strings.Contains(err.Error(), tt.reason) {
			t.Errorf("%s: got %v, want %v with %q", tt.script, err, tt.want, tt.reason)
		}
	}
}
