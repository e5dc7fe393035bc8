package maker

import (
	"errors"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Retryable reports whether Make failed for its environment's sake, so that a later try or another worker may succeed.
func Retryable(err error) bool {
	_, fromStorage := errors.AsType[*storage.Error](err)
	return fromStorage || errors.Is(err, audio.ErrNeedsFFmpeg)
}

// A DamageError is a fault in a file's content, which no retry can mend.
type DamageError struct {
	path string
	err  error
}

func (e *DamageError) Error() string {
	return pathname.Printable(pathname.Redact(e.path)) + ": " + e.err.Error()
}

func isDamage(err error) bool {
	_, bad := errors.AsType[*DamageError](err)
	return bad
}
