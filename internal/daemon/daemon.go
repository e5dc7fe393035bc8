// Package daemon is the command line of the coordinator, the worker and the consumer.
//
// Each [Role] is in a package of its own, so that a binary links only its own
// work. A main function calls the role's Main.
//
// Each setting is a flag, a SPEECHFEED_* variable and a key of the config file,
// which win in that order. A daemon that cannot start says why in one line and
// exits with 1; once started it waits out any outage. One signal drains it, and
// a second ends it at once.
package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/daemon/metrics"
	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
)

// Role is one of the three daemons.
type Role struct {
	Name, Summary string
	// Settings names those that it has beyond the common ones.
	Settings []string
	// Serve works until ctx ends. It calls [Process.Connect], and [Process.MarkReady] once it has started.
	Serve func(ctx context.Context, p *Process) error
}

// Process is a running daemon.
type Process struct {
	Settings
	Log     hclog.Logger
	Metrics metrics.Registry
	// serving is nil until the role has started.
	serving atomic.Pointer[Servers]
}

// MarkReady lets the readiness probe succeed for as long as the servers answer.
func (p *Process) MarkReady(servers *Servers) { p.serving.Store(servers) }

// Main runs the role with this process's arguments and signals, and exits.
func (r Role) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The next signal has its default effect.
	// In a container, garbage is then collected before the limit is reached. GOMEMLIMIT still wins.
	_, _ = memlimit.Set() // Without a cgroup there is no limit to keep to.
	os.Exit(r.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs the role until ctx ends, and returns the exit status.
func (r Role) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	stderr = terminal.Messages(stderr)
	cmd := &cobra.Command{
		Use: r.Name, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		Long: r.Summary + "\n\nEach flag is also a variable, such as SPEECHFEED_LOG_LEVEL, and a key of the --config file.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings(cmd.Flags())
			if err != nil {
				return err
			}
			p := &Process{Settings: s, Metrics: metrics.New(), Log: hclog.New(&hclog.LoggerOptions{Name: r.Name, Level: s.logLevel, Output: stderr})}
			if unknown := unknownVariables(); len(unknown) > 0 {
				p.Log.Warn("these variables are no settings, and have no effect: see --help", "names", strings.Join(unknown, ", "))
			}
			stop, err := p.serveHTTP(ctx)
			if err != nil {
				return err
			}
			defer stop()
			return r.Serve(ctx, p)
		},
	}
	declareFlags(cmd.Flags(), r.Settings)
	cmd.SetArgs(append([]string{}, args...)) // Nil would mean os.Args.
	cmd.SetOut(stdout)
	if err := cmd.Execute(); err != nil && ctx.Err() == nil {
		fmt.Fprintf(stderr, "%s: %v\n", r.Name, err)
		return 1
	}
	return 0
}
