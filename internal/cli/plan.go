package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/explain/page"
)

type planFlags struct {
	epochFlags
	asJSON bool
	html   string
}

func planCommand() *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan JOB",
		Short: "Describe an epoch without decoding any audio",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.withEpoch(cmd, args[0], func(epoch plannedEpoch) error { return flags.describe(cmd, args[0], epoch) })
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&flags.html, "html", "", "also write plots of lengths, padding, balance and the mix to this `FILE`")
	return cmd
}

func (f *planFlags) describe(cmd *cobra.Command, job string, epoch plannedEpoch) error {
	report, err := explain.NewReport(epoch.Epoch)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("html") {
		var content bytes.Buffer
		if err := page.Plan(&content, report, explain.NewProfile(epoch.Epoch), page.PlanOptions{Job: job, Facts: reportFacts(report)}); err != nil {
			return err
		}
		if err := os.WriteFile(f.html, content.Bytes(), 0o644); err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "wrote", f.html)
	}
	if !f.asJSON {
		return printReport(cmd.OutOrStdout(), report)
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

func reportFacts(r explain.Report) (facts []page.Fact) {
	add := func(name, format string, args ...any) {
		facts = append(facts, page.Fact{Name: name, Value: fmt.Sprintf(format, args...)})
	}
	add("utterances", "%d", r.Utterances)
	add("hours", "%.3f", r.Hours)
	add("ranks", "%d", r.WorldSize)
	add("steps", "%d on each rank", r.Steps)
	add("batches", "%d, and %d of filler", r.Batches, r.FillerBatches)
	if r.SplitBatches > 0 {
		add("split", "%d of those batches came from dividing the last step's", r.SplitBatches)
	}
	if r.Packs > 0 {
		add("packs", "%d, %.2f%% full", r.Packs, 100*r.Fill)
	}
	add("padding", "%.2f%%", 100*r.Padding)
	add("rank spread", "%.2f%%", 100*r.RankSpread)
	megabytes := float64(r.BatchBytes) / 1e6
	add("bandwidth", "%.2f MB a batch: %.2f MB/s for all ranks at one step a second", megabytes, megabytes*float64(r.WorldSize))
	add("requests", "if read from S3 or HTTP at one step a second: %.1f a second with a global shuffle, %.1f with batch.shard_window",
		r.Requests.Global, r.Requests.ShardWindow)
	for _, source := range r.Mix {
		hours := ""
		if source.Hours > 0 {
			hours = fmt.Sprintf("%.3f hours, ", source.Hours)
		}
		add("mix", "%.2f%% from %s: %seach utterance %.2f times", 100*source.Share, source.Manifest, hours, source.Repeats)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Tables)) {
		const shown = 12
		symbols, more := r.Tables[name], ""
		if len(symbols) > shown {
			more = " and more, which --json lists"
		}
		add("table", "%s has %s: %q%s", name, plural.Count(len(symbols), "id"), symbols[:min(len(symbols), shown)], more)
	}
	for _, unknown := range r.Unknown {
		add("unknown tokens", "%.2f%% in %s", 100*unknown.Share, unknown.Manifest)
	}
	return facts
}

func printReport(out io.Writer, r explain.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, fact := range reportFacts(r) {
		fmt.Fprintf(table, "%s\t%s\n", fact.Name, terminal.Line(fact.Value))
	}
	for _, group := range r.LeftOut {
		fmt.Fprintf(table, "left out\t%d %s\n", group.Count, group.Reason)
	}
	for _, message := range r.Unreadable {
		fmt.Fprintf(table, "unreadable\t%s\n", terminal.Line(message))
	}
	return table.Flush()
}
