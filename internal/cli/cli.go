// Package cli is the speechfeed command. A program's main calls [Run] and exits with its result, and so do the tests.
//
// Each subcommand is one file. Plan, dump, inspect, index and stats open the job in this process,
// through the flags of dataset.go. Run and status talk to a socket, and serve makes one.
package cli

import (
	"context"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
)

// version is that of the Python package too.
const version = "0.1.0"

// Run runs the command line and returns its exit status. One signal ends the command in good order; a second kills it.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	stdout, stderr = terminal.Output(stdout), terminal.Messages(stderr)
	root := &cobra.Command{
		Use:           "speechfeed",
		Short:         "A distributed data loader for speech training",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		runCommand(),
		serveCommand(),
		planCommand(),
		dumpCommand(),
		inspectCommand(),
		explainCommand(),
		indexCommand(),
		cacheCommand(),
		statsCommand(),
		statusCommand(),
		schemaCommand(),
	)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "speechfeed:", err)
		return 1
	}
	return 0
}

// oneJob is the argument check of the commands that take a job file.
func oneJob(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one job file: speechfeed %s", cmd.Use)
	}
	return nil
}
