package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/job"
)

func indexCommand() *cobra.Command {
	var flags datasetFlags
	cmd := &cobra.Command{
		Use:   "index JOB",
		Short: "Check every file of a job, build its catalog, and list what is unreadable",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := flags.load(args[0])
			if err != nil {
				return err
			}
			unreadable := 0
			flags.options.Verify = true
			flags.options.Unreadable = func(message string) {
				unreadable++
				fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(message))
			}
			dataset, err := flags.open(cmd, j)
			if err != nil {
				return err
			}
			defer dataset.Close()
			for _, corpus := range dataset.Corpora() {
				unreadable -= corpus.Unreadable
				fmt.Fprintf(cmd.OutOrStdout(), "%s indexed for %s, %d unreadable\n", plural.Count(corpus.Readable, "recording"), corpus.Stage, corpus.Unreadable)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s indexed, %d unreadable\n", plural.Count(dataset.Readable(), "utterance"), unreadable)
			if slices.ContainsFunc(j.Data, func(data job.Data) bool { return data.Lengths }) {
				fmt.Fprintln(cmd.OutOrStdout(), "files whose lengths are trusted were not opened: remove trust_lengths to check them")
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.options.Reindex, "rebuild", false, "read every header again, even of files that seem unchanged")
	return cmd
}

// indexingBar appears only if a catalog is built. It is a spinner until the share that is done is known.
type indexingBar struct {
	output io.Writer
	bar    *progressbar.ProgressBar
	shown  time.Time
}

func (b *indexingBar) show(progress index.Progress) {
	const steps, pause = 100, 100 * time.Millisecond
	if time.Since(b.shown) < pause {
		return
	}
	b.shown = time.Now()
	total := -1
	if progress.Share > 0 {
		total = steps
	}
	if b.bar == nil || (b.bar.GetMax() == steps) != (total == steps) {
		b.clear()
		b.bar = progressBar(b.output, "indexing", total)
	}
	b.bar.Describe(fmt.Sprintf("%s, %d utterances", cmp.Or(terminal.Message(progress.Function), "indexing"), progress.Utterances))
	_ = b.bar.Set(min(int(steps*progress.Share), steps-1))
}

// clear removes the bar. A terminal that cannot show it is no reason to fail.
func (b *indexingBar) clear() {
	if b.bar != nil {
		_ = b.bar.Finish()
	}
}
