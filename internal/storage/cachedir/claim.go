package cachedir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	claimsFolder = "in-use"
	claimPrefix  = "claim-"
	pinSuffix    = ".pin"
	renewEvery   = time.Hour
)

// A Claim tells all who share the cache that this process uses some of its files, so that none tidies them away.
// A nil Claim, which a cache that cannot be written gives, does nothing.
type Claim struct {
	// file is an owned file with a name on each line.
	file     *os.File
	released context.Context
	release  func()
}

// NewClaim claims a name until Release, or until the process ends.
func NewClaim(cache, name string) *Claim {
	folder, err := MakeFolder(cache, claimsFolder)
	if err != nil {
		return nil
	}
	file, err := createOwned(folder, claimPrefix)
	if err != nil {
		return nil
	}
	c := &Claim{file: file}
	c.released, c.release = context.WithCancel(context.Background())
	c.Add(name)
	go c.renew()
	return c
}

func (c *Claim) renew() {
	for {
		select {
		case <-c.released.Done():
			return
		case <-time.After(renewEvery):
			Touch(c.file.Name())
		}
	}
}

// Touch sets a file's times to now, if it can. Unlike [os.Chtimes], it also works on another user's file.
func Touch(path string) { _ = unix.Utimes(path, nil) }

// Add claims more names. Their files stay from when it returns, so look for them only then. It is safe for concurrent use.
func (c *Claim) Add(names ...string) {
	if c == nil || len(names) == 0 {
		return
	}
	// A full disk must not stop a job whose catalog is there. Sync shows the names to other hosts.
	_, _ = c.file.WriteString(strings.Join(names, "\n") + "\n")
	_ = c.file.Sync()
	awaitRemovals(c.file.Name())
}

// Pin gives one file a second name that lasts as long as the claim, and returns the name to open it by.
// NFS frees a file that another host replaces, and a process that has it mapped then dies, unless it has such a name.
func (c *Claim) Pin(path string) string {
	if c == nil || os.Link(path, c.file.Name()+pinSuffix) != nil {
		return path
	}
	return c.file.Name() + pinSuffix
}

// Release ends the claim.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.release()
	c.file.Close()
	removeClaim(c.file.Name())
}

func removeClaim(path string) {
	os.Remove(path + pinSuffix)
	os.Remove(path)
}

// Claimed returns the names that running processes have claimed, and removes the claims and removals of those that have ended.
// Its answer is out of date at once, so only a [Removal] may remove files by it.
func Claimed(cache string, now time.Time) (map[string]bool, error) {
	entries, err := os.ReadDir(filepath.Join(cache, claimsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	claimed := map[string]bool{}
	for _, entry := range entries {
		path := filepath.Join(cache, claimsFolder, entry.Name())
		isOwned := strings.HasPrefix(entry.Name(), claimPrefix) || strings.HasPrefix(entry.Name(), removalPrefix)
		if !isOwned || strings.HasSuffix(path, pinSuffix) {
			continue
		}
		if isAbandoned(path, now) {
			removeClaim(path)
			continue
		}
		names, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(names)) {
			claimed[name] = true
		}
	}
	return claimed, nil
}
