package embedded

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"go.uber.org/zap/zapcore"
)

// folderError explains a failure of etcd. With no peer and no port, it depends on little but its folder.
func folderError(cause error) error {
	return fmt.Errorf("%w: it needs 10 MB in %s for as long as it runs: make room there, or set TMPDIR", cause, os.TempDir())
}

// etcdFailures is etcd's log. It keeps only the entries after which etcd would panic or exit, and makes each one clear line.
type etcdFailures struct {
	// whileStarting gets the failure until started is set. After that nobody is left to take it, and the process ends.
	whileStarting chan error
	started       atomic.Bool
}

func newEtcdFailures() *etcdFailures { return &etcdFailures{whileStarting: make(chan error, 1)} }

func (f *etcdFailures) Enabled(level zapcore.Level) bool  { return level >= zapcore.PanicLevel }
func (f *etcdFailures) With([]zapcore.Field) zapcore.Core { return f }
func (f *etcdFailures) Sync() error                       { return nil }

func (f *etcdFailures) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !f.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, f)
}

// Write never returns, since etcd cannot go on.
func (f *etcdFailures) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	err := errors.New(entry.Message)
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	if f.started.Load() {
		fmt.Fprintln(os.Stderr, "speechfeed: the embedded etcd has stopped:", folderError(err))
		os.Exit(1)
	}
	f.whileStarting <- folderError(err)
	select {}
}
