package catalog

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
)

// Users' caches outlive a release, and a later one would misread them.
func TestTheStoredBytesChangeOnlyWithTheVersion(t *testing.T) {
	c := openSample(t, sampleSource)
	if err := c.SaveDerived("derived", "summary", &[]uint32{1, 2}); err != nil {
		t.Fatal(err)
	}
	withJournal(t, c.path+".journal", func(j *Journal) error {
		j.Add(7, []byte("value"))
		return nil
	})
	sum := sha256.New()
	for _, suffix := range []string{"", ".derived", ".journal"} {
		data, err := os.ReadFile(c.path + suffix)
		if err != nil {
			t.Fatal(err)
		}
		sum.Write(data)
	}
	if got := fmt.Sprintf("version %d: %.8x", Version, sum.Sum(nil)); got != "version 8: 01465ac8984809a7" {
		t.Errorf("got %q: if a layout has changed, raise Version before you record this", got)
	}
}

// Checkpoints hold a digest that covers this one, so it must outlast every Version.
func TestTheDigestStays(t *testing.T) {
	if got := openSample(t, sampleSource).Digest; got != "21135e2050b1075cb9ef81e107a87363e63bfdfaa4f7a1f42d27b2baf9c79992" {
		t.Errorf("got %s", got)
	}
}
