package index

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/internal/manifest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// The folder of unpacked archives holds two kinds of file, whose names are made of hashes:
//
//	ARCHIVE.CONTENT             a plain copy of one piece of an archive
//	ARCHIVE.VERSION.PIECE.name  a pointer, which holds the name of that piece's copy
//
// A copy is named by its content, so an archive that was only touched takes no more room.
// A build claims ARCHIVE while it unpacks, and an open catalog claims ARCHIVE.VERSION.
const (
	unpackedFolder = cachedir.UnpackedFolder
	pointerSuffix  = ".name"
)

// Audio hardly compresses, so an archive that grows more than this would only fill the disk.
const (
	maxExpansion     = 100
	expansionGranted = 64 << 20
)

// unpackedTime is that of every copy. Its name stands for its content, so one that is made again is no change.
var unpackedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Unpack returns the path of the cache's copy of one piece of a file, and writes it first if need be.
func (e *entryIndexer) Unpack(path string, info storage.Info, p manifest.Piece, content func() (io.Reader, error)) (string, error) {
	folder, err := cachedir.MakeFolder(e.builder.CacheDir, unpackedFolder)
	if err != nil {
		return "", fmt.Errorf("cannot unpack %s: %w", path, err)
	}
	// A URL that is signed anew is the same archive.
	archive := fmt.Sprintf("%016x", fingerprint(pathname.PublicName(path)))
	version := fmt.Sprintf("%s.%016x", archive, fingerprint(path, info))
	e.builder.use(version)
	pointer := filepath.Join(folder, fmt.Sprintf("%s.%016x%s", version, fingerprint(p), pointerSuffix))
	plainPath, found := copyNamedBy(pointer)
	if !found {
		if p.Group == 0 {
			e.builder.Log.Info("unpacking into the cache", "file", pathname.Redact(path))
		}
		plainPath, err = unpackInto(folder, archive, p, content, expansionGranted+maxExpansion*info.Size)
		if err == nil {
			err = nameCopy(pointer, plainPath)
		}
		if err != nil {
			return "", fmt.Errorf("cannot unpack %s: %w", path, err)
		}
	}
	e.Note(fmt.Sprintf("compressed archives cannot be read by offset, so they are unpacked once into %s", folder))
	return plainPath, nil
}

func copyNamedBy(pointer string) (path string, found bool) {
	name, _ := os.ReadFile(pointer) // One that is missing or torn names no plain file.
	path = filepath.Join(filepath.Dir(pointer), filepath.Base(string(name)))
	info, err := os.Stat(path)
	return path, err == nil && info.Mode().IsRegular()
}

func nameCopy(pointer, path string) error {
	file, err := cachedir.OpenFile(pointer, os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.WriteString(filepath.Base(path))
	return errors.Join(err, file.Close())
}

// unpackInto returns the path of the copy.
func unpackInto(folder, archive string, p manifest.Piece, content func() (io.Reader, error), limit int64) (string, error) {
	plain, err := content()
	if err != nil {
		return "", err
	}
	partial, err := cachedir.CreatePartial(folder)
	if err != nil {
		return "", err
	}
	defer partial.Close()
	sum := sha256.New()
	fmt.Fprint(sum, p)
	size, err := io.Copy(io.MultiWriter(partial, sum), io.LimitReader(plain, limit))
	if size == limit {
		err = fmt.Errorf("it grows more than %d times: unpack it yourself, and list the plain file", maxExpansion)
	}
	if err := errors.Join(err, os.Chtimes(partial.Name(), time.Time{}, unpackedTime)); err != nil {
		return "", err
	}
	path := filepath.Join(folder, fmt.Sprintf("%s.%.16x", archive, sum.Sum(nil)))
	if held, err := os.Stat(path); err == nil && held.Size() == size && held.ModTime().Equal(unpackedTime) {
		return path, nil // Replacing it would make the catalogs that know it stale.
	}
	return path, partial.Commit(path)
}

// An oldPointer is one that can go. copy is the file that goes with it, or is empty if that is gone or still wanted.
type oldPointer struct{ pointer, copy string }

// superseded returns the pointers of each version of an archive that is neither the latest nor claimed.
func superseded(folder string, names []string, claimed map[string]bool) (old []oldPointer) {
	archives := map[string]map[string][]string{}
	for _, name := range names {
		if parts := strings.Split(name, "."); strings.HasSuffix(name, pointerSuffix) {
			archive, version := parts[0], parts[0]+"."+parts[1]
			if archives[archive] == nil {
				archives[archive] = map[string][]string{}
			}
			archives[archive][version] = append(archives[archive][version], filepath.Join(folder, name))
		}
	}
	for archive, versions := range archives {
		if len(versions) > 1 && !claimed[archive] {
			old = append(old, oldVersions(versions, claimed)...)
		}
	}
	return old
}

// oldVersions takes the pointers of one archive, by version.
func oldVersions(versions map[string][]string, claimed map[string]bool) (old []oldPointer) {
	var latest string
	var latestAt time.Time
	for version, pointers := range versions {
		if _, written := cachedir.SizeAndChange(pointers[0]); written.After(latestAt) {
			latest, latestAt = version, written
		}
	}
	var unwanted []string
	wanted := map[string]bool{}
	for version, pointers := range versions {
		if version != latest && !claimed[version] {
			unwanted = append(unwanted, pointers...)
			continue
		}
		for _, pointer := range pointers {
			path, _ := copyNamedBy(pointer)
			wanted[path] = true
		}
	}
	for _, pointer := range unwanted {
		path, found := copyNamedBy(pointer)
		if !found || wanted[path] {
			path = ""
		}
		old = append(old, oldPointer{pointer, path})
	}
	return old
}
