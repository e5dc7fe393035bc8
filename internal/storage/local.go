package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

// local is the backend of paths. Unless it is unrestricted, it opens only what lies under its roots, links followed.
type local struct {
	store        *Store
	unrestricted bool
	roots        []root
	// unpacked is the cache's folder of copies, which may be opened though they lie under no root.
	unpacked string
}

// root is an allowed folder, under the name that was given or under its real one.
type root struct {
	name   string
	folder *os.Root
}

func confinedTo(folders []string) (*local, error) {
	l := new(local)
	for _, given := range folders {
		name, err := filepath.Abs(given)
		if err != nil {
			return nil, err
		}
		folder, err := os.OpenRoot(name)
		if err != nil {
			return nil, storageError(given, err)
		}
		l.roots = append(l.roots, root{name, folder})
		if target, err := filepath.EvalSymlinks(name); err == nil && target != name {
			l.roots = append(l.roots, root{target, folder})
		}
	}
	return l, nil
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

// openAny opens a file or a folder.
func (l *local) openAny(path string) (file *os.File, info fs.FileInfo, err error) {
	if l.unrestricted {
		file, err = os.OpenFile(path, openFlags, 0)
	} else {
		file, err = l.openConfined(path)
	}
	if err != nil {
		return nil, nil, err
	}
	if info, err = file.Stat(); err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func (l *local) openConfined(path string) (*os.File, error) {
	if folder, name := filepath.Split(path); l.unpacked != "" && folder == l.unpacked+"/" && cachedir.IsCopy(name) {
		return os.OpenFile(path, openFlags|syscall.O_NOFOLLOW, 0)
	}
	// After a link, ".." does not lead where the path's text suggests.
	if !strings.Contains(path, "/..") {
		file, err := l.openUnderRoot(path)
		if _, fromSystem := errors.AsType[syscall.Errno](err); err == nil || fromSystem {
			return file, err
		}
	}
	// os.Root refuses every absolute link, but corpora are full of them: follow
	// it, and allow it if it ends in an allowed folder.
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return l.openUnderRoot(target)
	}
	// What is missing is told only of allowed folders.
	if stop, ok := errors.AsType[*fs.PathError](err); ok {
		if folder, _ := l.rootOf(stop.Path); folder != nil {
			return nil, err
		}
	}
	return nil, ErrNotAllowed
}

func (l *local) openUnderRoot(path string) (*os.File, error) {
	folder, relative := l.rootOf(path)
	if folder == nil {
		return nil, ErrNotAllowed
	}
	return folder.OpenFile(relative, openFlags, 0)
}

// rootOf returns the allowed folder that path's text lies under, or nil.
func (l *local) rootOf(path string) (folder *os.Root, relative string) {
	for _, r := range l.roots {
		if relative, err := filepath.Rel(r.name, path); err == nil && filepath.IsLocal(relative) {
			return r.folder, relative
		}
	}
	return nil, ""
}

func (l *local) open(_ context.Context, path string) (File, error) {
	file, info, err := l.openAny(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("it is not a plain file: %w", fs.ErrInvalid)
	}
	return &localFile{store: l.store, file: file, path: path, info: infoOf(info)}, nil
}

func (l *local) stat(_ context.Context, path string) (Info, error) {
	file, info, err := l.openAny(path)
	if err != nil {
		return Info{}, err
	}
	return infoOf(info), file.Close()
}

func (l *local) list(_ context.Context, folder string) ([]Entry, error) {
	file, _, err := l.openAny(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	members, err := file.ReadDir(-1)
	entries := make([]Entry, len(members))
	for i, member := range members {
		entries[i] = Entry{Name: member.Name(), Folder: member.IsDir()}
		if member.Type()&fs.ModeSymlink != 0 {
			// A broken link counts as a file. It, or one that is not allowed, is reported when it is opened.
			target, err := os.Stat(folder + "/" + member.Name())
			entries[i].Folder = err == nil && target.IsDir()
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// HasSiblings reports whether the local folder of a file holds others with its extension.
// That tells a missing file from a missing mount, whose folder is empty or holds a marker.
func (s *Store) HasSiblings(path string) bool {
	const namesAtOnce = 256
	defer s.begin(path).end()
	folder, _, err := s.local.openAny(filepath.Dir(path))
	if err != nil {
		return false
	}
	defer folder.Close()
	isSibling := func(name string) bool {
		return !strings.HasPrefix(name, ".") && name != filepath.Base(path) && strings.EqualFold(filepath.Ext(name), filepath.Ext(path))
	}
	for {
		names, err := folder.Readdirnames(namesAtOnce)
		if found := slices.ContainsFunc(names, isSibling); found || err != nil {
			return found
		}
	}
}

func infoOf(info fs.FileInfo) Info {
	stat := info.Sys().(*syscall.Stat_t)
	return Info{Size: info.Size(), Modified: info.ModTime().UnixNano(), Folder: info.IsDir(), Touched: ctimeOf(stat), Inode: stat.Ino}
}

type localFile struct {
	store *Store
	file  *os.File
	path  string
	info  Info
}

func (f *localFile) Info() Info   { return f.info }
func (f *localFile) Close() error { return f.file.Close() }

func (f *localFile) Unchanged() error {
	now, err := f.file.Stat()
	if err != nil {
		return storageError(f.path, err)
	}
	if now.Size() != f.info.Size || now.ModTime().UnixNano() != f.info.Modified {
		return storageError(f.path, ErrChanged)
	}
	return nil
}

func (f *localFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.store.begin(f.path).end()
	n, err := f.file.ReadAt(p, offset)
	f.store.monitor.bytes.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		err = storageError(f.path, err)
	}
	return n, err
}
