package index

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

// groupOf returns the hash that starts a name in the cache. Files that share it serve one catalog, journal or archive.
func groupOf(name string) string {
	group, _, _ := strings.Cut(name, ".")
	return group
}

// groupName keeps files that speechfeed did not make from being counted, or pruned.
var groupName = regexp.MustCompile(`^(?:[0-9a-f]{16}){1,2}$`)

// tidy removes partial files and superseded copies, unless a running process uses them.
func tidy(cache string, now time.Time) error {
	_, catalogsErr := cachedir.Sweep(filepath.Join(cache, catalogsFolder), now)
	names, unpackedErr := cachedir.Sweep(filepath.Join(cache, unpackedFolder), now)
	claimed, claimsErr := cachedir.Claimed(cache, now)
	if err := errors.Join(catalogsErr, unpackedErr, claimsErr); err != nil {
		return err
	}
	removeSuperseded(filepath.Join(cache, unpackedFolder), names, claimed)
	return nil
}

// A fileGroup is the files of one catalog, journal or archive. They are pruned together.
type fileGroup struct {
	paths    []string
	bytes    int64
	unpacked bool
	// used also counts the uses of the catalogs that need the group.
	used  time.Time
	inUse bool
}

// CachedCatalog describes one catalog of a [Cache].
type CachedCatalog struct {
	Manifests []string
	// Bytes counts the catalog and its journals, and UnpackedBytes its copies of archives. Other catalogs may share either.
	Bytes, UnpackedBytes int64
	Used                 time.Time
	InUse                bool
}

// Cache is what a cache folder held at one moment.
type Cache struct {
	// Catalogs has those of this version, the most recently used first.
	Catalogs []CachedCatalog

	folder string
	groups map[string]*fileGroup
}

// ReadCache tidies a cache folder, and describes what is left.
func ReadCache(folder string) (*Cache, error) {
	now := time.Now()
	if err := tidy(folder, now); err != nil {
		return nil, err
	}
	c := &Cache{folder: folder, groups: map[string]*fileGroup{}}
	if err := errors.Join(c.addFiles(catalogsFolder, now), c.addFiles(unpackedFolder, now), c.markClaimed()); err != nil {
		return nil, err
	}
	for name, group := range c.groups {
		// One that cannot be opened is a journal, an archive or another release's catalog.
		if cached, err := catalog.Open(catalogPath(folder, name)); err == nil {
			c.addCatalog(cached.Header, group)
			cached.Close()
		}
	}
	slices.SortFunc(c.Catalogs, func(a, b CachedCatalog) int {
		return cmp.Or(b.Used.Compare(a.Used), slices.Compare(a.Manifests, b.Manifests))
	})
	return c, nil
}

func (c *Cache) addFiles(subfolder string, now time.Time) error {
	names, err := cachedir.Sweep(filepath.Join(c.folder, subfolder), now)
	for _, name := range names {
		if !groupName.MatchString(groupOf(name)) {
			continue
		}
		group := cmp.Or(c.groups[groupOf(name)], &fileGroup{unpacked: subfolder == unpackedFolder})
		c.groups[groupOf(name)] = group
		path := filepath.Join(c.folder, subfolder, name)
		size, changed := cachedir.SizeAndChange(path)
		group.paths, group.bytes = append(group.paths, path), group.bytes+size
		group.markUsed(changed)
	}
	return err
}

func (g *fileGroup) markUsed(at time.Time) {
	if at.After(g.used) {
		g.used = at
	}
}

func (c *Cache) markClaimed() error {
	claimed, err := cachedir.Claimed(c.folder, time.Now())
	for name := range claimed {
		if group := c.groups[groupOf(name)]; group != nil {
			group.inUse = true
		}
	}
	return err
}

func (c *Cache) addCatalog(header catalog.Header, own *fileGroup) {
	described := CachedCatalog{Manifests: header.Manifests, Bytes: own.bytes, Used: own.used, InUse: own.inUse}
	for _, name := range header.Uses {
		group := c.groups[groupOf(name)]
		if group == nil {
			continue
		}
		group.markUsed(own.used)
		if group.unpacked {
			described.UnpackedBytes += group.bytes
		} else {
			described.Bytes += group.bytes
		}
	}
	c.Catalogs = append(c.Catalogs, described)
}

// Bytes returns the size of all its files, and of those that running processes use.
func (c *Cache) Bytes() (all, inUse int64) {
	for _, group := range c.groups {
		all += group.bytes
		if group.inUse {
			inUse += group.bytes
		}
	}
	return all, inUse
}

// Prune removes what has not been used since a time and is not in use now, and returns how many bytes that was.
func (c *Cache) Prune(unusedSince time.Time) (freed int64, err error) {
	for name, group := range c.groups {
		if group.inUse || group.used.After(unusedSince) {
			continue
		}
		// A job may have started while the groups before this one were removed.
		if err := c.markClaimed(); err != nil {
			return freed, err
		}
		if group.inUse {
			continue
		}
		for _, path := range group.paths {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return freed, err
			}
		}
		freed += group.bytes
		delete(c.groups, name)
	}
	return freed, nil
}
