package index

import (
	"cmp"
	"errors"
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

// ownNames matches the whole names that this release and earlier ones give to the files of each folder. Other files are neither counted nor removed.
var ownNames = map[string]*regexp.Regexp{
	catalogsFolder: regexp.MustCompile(`^(?:[0-9a-f]{32}\.v\d+(?:\.changed|\.(?:selection|survey|computed)-[0-9a-f]{32}(?:-[0-9a-f]{1,16})?)?|[0-9a-f]{16}\.v\d+\.journal)(?:\.lock)?$`),
	unpackedFolder: regexp.MustCompile(`^[0-9a-f]{16}\.(?:[0-9a-f]{32}|[0-9a-f]{16}\.[0-9a-f]{16}\.name)$`),
}

// sweep removes the abandoned partial files in a folder of the cache, and names the whole ones that speechfeed has made.
func sweep(cache, subfolder string, now time.Time) ([]string, error) {
	names, err := cachedir.Sweep(filepath.Join(cache, subfolder), now)
	return slices.DeleteFunc(names, func(name string) bool { return !ownNames[subfolder].MatchString(name) }), err
}

// tidy removes partial files and superseded copies, unless a running process uses them.
func tidy(cache string, now time.Time) error {
	_, catalogsErr := sweep(cache, catalogsFolder, now)
	names, unpackedErr := sweep(cache, unpackedFolder, now)
	claimed, claimsErr := cachedir.Claimed(cache, now)
	folder := filepath.Join(cache, unpackedFolder)
	if err := errors.Join(catalogsErr, unpackedErr, claimsErr); err != nil || superseded(folder, names, claimed) == nil {
		return err
	}
	// A removal holds up other jobs, so it begins only now. The files are listed after the claims
	// are read, or the pointers of a build that ended between the two would be missed.
	removal, err := cachedir.BeginRemoval(cache)
	if err != nil {
		return err
	}
	defer removal.End()
	if names, err = sweep(cache, unpackedFolder, now); err != nil {
		return err
	}
	for _, old := range superseded(folder, names, removal.Claimed) {
		// A pointer outlasts its copy, so that the next opening finds what this one could not remove.
		if old.copy == "" || removal.Remove(old.copy) == nil {
			_ = removal.Remove(old.pointer)
		}
	}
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
	claimed, claimsErr := cachedir.Claimed(folder, now)
	if err := errors.Join(c.addFiles(catalogsFolder, now), c.addFiles(unpackedFolder, now), claimsErr); err != nil {
		return nil, err
	}
	c.markClaimed(claimed)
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
	names, err := sweep(c.folder, subfolder, now)
	for _, name := range names {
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

func (c *Cache) markClaimed(claimed map[string]bool) {
	for name := range claimed {
		if group := c.groups[groupOf(name)]; group != nil {
			group.inUse = true
		}
	}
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
		if err := c.removeUnlessClaimed(group); err != nil {
			return freed, err
		}
		if !group.inUse {
			freed += group.bytes
			delete(c.groups, name)
		}
	}
	return freed, nil
}

// removeUnlessClaimed reads the claims again, as a job may have started since the cache was read.
func (c *Cache) removeUnlessClaimed(group *fileGroup) error {
	removal, err := cachedir.BeginRemoval(c.folder)
	if err != nil {
		return err
	}
	defer removal.End()
	c.markClaimed(removal.Claimed)
	if group.inUse {
		return nil
	}
	for _, path := range group.paths {
		if err := removal.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
