package cli

import (
	"fmt"
	"io"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/batch"
)

// A tally counts the rows that were delivered, but not quite as the job describes them.
type tally struct {
	shorter, trimmed, silent int
	badRecordings            map[string]bool
}

// add warns once of each damaged recording, and shows the batch's notes.
func (t *tally) add(b *batch.Batch, stderr io.Writer) {
	t.shorter += b.Shorter
	t.trimmed += b.Trimmed
	t.silent += b.Silent
	for _, note := range b.Notes {
		fmt.Fprintln(stderr, "warning:", note)
	}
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
	for _, line := range []struct {
		name           string
		count          int
		noun, sentence string
	}{
		{"shorter", t.shorter, "utterance", "ended before the manifest says, and got the true length"},
		{"trimmed", t.trimmed, "utterance", "lost up to 10 ms, as the manifest rounds the length down"},
		{"silent", t.silent, "utterance", "got no noise or reverberation, as the audio or the drawn recording is all zeros"},
		{"damaged", len(t.badRecordings), "recording", "of noise or reverberation could not be decoded, so some utterances went without"},
	} {
		if line.count > 0 {
			fmt.Fprintf(w, "%-12s%s %s\n", line.name, plural.Count(line.count, line.noun), line.sentence)
		}
	}
}
