// Package storage reads manifests and audio where they lie: in local files, on
// HTTP(S) servers, in S3, Google Cloud Storage and Azure, and on the Hugging Face Hub.
//
// Make a store with [Open] or [Unrestricted], and call [Store.Open], [Store.Stat]
// or [Store.List] with an absolute path or a URL. A reader that knows which bytes
// of a remote file it needs calls [Store.Fetch], which gets them in one request.
//
// A [Store] reads only under the places that it was allowed. Every failure is
// an [*Error], so callers can tell the environment's faults from bad bytes. A
// missing file matches [fs.ErrNotExist]. A server's passing faults are retried
// for a bounded time, and a read gives the right bytes or an error, never fewer.
// No message holds a password or a signature.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// ErrNotAllowed matches the refusal of a path outside a store's folders.
var ErrNotAllowed = errors.New("it is outside the folders given to --allow: add its folder there")

// ErrChanged matches the failure of a read during which its file was written or replaced.
var ErrChanged = errors.New("it changed while it was being read")

// Error is a failure to reach or read a file, as opposed to a fault in its content.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string {
	return pathname.Redact(fmt.Sprintf("cannot read %s: %v", pathname.Printable(e.Path), e.Err))
}
func (e *Error) Unwrap() error { return e.Err }

func storageError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{Path: path, Err: err}
}

// File is an open file. ReadAt is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
	// Info describes the file as it was when it was opened.
	Info() Info
	// Unchanged returns an error if what was read so far may not all be of that version.
	Unchanged() error
}

// Info tells one version of a file or folder from another.
type Info struct {
	Size int64 `json:"size"`
	// Modified is a time for a local file, and a hash of the server's version marks for a remote one.
	Modified int64 `json:"modified"`
	Folder   bool  `json:"folder,omitempty"`
	// Touched, the ctime, and Inode show the changes of a local file that keep its size and time.
	// Copies of one file differ in both, so they are a reason to read it again, and never to refuse it.
	Touched int64  `json:"touched,omitempty"`
	Inode   uint64 `json:"inode,omitempty"`
}

// Entry is one member of a folder.
type Entry struct {
	Name   string
	Folder bool
}

// A backend is one kind of storage.
type backend interface {
	open(ctx context.Context, path string) (File, error)
	stat(ctx context.Context, path string) (Info, error)
	list(ctx context.Context, folder string) ([]Entry, error)
}

// limits bound the wait for storage.
type limits struct {
	// slow is the age at which a read gets a warning.
	slow time.Duration
	// idleTimeout ends an attempt. It doubles each time, so that a slow server is read in the end.
	idleTimeout time.Duration
	// retryFor is how long a read may go on failing, and holdFor how long it may wait on top of that because a server asks it to.
	retryFor, holdFor time.Duration
}

// Store opens files by absolute path or URL. It is safe for concurrent use.
type Store struct {
	local   *local
	remote  *remote
	log     hclog.Logger
	limits  limits
	monitor monitor
	// readCopy is nil unless another host serves the unpacked archives that this one lacks.
	readCopy CopyReader
	// lackedCopy says that the last such archive that was looked for was not here.
	lackedCopy atomic.Bool
}

func newStore(files *local, allowed []remotePath) *Store {
	s := &Store{local: files, log: hclog.NewNullLogger(), limits: limits{slow: 5 * time.Second, idleTimeout: 15 * time.Second, retryFor: time.Minute, holdFor: 10 * time.Minute}}
	files.store, s.remote = s, newRemote(s, allowed)
	return s
}

// Open returns a store that reads only under the given folders and URLs.
func Open(allow []string) (*Store, error) {
	var allowed []remotePath
	for _, given := range allow {
		if !pathname.IsURL(given) {
			continue
		}
		folder, err := parseRemotePath(given)
		if err != nil {
			return nil, storageError(given, err)
		}
		allowed = append(allowed, folder)
	}
	files, err := confinedTo(slices.DeleteFunc(slices.Clone(allow), pathname.IsURL))
	if err != nil {
		return nil, err
	}
	return newStore(files, allowed), nil
}

// Unrestricted returns a store that reads whatever its process can, for
// commands that run as the user who wrote the job.
func Unrestricted() *Store {
	return newStore(&local{unrestricted: true}, nil)
}

// WarnTo names slow reads in log. Call it before the first read.
func (s *Store) WarnTo(log hclog.Logger) { s.log = log }

// withBackend runs an operation on the backend for its path, and makes any failure an [*Error].
// A local one is listed as a read in flight here, and a remote one by [Store.retry].
func withBackend[T any](ctx context.Context, s *Store, path string, do func(backend, context.Context, string) (T, error)) (T, error) {
	var b backend = s.remote
	if !pathname.IsURL(path) {
		b = s.local
		defer s.begin(path).end()
	}
	result, err := do(b, ctx, path)
	if err != nil {
		var none T
		return none, storageError(path, err)
	}
	return result, nil
}

// Open opens a file for ranged reads. A remote file reads ahead, and stops when ctx ends.
func (s *Store) Open(ctx context.Context, path string) (File, error) {
	if s.mayAskFor(path) {
		return s.Fetch(ctx, Want{Path: path})
	}
	return withBackend(ctx, s, path, backend.open)
}

// OpenUnread is Open for a file that may well not be read. Of a remote one it asks for one byte, and then at first for little more than is read.
func (s *Store) OpenUnread(ctx context.Context, path string) (File, error) {
	if !pathname.IsURL(path) {
		return s.Open(ctx, path)
	}
	file, err := s.remote.fetch(ctx, Want{Path: path}, 0, maxReadAhead)
	if err != nil {
		return nil, storageError(path, err)
	}
	return file, nil
}

// Stat describes a file or folder.
func (s *Store) Stat(ctx context.Context, path string) (Info, error) {
	return withBackend(ctx, s, path, backend.stat)
}

// List returns a folder's members, sorted by name.
func (s *Store) List(ctx context.Context, folder string) ([]Entry, error) {
	return withBackend(ctx, s, folder, backend.list)
}
