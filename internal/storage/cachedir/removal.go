package cachedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	removalPrefix = "removal-"
	// A claim waits up to removalLasts for a removal, which stops after half of that.
	removalLasts = 30 * time.Second
	removalPoll  = 10 * time.Millisecond
)

// ErrRemovalExpired is the error of a [Removal] that has taken so long that claims may no longer wait for it.
var ErrRemovalExpired = errors.New("removing files from the cache took too long: try again")

// A Removal removes files that nobody claims.
//
// It announces itself and then reads the claims, while a [Claim] writes its names and then waits for the removals
// that are announced. So either the removal sees a name, or the claim's owner looks for its files only afterwards.
type Removal struct {
	// Claimed has the names whose files must stay.
	Claimed map[string]bool

	// notice is an owned file, or nil where none can be made. No claim can be made there either.
	notice *os.File
	began  time.Time
}

// BeginRemoval holds up new claims until End.
func BeginRemoval(cache string) (*Removal, error) {
	r := &Removal{began: time.Now()}
	if folder, err := MakeFolder(cache, claimsFolder); err == nil {
		r.notice, _ = createOwned(folder, removalPrefix)
	}
	if r.notice != nil {
		_, _ = r.notice.WriteString("\n") // Only one that is not empty is known at once to be abandoned. A full disk must not stop a removal.
	}
	var err error
	if r.Claimed, err = Claimed(cache, r.began); err != nil {
		r.End()
		return nil, err
	}
	return r, nil
}

// Remove removes a file, unless it is gone already.
func (r *Removal) Remove(path string) error {
	if time.Since(r.began) > removalLasts/2 {
		return ErrRemovalExpired
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// End lets the claims that wait go on.
func (r *Removal) End() {
	if r.notice != nil {
		r.notice.Close()
		os.Remove(r.notice.Name())
	}
}

// awaitRemovals returns once the removals that are announced beside a claim have ended, or their processes have.
func awaitRemovals(claim string) {
	// The claim has just been written, so it tells the time by the file server's clock, which need not be this host's.
	_, written := SizeAndChange(claim)
	folder, began := filepath.Dir(claim), time.Now()
	if written.IsZero() {
		written = began
	}
	entries, _ := os.ReadDir(folder) // Nobody removes anything where this cannot be read.
	for _, entry := range entries {
		for strings.HasPrefix(entry.Name(), removalPrefix) && time.Since(began) < removalLasts && isUnderWay(filepath.Join(folder, entry.Name()), written.Add(time.Since(began))) {
			time.Sleep(removalPoll)
		}
	}
}

func isUnderWay(notice string, now time.Time) bool {
	_, announced := SizeAndChange(notice)
	return !announced.IsZero() && now.Sub(announced) < removalLasts && !isAbandoned(notice, now)
}
