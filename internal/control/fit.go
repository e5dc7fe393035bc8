package control

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/status"
)

// Errors and warnings quote keys and paths of any length, and JSON may take six
// bytes for one. A status that NATS refused would leave its feed waiting for ever.
const (
	maxText     = 4 << 10
	maxWarnings = 16 << 10 // of one epoch together
)

// fitted returns a copy whose texts fit in one message.
func (s Status) fitted() Status {
	if s.Failure != nil {
		s.Failure = new(*s.Failure)
		s.Failure.Reason = status.Shorten(s.Failure.Reason, maxText)
	}
	s.Waiting = status.Shorten(s.Waiting, maxText)
	s.Epochs = slices.Clone(s.Epochs)
	for i := range s.Epochs {
		s.Epochs[i].Summary.Warnings = fitWarnings(s.Epochs[i].Summary.Warnings)
	}
	return s
}

func fitWarnings(warnings []string) (kept []string) {
	size := 0
	for i, warning := range warnings {
		if size >= maxWarnings {
			return append(kept, fmt.Sprintf("%d more warnings: speechfeed plan shows them", len(warnings)-i))
		}
		kept = append(kept, status.Shorten(warning, maxText))
		size += len(kept[i])
	}
	return kept
}
