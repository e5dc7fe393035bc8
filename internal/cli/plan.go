package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/engine"
)

func planCommand() *cobra.Command {
	var flags epochFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "plan JOB",
		Short: "Describe an epoch without decoding any audio",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.withEpoch(cmd, args[0], func(epoch planned) error {
				report, err := epoch.Report()
				if err != nil {
					return err
				}
				if !asJSON {
					return printReport(cmd.OutOrStdout(), report)
				}
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(report)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printReport(out io.Writer, r engine.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "utterances\t%d\n", r.Utterances)
	fmt.Fprintf(table, "hours\t%.3f\n", r.Hours)
	fmt.Fprintf(table, "ranks\t%d\n", r.WorldSize)
	fmt.Fprintf(table, "steps\t%d on each rank\n", r.Steps)
	fmt.Fprintf(table, "batches\t%d, and %d of filler\n", r.Batches, r.FillerBatches)
	if r.SplitBatches > 0 {
		fmt.Fprintf(table, "split\t%d of those batches come from dividing the last step's\n", r.SplitBatches)
	}
	fmt.Fprintf(table, "padding\t%.2f%%\n", 100*r.Padding)
	fmt.Fprintf(table, "rank spread\t%.2f%%\n", 100*r.RankSpread)
	megabytes := float64(r.BatchBytes) / 1e6
	fmt.Fprintf(table, "bandwidth\t%.2f MB a batch: %.2f MB/s for all ranks at one step a second\n", megabytes, megabytes*float64(r.WorldSize))
	fmt.Fprintf(table, "requests\t%.1f a second with a global shuffle, %.1f with batch.shard_window, from S3 or HTTP at one step a second\n",
		r.Requests.Global, r.Requests.ShardWindow)
	for _, unknown := range r.Unknown {
		fmt.Fprintf(table, "unknown tokens\t%.2f%% in %s\n", 100*unknown.Share, unknown.Manifest)
	}
	for _, group := range r.LeftOut {
		fmt.Fprintf(table, "left out\t%d %s\n", group.Count, group.Reason)
	}
	for _, message := range r.Unreadable {
		fmt.Fprintf(table, "unreadable\t%s\n", message)
	}
	return table.Flush()
}
