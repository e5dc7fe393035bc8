// Command speechfeed plans, inspects and serves jobs on one machine.
package main

import (
	"context"
	"os"

	"github.com/speechfeed/speechfeed/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
