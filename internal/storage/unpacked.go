package storage

import (
	"context"
	"io/fs"
	"path/filepath"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A CopyReader reads from the unpacked copy of an archive that has that name in another host's cache.
// It fills p unless the copy ends first.
type CopyReader func(ctx context.Context, name string, p []byte, offset int64) (int, Info, error)

// AllowUnpacked lets the store open the copies of archives in a cache, where "" is the default one. Their folder cannot be
// listed, and a copy's name holds a hash of its content, so this leads a job to no data that it could not read already.
// Call it before the first read.
func (s *Store) AllowUnpacked(cache string) {
	if cache, err := cachedir.Resolve(cache); err == nil { // Without a cache there are no copies.
		s.local.unpacked = filepath.Join(cache, cachedir.UnpackedFolder)
	}
}

// ReadUnpackedWith names the way to the copies of archives that this host cannot open. Call it before the first read.
func (s *Store) ReadUnpackedWith(read CopyReader) { s.readCopy = read }

// OpenUnpacked opens a copy by its name, in the cache that [Store.AllowUnpacked] was given.
func (s *Store) OpenUnpacked(ctx context.Context, name string) (File, error) {
	if s.local.unpacked == "" || !cachedir.IsCopy(name) {
		return nil, storageError(name, fs.ErrNotExist)
	}
	return s.Open(ctx, filepath.Join(s.local.unpacked, name))
}

// IsRemote reports whether a file is expected to come from another host, so that [Store.Fetch] is the best way to read it.
// It touches no disk, which might stall, and so judges an unpacked copy by the last one that was looked for.
func (s *Store) IsRemote(path string) bool {
	return pathname.IsURL(path) || s.lackedCopy.Load() && s.mayAskFor(path)
}

// mayAskFor reports whether a path is that of an unpacked copy, and another host serves those.
func (s *Store) mayAskFor(path string) bool {
	return s.readCopy != nil && filepath.Base(filepath.Dir(path)) == cachedir.UnpackedFolder && cachedir.IsCopy(filepath.Base(path))
}

// lacksCopy looks for an unpacked copy on this host, and notes the outcome for IsRemote.
func (s *Store) lacksCopy(ctx context.Context, path string) bool {
	_, err := s.Stat(ctx, path)
	s.lackedCopy.Store(err != nil)
	return err != nil
}

// readCopyAt makes one request for a copy that this host lacks.
func (s *Store) readCopyAt(ctx context.Context, path string, p []byte, offset int64) (int, Info, error) {
	defer s.begin(path).end()
	n, info, err := s.readCopy(ctx, filepath.Base(path), p, offset)
	s.monitor.requests.Add(1)
	s.monitor.bytes.Add(int64(n))
	return n, info, err
}
