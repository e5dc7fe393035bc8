package manifest

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	// filesToSettleRoot is how many files must lie under the job's root, and not beside the manifest, to settle on the root.
	filesToSettleRoot = 8
	// While no file is found, each of the first searchStep rows is looked for, and then one row in every searchStep.
	searchStep     = 64
	maxWaitingRows = searchStep * 1024
)

// An audioRoot finds the folder that one manifest's relative paths start at: the job's root, or where
// the manifest's own tool would look, which is beside the manifest or in its clips folder. Rows
// wait here until the folder is known, so a missing file costs only its own row.
//
// It looks for the rows' files in all those places. One file beside the manifest settles on
// that folder. The root needs several, since a later file may show that both places hold
// some, which is refused. If nothing is found for long, the root stands. Only the reader's goroutine uses it.
type audioRoot struct {
	scan *scan
	// folder is the job's root until another is settled on.
	folder  string
	settled bool
	// waiting has the work of the rows, in order, from the first whose folder was in doubt. It is empty once settled is set.
	waiting []func(t *task, folder string) error
	// rows counts those that have been added, and underRoot the files that were found under the job's root.
	rows, underRoot int
}

// newAudioRoot takes the user's audio_root, which may be empty.
func (s *scan) newAudioRoot(given string) *audioRoot {
	if given != "" {
		return &audioRoot{scan: s, folder: s.resolve(given), settled: true}
	}
	return &audioRoot{scan: s, folder: s.root}
}

// enqueue queues a row's work as [scan.enqueue] does. listed is the path of the row's audio, or "" if it has none. The caller ends with flush.
func (a *audioRoot) enqueue(listed string, fields record, work func(t *task, folder string) error) error {
	// A row without fields is one that cannot be parsed, and its work says so.
	if split := a.scan.onlyUnder; split != "" && fields != nil && !strings.Contains("/"+cmp.Or(listed, fields[audioFolderField]), "/"+split+"/") {
		return nil
	}
	a.rows++
	if !a.settled {
		listed = a.scan.pathToLookFor(listed, fields)
	}
	relative := isRelative(listed)
	if !a.settled && relative && (len(a.waiting) < searchStep || len(a.waiting)%searchStep == 0) {
		if err := a.lookFor(listed); err != nil {
			return err
		}
	}
	limit := maxWaitingRows
	if a.scan.trust.Lengths {
		limit = filesToSettleRoot // Such a manifest's files need not be on this machine.
	}
	// A list that starts with many absolute paths is taken to have only such, which spares parsing each row twice.
	mayListLater := listed == "" && slices.ContainsFunc(a.scan.kept, func(c keptColumn) bool { return c.isAudio() })
	onlyAbsolute := len(a.waiting) == 0 && !relative && a.rows > searchStep && !mayListLater
	a.settled = a.settled || len(a.waiting) >= limit || onlyAbsolute
	if len(a.waiting) == 0 && (a.settled || !relative) {
		return a.start(work)
	}
	a.waiting = append(a.waiting, work)
	if a.settled {
		return a.flush()
	}
	return a.scan.ctx.Err()
}

func isRelative(path string) bool {
	return path != "" && !filepath.IsAbs(path) && !pathname.IsURL(path)
}

func (a *audioRoot) start(work func(t *task, folder string) error) error {
	folder := a.folder
	return a.scan.enqueue(func(t *task) error { return work(t, folder) })
}

// flush queues the rows that wait.
func (a *audioRoot) flush() error {
	waiting := a.waiting
	a.waiting = nil
	for _, work := range waiting {
		if err := a.start(work); err != nil {
			return err
		}
	}
	return nil
}

// lookFor looks for one row's file in each possible folder, and settles on one if that is evidence enough.
func (a *audioRoot) lookFor(listed string) error {
	s := a.scan
	rooted := s.resolve(listed)
	isUnderRoot := s.exists(rooted)
	for _, folder := range []string{s.beside("."), s.beside("clips")} {
		besideManifest := pathname.Resolve(folder, listed)
		switch {
		case besideManifest == rooted && !isUnderRoot, besideManifest != rooted && !s.exists(besideManifest):
			continue
		case isUnderRoot && sameFile(besideManifest, rooted):
			// Both folders give this file, so the root serves.
		// Hugging Face's AudioFolder leaves no doubt where its paths start.
		case (isUnderRoot || a.underRoot > 0) && !strings.HasPrefix(path.Base(s.path), "metadata."):
			return fmt.Errorf("%s: its relative paths are ambiguous, as files that it lists lie in both %s and %s: name the right folder with audio_root",
				s.path, s.root, folder)
		default:
			a.folder = folder
		}
		a.settled = true
		return nil
	}
	if isUnderRoot {
		a.underRoot++
		a.settled = a.underRoot == filesToSettleRoot || s.trust.Lengths
	}
	return nil
}

// sameFile reports whether two paths are one, or links to one local file.
func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
