package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/recipe"
)

func explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain JOB",
		Short: "Print the native job that gives the same batches",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := recipe.Load(args[0], os.ReadFile)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(j.YAML())
			return err
		},
	}
}
