package index

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	// Opening a cached catalog checks every local file up to this many.
	maxLocalDependencies = 100_000
	// sampleSize bounds the sample of more local files than that, and of remote ones.
	sampleSize = 1024
	// maxRefusals bounds the runs of ffmpeg in an opening.
	maxRefusals = 256
)

// A recordingStore reads for a build, and records each file as it was when first
// seen. A later look could find a version that the catalog does not describe.
type recordingStore struct {
	store *storage.Store

	mu sync.Mutex
	// whole holds the manifests, folders and shards, which are all kept.
	whole map[string]storage.Info
	// Missing files are sampled apart, so that a few of them are all kept in a corpus of any size.
	present, missing, remotePresent, remoteMissing dependencySample
	// refused has the audio that ffmpeg would not read.
	refused dependencySample
}

func newRecordingStore(store *storage.Store) *recordingStore {
	return &recordingStore{
		store: store, whole: map[string]storage.Info{},
		present: dependencySample{limit: maxLocalDependencies}, missing: dependencySample{limit: maxLocalDependencies},
		remotePresent: dependencySample{limit: sampleSize}, remoteMissing: dependencySample{limit: sampleSize},
		refused: dependencySample{limit: maxRefusals},
	}
}

// An opener is [storage.Store.Open] or its like.
type opener func(ctx context.Context, path string) (storage.File, error)

// open opens one of the files that rows name.
func (r *recordingStore) open(ctx context.Context, path string, with opener) (storage.File, error) {
	file, err := with(ctx, path)
	var info storage.Info
	switch {
	case err == nil:
		info = file.Info()
	case errors.Is(err, fs.ErrInvalid): // It is there, but is no plain file.
		info, _ = r.store.Stat(ctx, path)
	}
	r.sample(path, info)
	return file, err
}

// Stat describes a file or folder on which a reader's choice rests.
func (r *recordingStore) Stat(ctx context.Context, path string) (storage.Info, error) {
	info, err := r.store.Stat(ctx, path)
	if !info.Folder { // A folder changes with its members, which matters only where it is listed.
		r.sample(path, info)
	}
	return info, err
}

// List lists a folder that the catalog depends on.
func (r *recordingStore) List(ctx context.Context, folder string) ([]storage.Entry, error) {
	r.watch(ctx, folder)
	return r.store.List(ctx, folder)
}

// watch makes the catalog stale once path changes, appears or disappears.
func (r *recordingStore) watch(ctx context.Context, path string) {
	info, _ := r.store.Stat(ctx, path)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, seen := r.whole[path]; !seen {
		r.whole[path] = info
	}
}

// sample records one of the many files that rows name. info is zero if it could not be opened.
func (r *recordingStore) sample(path string, info storage.Info) {
	present, missing := &r.present, &r.missing
	if pathname.IsURL(path) {
		present, missing = &r.remotePresent, &r.remoteMissing
	}
	dependency, hash := catalog.Dependency{Path: path, Info: catalog.FileVersion(info)}, rng.Hash(path)
	r.mu.Lock()
	defer r.mu.Unlock()
	if info == (storage.Info{}) {
		missing.add(hash, dependency)
	} else {
		present.add(hash, dependency)
	}
}

// addRefusal has each opening ask ffmpeg again about audio that it would not read.
func (r *recordingStore) addRefusal(path string, within catalog.ByteRange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refused.add(fingerprint(path, within), catalog.Dependency{Path: path, Refused: within})
}

// dependencies returns all that was recorded, by path, so that a check stays in one folder for long.
func (r *recordingStore) dependencies() (all []catalog.Dependency) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all = make([]catalog.Dependency, 0, len(r.whole)+len(r.present.kept))
	for path, info := range r.whole {
		all = append(all, catalog.Dependency{Path: path, Info: catalog.FileVersion(info)})
	}
	for _, sample := range []*dependencySample{&r.present, &r.missing, &r.remotePresent, &r.remoteMissing, &r.refused} {
		all = slices.AppendSeq(all, maps.Values(sample.kept))
	}
	slices.SortFunc(all, func(a, b catalog.Dependency) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Refused.Offset, b.Refused.Offset))
	})
	return slices.Compact(all)
}

// A dependencySample keeps all dependencies up to its limit. Of more it keeps at most
// sampledDependencies, chosen by their hashes and so regardless of their order.
type dependencySample struct {
	// limit drops to at most sampleSize once it has been passed.
	limit int
	// kept has, by its hash, every dependency so far whose hash ends in enough zeros.
	kept map[uint64]catalog.Dependency
	// zeros is how many zero bits a hash must end in to be kept.
	zeros int
}

// add halves the sample, by asking for one more zero, for as long as it is too large.
func (s *dependencySample) add(hash uint64, dependency catalog.Dependency) {
	if bits.TrailingZeros64(hash) < s.zeros {
		return
	}
	if _, seen := s.kept[hash]; seen {
		return
	}
	if s.kept == nil {
		s.kept = map[uint64]catalog.Dependency{}
	}
	s.kept[hash] = dependency
	for len(s.kept) > s.limit {
		s.limit, s.zeros = min(s.limit, sampleSize), s.zeros+1
		maps.DeleteFunc(s.kept, func(hash uint64, _ catalog.Dependency) bool { return bits.TrailingZeros64(hash) < s.zeros })
	}
}
