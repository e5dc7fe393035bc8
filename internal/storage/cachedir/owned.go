package cachedir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An owned file is of use only while the process that made it lives. That process holds a lock on it, and its name
// ends in a mark of the host. Other hosts may not see the lock, so they go by when the file was last changed.
const (
	// abandonedAfter outlasts a job that is suspended over a weekend.
	abandonedAfter = 7 * 24 * time.Hour
	// lockedWithin is how long a new file may stay empty before its owner has locked it.
	lockedWithin = time.Minute

	partialPrefix = "partial-"
)

// partialName keeps a sweep from files that speechfeed did not make.
var partialName = regexp.MustCompile(`^` + partialPrefix + `\d+@[0-9a-f]{12}$`)

// hostMark is the same for processes that are sure to see each other's locks.
var hostMark = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Only Linux has it.
	return fmt.Sprintf("@%.6x", sha256.Sum256(append(boot, name...)))
})

func createOwned(folder, prefix string) (*os.File, error) {
	file, err := withFoldersAccess(os.CreateTemp(folder, prefix+"*"+hostMark()))
	if err == nil {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_EX) // Where there are no locks, only its age counts.
	}
	return file, err
}

// isAbandoned reports whether the process that made an owned file is known to have ended.
func isAbandoned(path string, now time.Time) bool {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	lockErr := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	size, changed := SizeAndChange(path)
	switch age := now.Sub(changed); {
	case errors.Is(lockErr, unix.EWOULDBLOCK):
		return false
	case lockErr == nil && strings.HasSuffix(path, hostMark()):
		return size > 0 || age > lockedWithin
	default:
		return age > abandonedAfter
	}
}

// SizeAndChange returns a file's size and its ctime, which unlike its time is never set back. Both are zero if it is gone.
func SizeAndChange(path string) (size int64, changed time.Time) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return 0, time.Time{}
	}
	return stat.Size, time.Unix(stat.Ctim.Unix())
}

// A Partial is a file that is being written. It has a name of its own, so any number of processes may write the same file at once.
type Partial struct{ *os.File }

// CreatePartial makes one in a folder of the cache. Close it in any case.
func CreatePartial(folder string) (Partial, error) {
	file, err := createOwned(folder, partialPrefix)
	return Partial{file}, err
}

// Commit puts the file at path, in one step.
func (p Partial) Commit(path string) error {
	// The file stays open, and so locked, until it has its name. So a late failure to write must show here.
	if err := p.Sync(); err != nil {
		return err
	}
	return os.Rename(p.Name(), path)
}

// Close removes the file, unless it was committed.
func (p Partial) Close() {
	p.File.Close()
	os.Remove(p.Name())
}

// Sweep removes the partial files that ended processes have left in a folder, and names the files that are not partial.
func Sweep(folder string, now time.Time) (whole []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		switch path := filepath.Join(folder, entry.Name()); {
		case !partialName.MatchString(entry.Name()):
			whole = append(whole, entry.Name())
		case isAbandoned(path, now):
			os.Remove(path) // The next sweep tries again.
		}
	}
	return whole, err
}
