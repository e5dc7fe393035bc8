package index

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

const (
	lockSuffix       = ".lock"
	lockRetry        = 50 * time.Millisecond
	progressInterval = 250 * time.Millisecond
)

// progressRecord is what a build leaves in the lock files that it holds, so that those who wait can tell slow from stuck.
type progressRecord struct {
	Progress
	// Updates counts the reports, so that one with the same figures still shows that the build lives.
	Updates int
	// Bytes grows also while no utterance is finished, as when an archive is unpacked.
	Bytes int64
}

// publish writes the record into a lock file, in this process's name.
func (p progressRecord) publish(lockPath string) {
	host, _ := os.Hostname()
	p.Builder = fmt.Sprintf("pid %d on %s", os.Getpid(), host)
	text, _ := json.Marshal(p)
	_ = os.WriteFile(lockPath, text, 0o600) // The build does not depend on it.
}

// reportIfChanged reports the progress of another build, if it has changed from p.
func (p *progressRecord) reportIfChanged(lockPath string, report func(Progress)) {
	var now progressRecord
	if text, err := os.ReadFile(lockPath); err == nil && json.Unmarshal(text, &now) == nil && now != *p {
		*p = now
		report(now.Progress)
	}
}

// progressWriter tells a build's caller, and those who wait for its locks, that it advances.
type progressWriter struct {
	report func(Progress)
	store  *storage.Store
	// locks has, as its keys, the paths of the lock files that the build holds now.
	locks sync.Map

	// mu also keeps the calls of report apart.
	mu     sync.Mutex
	latest progressRecord
}

func (w *progressWriter) update(progress Progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.Progress = progress
	w.latest.Updates++
	w.report(progress)
}

// start has the progress written into the lock files whenever it has changed, until stop is called.
func (w *progressWriter) start() (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { w.run(done) })
	return func() {
		close(done)
		running.Wait()
	}
}

func (w *progressWriter) run(done <-chan struct{}) {
	for written := (progressRecord{Bytes: w.store.Activity().Bytes}); ; {
		select {
		case <-done:
			return
		case <-time.After(progressInterval):
			written = w.writeIfChanged(written)
		}
	}
}

func (w *progressWriter) writeIfChanged(written progressRecord) progressRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.Bytes = w.store.Activity().Bytes
	if w.latest != written {
		w.report(w.latest.Progress)
		for path := range w.locks.Range {
			w.latest.publish(path.(string))
		}
	}
	return w.latest
}

// Progress says how far the building of a catalog has come.
type Progress struct {
	Utterances int
	// Share goes from 0 to 1. It moves within a manifest only if that is a list.
	Share float64
	// Function is the call whose columns are being computed, once the catalog itself is there.
	Function string
	// Builder names the process that builds the catalog, if that is not this one.
	Builder string
}

// lock waits until no other process is known to write the file at path, and reports that one's progress. Closing the
// result lets the next one in. Where the file system has no locks, nobody waits.
func lock(ctx context.Context, path string, log hclog.Logger, report func(Progress)) (*os.File, error) {
	file, err := cachedir.OpenFile(path+lockSuffix, 0)
	if err != nil {
		return nil, err
	}
	var latest progressRecord
	for told := false; errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); told = true {
		latest.reportIfChanged(file.Name(), report)
		if !told {
			log.Info("waiting for another process that indexes the same data", "process", cmp.Or(latest.Builder, "unknown"), "lock", file.Name())
		}
		select {
		case <-ctx.Done():
			file.Close()
			return nil, ctx.Err()
		case <-time.After(lockRetry):
		}
	}
	progressRecord{}.publish(file.Name())
	return file, nil
}
