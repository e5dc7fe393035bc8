package cli

import (
	"fmt"
	"io"

	"github.com/speechfeed/speechfeed/internal/batch"
)

// A tally counts the rows that were delivered, but not quite as the job describes them.
type tally struct {
	shorter, trimmed, silent int
	badRecordings            map[string]bool
}

// add warns once of each damaged recording.
func (t *tally) add(b *batch.Batch, stderr io.Writer) {
	t.shorter += b.Shorter
	t.trimmed += b.Trimmed
	t.silent += b.Silent
	for _, bad := range b.BadRecordings {
		if t.badRecordings == nil {
			t.badRecordings = map[string]bool{}
		}
		if !t.badRecordings[bad.Key] {
			fmt.Fprintf(stderr, "warning: some audio went without the recording %q: %s\n", bad.Key, bad.Reason)
		}
		t.badRecordings[bad.Key] = true
	}
}

func (t *tally) print(w io.Writer) {
	if t.shorter > 0 {
		fmt.Fprintf(w, "shorter     %d utterances end before their manifest says, and have their true length\n", t.shorter)
	}
	if t.trimmed > 0 {
		fmt.Fprintf(w, "trimmed     %d utterances lost up to 10 ms, as their manifest rounds their length down\n", t.trimmed)
	}
	if t.silent > 0 {
		fmt.Fprintf(w, "silent      %d utterances got no noise or reverberation, as they or the drawn recording are all zeros\n", t.silent)
	}
	if len(t.badRecordings) > 0 {
		fmt.Fprintf(w, "damaged     %d noises or impulse responses could not be decoded, and their utterances went without\n", len(t.badRecordings))
	}
}
