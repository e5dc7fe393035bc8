package storage

import (
	"errors"
	"testing"
)

// No request is sent: parseAllowed only compares.
func TestAllowedURLsEndAtASegment(t *testing.T) {
	store, err := Open([]string{"s3://bucket/set", "s3://whole", "hf://datasets/lab/set", "https://data.test/my set/"})
	if err != nil {
		t.Fatal(err)
	}
	for address, allowed := range map[string]bool{
		"s3://bucket/set": true, "s3://bucket/set/a": true, "s3://whole/any": true, "HTTPS://Data.test:443/my%20set/a?x=1": true,
		"hf://datasets/lab/set@v1/a": true, "hf://datasets/lab/set2/a": false, "gs://bucket/set/a": false, "s3://bucket/set@v1/a": false,
		"s3://bucket/set2/a": false, "s3://bucket/set/../b": false, "s3://whole2/a": false, "s3://bucket": false,
		"http://data.test/my set/a": false, "https://data.test:8/my set/a": false, "https://data.test.test/my set/a": false,
		"https://data.test/my set/%2e%2e/a": false, "https://data.test@other.test/my set/a": false,
	} {
		if _, err := store.remote.parseAllowed(address); (err == nil) != allowed || err != nil && !errors.Is(err, ErrNotAllowed) {
			t.Errorf("%s: got %v", address, err)
		}
	}
	if _, err := store.Open(t.Context(), t.TempDir()); !errors.Is(err, ErrNotAllowed) {
		t.Errorf("a local path gives %v", err)
	}
	_, err = Open([]string{"ftp://host"})
	requireError(t, err, "ftp:// is not supported")
}
