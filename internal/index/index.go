// Package index keeps the catalogs of corpora in the cache, and builds those that are missing or stale.
//
// [Open] returns a corpus's catalog, and [Fresh] tells whether an open one still
// describes its files. A maker that finds a file changed has that noted with
// [RecordChange]. [Compute] adds the columns that a job's Python functions make.
//
// A build takes the rows that package manifest reads, in order. It holds a lock
// beside the catalog, so that one process builds while the others wait. That only
// saves work: builds that do not see each other's lock each give a whole catalog. A
// journal for each manifest keeps every header that has been read, so a build
// that was interrupted, or another job's, reads it no second time. The catalog
// lists its dependencies: files as they were when the build saw them. It is stale
// once one of them differs.
//
// Builds and open catalogs claim the cache's files that they use. Each opening tidies away
// the partial and superseded files that nobody claims, and [Cache.Prune] the unused ones.
package index

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const catalogsFolder = "catalogs"

// Corpus is what a catalog is built from.
type Corpus struct {
	// Root is where relative paths start, in Data and in the manifests.
	Root string
	Data []job.Data
	// Channel is the job's. Some rows' texts depend on it.
	Channel job.Channel `json:",omitzero"`
}

// Options say where indexing may read and write.
type Options struct {
	Store    *storage.Store
	CacheDir string
	Log      hclog.Logger
	// Verify checks every file, where a cached catalog of a large corpus is taken on the word of a sample.
	Verify bool
	// Rebuild reads every header again, even of a file that seems unchanged.
	Rebuild bool
	// Progress, if set, is called, one call at a time, whenever the catalog's build advances, in this process or another.
	Progress func(Progress)
}

// Open returns the corpus's catalog from the cache, building it if it is
// missing or stale. One process builds it while the others wait. A build
// reads only the headers that no earlier one, finished or not, has read.
func Open(ctx context.Context, corpus Corpus, options Options) (*catalog.Catalog, error) {
	identity, err := json.Marshal(corpus)
	if err != nil {
		return nil, err
	}
	path := catalogPath(options.CacheDir, fmt.Sprintf("%.16x", sha256.Sum256(identity)))
	began := time.Now()
	c := openFresh(ctx, path, options)
	if c == nil {
		if c, err = buildOnce(ctx, path, corpus, options); err != nil {
			return nil, pathname.Redacted(err)
		}
	}
	c.Checked = began
	cachedir.Touch(path + lockSuffix) // It tells when the catalog was last used.
	if err := tidy(options.CacheDir, time.Now()); err != nil {
		options.Log.Debug("the cache was not tidied", "error", err)
	}
	return c, nil
}

func catalogPath(cache, hash string) string {
	return filepath.Join(cache, catalogsFolder, fmt.Sprintf("%s.v%d", hash, catalog.Version))
}

// openClaimed opens a catalog, and claims it and all that it uses until it is closed.
func openClaimed(path, cache string) (*catalog.Catalog, error) {
	claim := cachedir.NewClaim(cache, filepath.Base(path))
	c, err := catalog.OpenClaimed(path, claim)
	if err != nil {
		claim.Release()
	}
	return c, err
}

// buildOnce builds the catalog at path, unless another process does so first.
func buildOnce(ctx context.Context, path string, corpus Corpus, options Options) (*catalog.Catalog, error) {
	if _, err := cachedir.MakeFolder(options.CacheDir, catalogsFolder); err != nil {
		return nil, fmt.Errorf("cannot write the cache: %w: set --cache or SPEECHFEED_CACHE to a writable folder", err)
	}
	if options.Progress == nil {
		options.Progress = func(Progress) {}
	}
	claim := cachedir.NewClaim(options.CacheDir, filepath.Base(path))
	defer claim.Release()
	held, err := lock(ctx, path, options.Log, options.Progress)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	if cached := openFresh(ctx, path, options); cached != nil {
		return cached, nil
	}
	progress := &progressWriter{report: options.Progress, store: options.Store}
	progress.locks.Store(held.Name(), nil)
	if err := build(ctx, path, corpus, options, progress, claim); err != nil {
		return nil, err
	}
	if err := os.Remove(path + changesSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return openClaimed(path, options.CacheDir)
}

// openFresh returns nil unless the catalog is whole and fresh.
func openFresh(ctx context.Context, path string, options Options) *catalog.Catalog {
	if options.Rebuild || options.Verify {
		return nil
	}
	cached, err := openClaimed(path, options.CacheDir)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			options.Log.Warn("indexing again", "because", err)
		}
		return nil
	}
	if !Fresh(ctx, cached, options) {
		cached.Close()
		return nil
	}
	return cached
}
