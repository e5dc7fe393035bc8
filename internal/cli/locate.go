package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// printListings gives, with each use of an utterance, the command that shows that batch.
func (f *inspectFlags) printListings(cmd *cobra.Command, number int, listings []explain.Listing) {
	out := cmd.OutOrStdout()
	sameRun := "speechfeed inspect " + shellWord(f.job)
	for _, name := range []string{"cache", "python", "epoch", "state", "allow-changed", "world-size", "accumulate", "default-mode"} {
		if flag := cmd.Flag(name); flag.Changed {
			sameRun += " --" + name + "=" + shellWord(flag.Value.String())
		}
	}
	for _, setting := range f.overrides.Set {
		sameRun += " --set=" + shellWord(setting)
	}
	for _, listing := range listings {
		fmt.Fprintln(out, terminal.Line(listing.Origin))
		for _, use := range listing.Uses {
			remark := ""
			if use.Skipped {
				remark = ": masked by skip, with valid = 0"
			}
			fmt.Fprintf(out, "  epoch %d, step %d, rank %d, row %d%s\n", number, use.Step, use.Rank, use.Row, remark)
			fmt.Fprintf(out, "    %s --step=%d --rank=%d\n", sameRun, use.Step, use.Rank)
		}
		for _, reason := range listing.Unused {
			fmt.Fprintf(out, "  left out of epoch %d: %s\n", number, terminal.Line(reason))
		}
	}
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord keeps a text one word, and no more than a word, when a command is pasted into a shell. It drops the secrets of URLs.
func shellWord(text string) string {
	text = pathname.Redact(text)
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
