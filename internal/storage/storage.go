// Package storage reads manifests and audio where they lie.
//
// A [Store] reads only under the places that it was allowed. Every failure is
// an [*Error], so callers can tell the environment's faults from bad bytes.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
)

// ErrNotAllowed matches the refusal of a path outside a store's folders.
var ErrNotAllowed = errors.New("it is outside the folders given to --allow: add its folder there")

// Error is a failure to reach or read a file, as opposed to a fault in its content.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("cannot read %s: %v", e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func failure(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{Path: path, Err: err}
}

// File is an open file. ReadAt is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
	Info() Info
}

// Info tells one version of a file or folder from another.
type Info struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
	Folder   bool  `json:"folder,omitempty"`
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

// Store opens files by absolute path. It is safe for concurrent use.
type Store struct {
	local *local
}

// Open returns a store that reads only under the given folders.
func Open(allow []string) (*Store, error) {
	files, err := confinedTo(allow)
	return &Store{local: files}, err
}

// Unrestricted returns a store that reads whatever its process can, for
// commands that run as the user who wrote the job.
func Unrestricted() *Store {
	return &Store{local: &local{unrestricted: true}}
}

// Resolve makes path absolute, starting at the folder base if it is relative.
func Resolve(base, path string) string {
	if filepath.IsAbs(path) || isURL(path) {
		return path
	}
	return filepath.Join(base, path)
}

func isURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && !strings.Contains(scheme, "/")
}

func via[T any](ctx context.Context, s *Store, path string, do func(backend, context.Context, string) (T, error)) (T, error) {
	var none T
	if isURL(path) {
		return none, failure(path, errors.New("URLs are not supported: mount or copy the data, and give its path"))
	}
	result, err := do(s.local, ctx, path)
	if err != nil {
		return none, failure(path, err)
	}
	return result, nil
}

// Open opens a file for ranged reads.
func (s *Store) Open(ctx context.Context, path string) (File, error) {
	return via(ctx, s, path, backend.open)
}

// Stat describes a file or folder.
func (s *Store) Stat(ctx context.Context, path string) (Info, error) {
	return via(ctx, s, path, backend.stat)
}

// List returns a folder's members, sorted by name.
func (s *Store) List(ctx context.Context, folder string) ([]Entry, error) {
	return via(ctx, s, folder, backend.list)
}
