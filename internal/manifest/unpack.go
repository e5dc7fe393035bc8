package manifest

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ulikunitz/xz"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// Audio hardly compresses, so an archive that grows more than this would only fill the disk.
const (
	maxExpansion     = 100
	expansionGranted = 64 << 20
)

var compressions = []struct {
	magic  string
	unpack func(io.Reader) (io.Reader, error)
}{
	{"\x1f\x8b\x08", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{"BZh", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{"\xfd7zXZ\x00", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }},
}

// openPlain opens an archive for reading by offset. A compressed one cannot be
// read so, and is unpacked once into the cache; plainPath is what was opened.
func (s *scan) openPlain(path string) (file storage.File, plainPath string, err error) {
	if file, err = s.open(path); err != nil {
		return nil, "", err
	}
	packed := bufio.NewReader(io.NewSectionReader(file, 0, file.Info().Size))
	head, _ := packed.Peek(8) // A read that fails here fails again for the caller.
	for _, compression := range compressions {
		if !bytes.HasPrefix(head, []byte(compression.magic)) {
			continue
		}
		defer file.Close()
		folder := filepath.Join(s.builder.CacheDir, "unpacked")
		plainPath = filepath.Join(folder, fmt.Sprintf("%.16x.tar", sha256.Sum256(fmt.Append(nil, path, file.Info()))))
		if _, err := os.Stat(plainPath); err != nil {
			s.builder.Log.Info("unpacking a compressed shard into the cache", "shard", path)
			if err := unpackTo(plainPath, packed, compression.unpack, expansionGranted+maxExpansion*file.Info().Size); err != nil {
				return nil, "", fmt.Errorf("cannot unpack %s: %w", path, err)
			}
		}
		s.note("compressed shards cannot be read by offset, so they are unpacked once into %s; workers must be able to read that folder", folder)
		plain, err := s.open(plainPath)
		return plain, plainPath, err
	}
	return file, path, nil
}

func unpackTo(path string, packed io.Reader, unpack func(io.Reader) (io.Reader, error), limit int64) error {
	plain, err := unpack(packed)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	size, err := io.Copy(partial, io.LimitReader(plain, limit))
	if size == limit {
		err = fmt.Errorf("it grows more than %d times: unpack it yourself, and list the plain tar", maxExpansion)
	}
	if err := errors.Join(err, partial.Chmod(0o644), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}
