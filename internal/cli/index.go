package cli

import (
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/recipe"
)

func indexCommand() *cobra.Command {
	var flags datasetFlags
	cmd := &cobra.Command{
		Use:   "index JOB",
		Short: "Build the job's catalog ahead of training, and list the unreadable files",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := recipe.Load(args[0], os.ReadFile)
			if err != nil {
				return err
			}
			dataset, err := flags.open(cmd, j)
			if err != nil {
				return err
			}
			defer dataset.Close()
			unreadable := dataset.Unreadable(math.MaxInt)
			for _, message := range unreadable {
				fmt.Fprintln(cmd.OutOrStdout(), message)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%d utterances indexed, %d unreadable\n", dataset.Readable(), len(unreadable))
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.options.Reindex, "rebuild", false, "read every file's header again")
	return cmd
}
