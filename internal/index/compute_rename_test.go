package index

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
)

// Two hosts that do not see each other's lock both write the seeded file, and only one finds it there to rename.
func TestColumnsThatAnotherHostHasRenamedAreOpened(t *testing.T) {
	path := filepath.Join(t.TempDir(), "computed")
	seededPath := path + "-0"
	if _, err := openForAnySeed(seededPath, path); err == nil {
		t.Fatal("columns that nobody made were opened")
	}
	writer := catalog.NewWriter(seededPath)
	defer writer.Close()
	if err := writer.Commit(catalog.Header{Notes: []string{"made"}}); err != nil {
		t.Fatal(err)
	}
	for _, host := range []string{"first", "second"} {
		c, err := openForAnySeed(seededPath, path)
		if err != nil {
			t.Fatalf("the %s host: %v", host, err)
		}
		if _, err := os.Stat(seededPath); !os.IsNotExist(err) || !slices.Equal(c.Notes, []string{"made"}) {
			t.Errorf("the %s host has the notes %q, and the seeded file gives %v", host, c.Notes, err)
		}
		c.Close()
	}
}
