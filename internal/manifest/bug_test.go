package manifest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/manifest"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// A panickingIndexer panics when it opens a row's file, and also at the manifest's if it has no store.
type panickingIndexer struct {
	manifest.Indexer
	store *storage.Store
	waits []func() *manifest.Rows
}

func (p *panickingIndexer) OpenWhole(ctx context.Context, path string) (storage.File, error) {
	if p.store == nil {
		panic("a strange file")
	}
	return p.store.Open(ctx, path)
}

func (*panickingIndexer) Open(context.Context, string) (storage.File, error) { panic("a strange file") }

func (*panickingIndexer) Stat(ctx context.Context, path string) (storage.Info, error) {
	return storage.Unrestricted().Stat(ctx, path)
}

func (*panickingIndexer) Flush() {}

func (p *panickingIndexer) Take(wait func() *manifest.Rows) { p.waits = append(p.waits, wait) }

func TestAPanicWhileReadingIsAnErrorOfThatJob(t *testing.T) {
	f := jobtest.NewFolder(t)
	path := f.WriteLines("data.list", `{"key": "a", "wav": "a.wav"}`)
	for _, indexer := range []*panickingIndexer{{}, {store: storage.Unrestricted()}} {
		wait, err := manifest.Read(t.Context(), &manifest.Entry{Data: job.Data{Path: path}, Root: f.Path, Name: path}, indexer)
		for _, rows := range indexer.waits {
			err = errors.Join(err, rows().Err)
		}
		if wait() {
			t.Error("the scan counts as complete")
		}
		jobtest.RequireError(t, err, "a bug in speechfeed", "a strange file")
	}
}
