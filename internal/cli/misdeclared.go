package cli

import (
	"fmt"
	"io"

	"github.com/speechfeed/speechfeed/internal/batch"
)

// misdeclared counts the delivered rows whose trusted length was slightly wrong.
type misdeclared struct {
	shorter, trimmed int
}

func (m *misdeclared) add(b *batch.Batch) {
	m.shorter += b.Shorter
	m.trimmed += b.Trimmed
}

func (m *misdeclared) print(w io.Writer) {
	if m.shorter > 0 {
		fmt.Fprintf(w, "shorter     %d utterances end before their manifest says, and have their true length\n", m.shorter)
	}
	if m.trimmed > 0 {
		fmt.Fprintf(w, "trimmed     %d utterances lost up to 10 ms, as their manifest rounds their length down\n", m.trimmed)
	}
}
