package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCacheShowsAndPrunes(t *testing.T) {
	f := cliCorpus(t)
	f.WriteLines("job.yaml", "data: audio", "batch: {size: 2}")
	succeed(t, "index job.yaml")
	for _, step := range []struct{ line, want string }{
		{"cache", filepath.Join(f.Path, "audio") + "\n"},
		{"cache prune", "removed 0 B\n"},
		{"cache", "running jobs use 0 B\n"},
		{"cache prune --keep-days 0", " holds 0 B,"},
		{"cache --cache nowhere", "nowhere holds 0 B,"},
	} {
		if got := succeed(t, step.line); !strings.Contains(got, step.want) {
			t.Errorf("%s says %q, want %q in it", step.line, got, step.want)
		}
	}
}
