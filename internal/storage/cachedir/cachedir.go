// Package cachedir makes the folders and files of the cache, with the right access.
//
// [Resolve] names the cache, [MakeFolder] makes a folder in it, and [OpenFile]
// and [CreatePartial] make files in such a folder. A [Claim] says which files a
// process uses, and a [Removal] spares those. Hosts may share the cache on a file system whose locks reach only
// one host, or that has none, so nothing here needs a lock to be right.
//
// The cache holds transcripts, audio and signed URLs, so it is its owner's alone. To share
// it, users make its folder beforehand. Whatever is made in a folder of the cache gets that
// folder's access, whatever the umask.
package cachedir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// DefaultDiskCacheSize is the size of a disk cache of remote files that was given none.
const DefaultDiskCacheSize = "8GiB"

// UnpackedFolder is the cache's folder for plain copies of compressed archives.
const UnpackedFolder = "unpacked"

var copyName = regexp.MustCompile(`^[0-9a-f]{16}\.[0-9a-f]{32}$`)

// IsCopy reports whether a name in [UnpackedFolder] is that of a copy: a hash of its archive's path, and one of its content.
func IsCopy(name string) bool { return copyName.MatchString(name) }

const (
	privateFolder = 0o700
	privateFile   = 0o600
)

// Resolve returns the given folder, or else $SPEECHFEED_CACHE, or else speechfeed in the user's cache folder.
func Resolve(given string) (string, error) {
	if folder := cmp.Or(given, os.Getenv("SPEECHFEED_CACHE")); folder != "" {
		return filepath.Abs(folder)
	}
	home, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for the cache: %w: set SPEECHFEED_CACHE", err)
	}
	return filepath.Join(home, "speechfeed"), nil
}

// Make makes the cache itself if it is missing.
func Make(cache string) error { return os.MkdirAll(cache, privateFolder) }

// MakeFolder returns the path of a folder in the cache, and makes either if it is missing.
func MakeFolder(cache, name string) (string, error) {
	if err := Make(cache); err != nil {
		return "", err
	}
	outer, err := os.Stat(cache)
	if err != nil {
		return "", err
	}
	// The sticky bit is left out, as users who share a cache replace each other's catalogs.
	folder, mode := filepath.Join(cache, name), outer.Mode()&(fs.ModePerm|fs.ModeSetgid)|privateFolder
	switch err := os.Mkdir(folder, mode); {
	case errors.Is(err, fs.ErrExist):
		return folder, nil
	case err != nil:
		return "", err
	}
	_ = os.Chmod(folder, mode) // Some file systems keep no modes.
	return folder, nil
}

// OpenFile opens a file in a folder of the cache for reading and writing, and makes it if it is missing.
func OpenFile(path string, flags int) (*os.File, error) {
	// Linux may refuse O_CREAT for another user's file, so an existing one is opened without.
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return withFoldersAccess(os.OpenFile(path, os.O_CREATE|os.O_RDWR|flags, privateFile))
	}
	return file, err
}

func withFoldersAccess(file *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	folder, err := os.Stat(filepath.Dir(file.Name()))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	_ = file.Chmod(folder.Mode().Perm()&^0o111 | privateFile) // If that is refused, the file stays private.
	return file, nil
}
